import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled
from tests.support.raw_kernels import NATIVE_TARGETS
from tflite_shim.importer.registry import converters

QUANTIZED = ("int8", "uint8", "int16")
UNARY = (
    "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG RELU RELU6 RELU_0_TO_1 "
    "RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"
)
ARITHMETIC = "ADD SUB MUL DIV PRELU SQUARED_DIFFERENCE"
ON_STORED_VALUES = (
    "ATAN2 BITWISE_XOR FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM POW RIGHT_SHIFT STABLEHLO_ADD "
    "STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_SHIFT_LEFT"
)
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
CASTABLE = ["float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool"]


def cases(names):
    """Each operator with each real NumPy type that its converter accepts."""
    others = ("bfloat16", "string", "complex64")
    return [(name, dtype) for name in names.split() for dtype in converters()[name].types if dtype not in others]


def seeded(*keys):
    return np.random.default_rng(list(repr(keys).encode()))


def draw(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(max(limits.min, -20000), min(limits.max, 20000), shape, endpoint=True).astype(dtype)
    return np.asarray(rng.random(shape) < 0.5 if dtype.kind == "b" else rng.normal(0, 4, shape), dtype)


def draw_quant(rng, dtype):
    if dtype not in QUANTIZED:
        return None
    if dtype == "int16":
        return rng.uniform(1e-4, 4e-4), 0
    return rng.uniform(0.02, 0.1), int(rng.integers(-100, 100)) + 128 * (dtype == "uint8")


def check_exactly(data, feeds, *more_feeds, **options):
    """Generated code must give LiteRT's very integers."""
    tolerance = 2e-3 if feeds[0].dtype == np.float16 else 1e-5
    return check(data, feeds, *more_feeds, **{"steps": 0, "rtol": tolerance, "atol": tolerance} | options)


def oracle_for(name):
    """LiteRT's reference resolver lacks some operators, which have only one kernel anyway."""
    return BUILTIN if name.startswith("STABLEHLO") or name in ("ELU", "SIGN", "ATAN2", "RIGHT_SHIFT") else "BUILTIN_REF"


@pytest.mark.parametrize("name, dtype", cases(UNARY))
def test_unary(name, dtype):
    rng = seeded(name, dtype)
    source, result = draw_quant(rng, dtype), draw_quant(rng, dtype)
    x = np.arange(65536 if dtype == "int16" else 259).astype(dtype) if source else draw(rng, (7, 37), dtype)
    if name in ("SQRT", "RSQRT", "LOG"):
        x = np.maximum(x, source[1]) if source else abs(x)
    if source and name in ("TANH", "LOGISTIC"):
        result = (2**-15, 0) if dtype == "int16" else (2**-8, np.iinfo(dtype).min)
    options = {"alpha": 0.2} if name == "LEAKY_RELU" else {}
    model = single_op(name, [Feed(x, source)], Out(dtype, result), **options)
    check_exactly(*model, reference_oracle=oracle_for(name), compiled=dtype != "float64")


@pytest.mark.parametrize(
    "name, dtype, options",
    [("GELU", dtype, {"approximate": True}) for dtype in ("float32", "int8")]
    + [("LEAKY_RELU", dtype, {"alpha": alpha}) for dtype in QUANTIZED for alpha in (-0.7, 0.0, 0.001)],
)
def test_unary_options(name, dtype, options):
    rng = seeded(name, dtype, options)
    x = Feed(draw(rng, 1000, dtype), draw_quant(rng, dtype))
    check_exactly(*single_op(name, [x], Out(dtype, draw_quant(rng, dtype)), **options))


@pytest.mark.parametrize("name", ["TANH", "LOGISTIC"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-13])
def test_int16_activations_with_power_of_two_scales(name, scale):
    model = single_op(name, [Feed(np.arange(65536).astype(np.int16), (scale, 0))], Out("int16", (2**-15, 0)))
    check_exactly(*model, oracle="BUILTIN_REF")


@pytest.mark.parametrize("name, dtype", cases(ARITHMETIC))
@pytest.mark.parametrize("constant", [False, True])
def test_arithmetic(name, dtype, constant):
    rng = seeded(name, dtype, constant)
    second_dtype = "int8" if (name, dtype) == ("PRELU", "int16") else dtype
    a, b = draw(rng, (40, 37), dtype), draw(rng, 37 if constant else (40, 37), second_dtype)
    quants = [draw_quant(rng, each) for each in (dtype, second_dtype, dtype)]
    if name == "DIV" and dtype in ("int8", "uint8"):
        quants[:2] = (
            (quants[0][0] * 30, quants[0][1]),
            (quants[1][0] / 10, quants[1][1]),
        )  # Or LiteRT's shift overflows.
    b[b == (quants[1] or (0, 0))[1]] += 1
    options = {"fused_activation_function": "RELU6"} if constant and name in ("ADD", "SUB", "MUL", "DIV") else {}
    operands = [Feed(a, quants[0]), (Const if constant else Feed)(b, quants[1])]
    model = single_op(name, operands, Out(dtype, quants[2]), **options)
    check_exactly(*model, steps=int(name == "DIV"))


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("scales", [(0.001, 0.002, 0.05), (0.5, 0.01, 0.005), (1e-5, 0.1, 0.1)])
def test_int8_arithmetic_with_distant_scales(name, scales):
    rng = seeded(name, scales)
    operands = [Feed(draw(rng, 3000, "int8"), (scale, 5)) for scale in scales[:2]]
    check_exactly(*single_op(name, operands, Out("int8", (scales[2], -100))))


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_int16_sums_by_shifts(name):
    rng = seeded(name)
    operands = [Feed(draw(rng, 500, "int16"), (scale, 0)) for scale in (2**-14, 2**-11)]
    check_exactly(*single_op(name, operands, Out("int16", (2**-11, 0)), pot_scale_int16=True))


@pytest.mark.parametrize("dtype, zero_point", [("int8", 0), ("uint8", 128)])
def test_int16_product_in_eight_bits(dtype, zero_point):
    operands = [Feed(draw(seeded(side), 500, "int16"), (2**-15, 0)) for side in "ab"]
    check_exactly(*single_op("MUL", operands, Out(dtype, (2**-7, zero_point))))


@pytest.mark.parametrize("name, dtype", [*cases(ON_STORED_VALUES), ("ADD", "int16"), ("MUL", "int16")])
def test_binary_on_stored_values(name, dtype):
    rng = seeded(name, dtype)
    a, b = draw(rng, (3, 37), dtype), draw(rng, (3, 37), dtype)
    if name == "POW" or "SHIFT" in name:
        a, b = (a % 7).astype(dtype), (b % (40 if name == "RIGHT_SHIFT" else 8)).astype(dtype)
    if name.startswith("FLOOR"):
        b = (b // 4 + (b // 4 == 0)).astype(dtype)
    left_to_numpy = (name, dtype) == ("ATAN2", "float64")
    check_exactly(*single_op(name, [a, b], dtype), reference_oracle=oracle_for(name), compiled=not left_to_numpy)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantize_from_float16(dtype):
    x = np.linspace(-20, 20, 77).astype(np.float16)
    check(*single_op("QUANTIZE", [x], Out(dtype, (0.1, 5), shape=x.shape)), reference_oracle=None)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_cast_takes_the_real_part(dtype):
    check(*single_op("CAST", [(np.linspace(-9, 9, 37) * (1 + 2j)).astype(np.complex64)], dtype))


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_reciprocal_square_roots_at_every_magnitude(size):
    x = np.array([4, 0, -0.0, np.inf, -1, np.nan, *np.geomspace(1e-37, 1e38, 994)], np.float32)[:size]
    check(*single_op("RSQRT", [x], "float32"), oracle="BUILTIN_REF", rtol=2.4e-7, atol=0)


def test_float_modulo_is_exact_at_every_magnitude():
    rng = np.random.default_rng(0)
    a, b = np.ldexp(rng.uniform(-1, 1, (2, 500)), rng.integers(-60, 60, (2, 500))).astype(np.float32)
    a[:7], b[:7] = [6, -6, 1, 0, np.inf, -1, np.nan], [3, 3, 0, 0, 2, np.inf, 1]
    check(*single_op("FLOOR_MOD", [a, b], "float32"), rtol=0, atol=0)


@pytest.mark.parametrize("exponent", [0.5, 2, 3, -1.5])
def test_constant_powers(exponent):
    x = np.array([-2.5, -0.0, 0, 0.3, 7, np.nan, *([np.inf, -np.inf] if exponent < 1 else [])], np.float32)
    check_exactly(*single_op("POW", [x, Const(np.float32(exponent))], "float32"))


@pytest.mark.parametrize("name, dtype", cases(COMPARISONS))
def test_comparisons(name, dtype):
    rng = seeded(name, dtype)
    a, quant = draw(rng, (40, 1), dtype), draw_quant(rng, dtype)
    other = quant and (quant[0] * 1.3, quant[1])
    check_exactly(*single_op(name, [Feed(a, quant), Feed(a[:37, 0], other)], "bool"))


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL"])
def test_string_comparisons(name):
    words = np.array([b"a", b"", b"ab"], object)
    check(*single_op(name, [words[:, None], words], "bool"), compiled=False)


@pytest.mark.parametrize(
    "name, dtype, shapes",
    [
        ("SELECT", "float32", [(5, 7), (5, 7), (5, 7)]),
        ("SELECT", "int8", [(5,), (5, 70), (5, 70)]),
        ("SELECT", "int64", [(), (5, 7), (5, 7)]),
        ("SELECT_V2", "bool", [(5, 1), (7,), (2, 1, 1)]),
        ("SELECT_V2", "int16", [(1,), (), (1, 1)]),
    ],
)
def test_select(name, dtype, shapes):
    rng = seeded(name, dtype)
    operands = [draw(rng, shape, each) for shape, each in zip(shapes, ["bool", dtype, dtype], strict=True)]
    check_exactly(*single_op(name, operands, dtype))


@pytest.mark.parametrize("source", CASTABLE)
def test_cast(source):
    x = draw(seeded(source), 37, source)
    if x.dtype.kind == "f":
        x[:6] = np.nan, np.inf, -np.inf, 0, 300.7, -40000
    b = ModelBuilder()
    given = b.input(x.shape, source)
    b.output(*(b.op("CAST", [given], b.tensor(x.shape, dtype)) for dtype in CASTABLE))
    check(b.build(), [x])


@pytest.mark.parametrize("name", ["NEG", "ROUND", "TANH"])
def test_bfloat16(name):
    b = ModelBuilder()
    narrow = b.op("CAST", [b.input((50,))], b.tensor((50,), "bfloat16"))
    b.output(b.op("CAST", [b.op(name, [narrow], b.tensor((50,), "bfloat16"))], b.tensor((50,))))
    check(b.build(), [draw(seeded(name), 50, "float32")], compiled=False)


@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS", "CAST", "MUL"])
def test_complex(name):
    x = draw(seeded(name), 20, "float32").view(np.complex64)
    x[:2] = (3e30 + 4e30j, 3e-30 - 4e-30j) if name != "MUL" else x[:2]
    operands, dtype = ([x, x[::-1].copy()], "complex64") if name == "MUL" else ([x], "float32")
    check(*single_op(name, operands, dtype), atol=0, compiled=name not in ("CAST", "MUL"))


@pytest.mark.parametrize(
    "source, result",
    [("float32", dtype) for dtype in QUANTIZED]
    + [(source, result) for source in ("int8", "uint8") for result in QUANTIZED]
    + [("int16", "int8"), ("int16", "int16"), ("int16", "int32"), ("int32", "int8"), ("int32", "int16")],
)
def test_quantize(source, result):
    rng = seeded(source, result)
    quants = [(3e-4, 0) if dtype == "int32" else draw_quant(rng, dtype) for dtype in (source, result)]
    model = single_op("QUANTIZE", [Feed(draw(rng, 1008, source), quants[0])], Out(result, quants[1]))
    check_exactly(*model, steps=int((source, result) == ("float32", "int16")))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32"])
def test_integer_activations(dtype):
    operands = [(draw(seeded(side), 50, dtype) // 5000).astype(dtype) for side in "ab"]
    check(*single_op("MUL", operands, dtype, fused_activation_function="RELU6"))


def test_a_wrongly_declared_intermediate_takes_the_type_of_its_operands():
    b, quant = ModelBuilder(), (0.1, 3)
    x = b.input((9,), "int8", quant)
    double = b.op("ADD", [x, x], b.tensor((9,), "float32", quant))
    b.output(b.op("ADD", [double, x], b.tensor((9,), "int8", quant)))
    check(b.build(), [draw(seeded(), 9, "int8")], oracle="BUILTIN_REF")


def test_quantize_between_signs():
    check_exactly(*single_op("QUANTIZE", [Feed(np.arange(256, dtype=np.uint8), (0.1, 130))], Out("int8", (0.1, 2))))


@pytest.mark.parametrize(
    "dtype, quant",
    [
        ("int8", (0.05, -3)),
        ("uint8", (0.05, 100)),
        ("int16", (1e-3, 0)),
        ("int4", (0.9, 1)),
        ("int8", ([0.1, 0.02, 0.05], [1, -7, 0], 1)),
        ("uint8", ([0.1, 0.02], [100, 7], 0)),
    ],
)
def test_quantize_and_dequantize(dtype, quant):
    b, shape = ModelBuilder(), (2, 3, 11)
    stored = b.op("QUANTIZE", [b.input(shape)], b.tensor(shape, dtype, quant))
    b.output(b.op("DEQUANTIZE", [stored], b.tensor(shape)))
    check(b.build(), [draw(seeded(dtype), shape, "float32")], oracle=BUILTIN)


def test_dequantize_float16():
    check(*single_op("DEQUANTIZE", [draw(seeded(), 37, "float16")], "float32"))


@pytest.mark.parametrize("low, high, bits", [(-1.3, 2.0, 8), (0.5, 6.0, 4), (-9.0, -1.0, 16)])
def test_fake_quant(low, high, bits):
    check(*single_op("FAKE_QUANT", [draw(seeded(), 99, "float32")], "float32", min=low, max=high, num_bits=bits))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_add_n(dtype):
    assert check(*single_op("ADD_N", [draw(seeded(n), (3, 7), dtype) for n in range(4)], dtype)).ops == ["Chain"]


@pytest.mark.parametrize("target", NATIVE_TARGETS[:3], ids=lambda target: target.name)
@pytest.mark.parametrize(
    "left, right",
    [
        ((), ()),
        ((40001,), (1,)),
        ((7000, 3), (3,)),
        ((37, 1), (1, 8)),
        ((2, 9, 17), (2, 1, 17)),
        ((3, 1, 5, 1, 2), (4, 1, 6, 1)),
        ((2, 16500), (2, 1)),
        ((0, 3), (3,)),
    ],
    ids=str,
)
def test_broadcasting(target, left, right):
    rng = seeded(left, right)
    for dtype in ("float32", "int8"):
        operands = [Feed(draw(rng, shape, dtype), draw_quant(rng, dtype)) for shape in (left, right)]
        check_exactly(*single_op("SUB", operands, Out(dtype, draw_quant(rng, dtype))), target=target, oracle="AUTO")


@pytest.mark.parametrize("channels", [3, 20])
def test_one_module_serves_all_sizes(channels):
    rng = seeded(channels)
    rounds = [
        [draw(rng, (batch, rows, channels), "float32"), draw(rng, (batch, 1, channels), "float32")]
        for batch, rows in [(2, 5), (1, 1), (3, 6000), (2, 0)]
    ]
    check(single_op("MUL", rounds[0], "float32")[0], *rounds)


@pytest.mark.parametrize("name", ["MAXIMUM", "MINIMUM"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes_is_ordered(name, dtype):
    values, quant = np.arange(256).astype(dtype), (0.1, 3)
    check_exactly(*single_op(name, [Feed(values[:, None], quant), Feed(values, quant)], Out(dtype, quant)))


def test_shape_arithmetic_runs_no_kernel():
    b = ModelBuilder()
    x = b.input((4, 6), signature=(-1, 6))
    size = b.op("SHAPE", [x], b.tensor((2,), "int32"), out_type="INT32")
    for name, operand in [("MUL", 6), ("ADD", 5), ("FLOOR_DIV", 2), ("FLOOR_MOD", 7), ("MAXIMUM", 2), ("DIV", 2)]:
        size = b.op(name, [size, b.constant(operand)], b.tensor((2,), "int32"))
    wide = b.op("CAST", [size], b.tensor((2,), "int64"))
    b.output(b.op("FILL", [wide, b.constant(1.0)], b.tensor((1, 3))))
    ops = check(b.build(), *([np.zeros((rows, 6), np.float32)] for rows in (4, 1, 6))).ops
    assert not {"Binary", "Cast", "Chain", "ReadBack"} & set(ops)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(
    "name, dtype, bad, message",
    [
        ("DIV", "int32", 0, "division by zero"),
        ("FLOOR_DIV", "float32", 0, "division by zero"),
        ("FLOOR_MOD", "int64", 0, "division by zero"),
        ("POW", "int32", -1, "not negative"),
        ("DIV", "int8", 0, "division by zero"),
        ("RSQRT", "int8", -1, "non-negative"),
    ],
)
def test_bad_values_raise(name, dtype, bad, message, reference):
    good, quant = np.full(21, 2, dtype), (0.1, 0) if dtype == "int8" else None
    data, feeds = single_op(name, [Feed(good, quant)] * (1 if name == "RSQRT" else 2), Out(dtype, quant))
    model = Compiled(data, reference=reference)
    (expected,) = model.run(feeds)
    with pytest.raises(VmError, match=f"{name}.*{message}|{message}.*{name}"):
        model.run([*feeds[:-1], np.append(good[1:], bad).astype(dtype)])
    np.testing.assert_array_equal(model.run(feeds)[0], expected)


@pytest.mark.parametrize("name, expected", [("DIV", -(2**31)), ("FLOOR_MOD", 0)])
def test_overflowing_division_does_not_trap(name, expected):
    feeds = [np.array([-(2**31)], np.int32), np.array([-1], np.int32)]
    data, _ = single_op(name, feeds, Out("int32", shape=(1,)))
    assert Compiled(data).run(feeds)[0].tolist() == [expected]


@pytest.mark.parametrize(
    "name, operands, result, message",
    [
        ("ADD", [np.zeros(2, np.float32), np.zeros(3, np.float32)], Out("float32"), "not broadcastable"),
        ("MUL", [np.zeros(2, np.float32), np.zeros(2, np.int32)], Out("float32"), "second input has type int32"),
        ("ADD", [Feed(np.zeros(2, np.int8), (0.0, 0))] * 2, Out("int8", (1.0, 0)), "not positive"),
        ("ADD", [np.zeros(2, np.int8)] * 2, Out("int8"), "no quantization"),
        ("TANH", [np.zeros(2, np.int8)], Out("int8"), "no quantization"),
        ("PRELU", [np.zeros(2, np.float32), np.zeros(3, np.float32)], Out("float32"), "not broadcastable"),
        ("QUANTIZE", [np.zeros(2, np.float32)], Out("int8", (0.0, 0)), "a scale of 0"),
    ],
)
def test_bad_models_are_refused(name, operands, result, message):
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(name, operands, result._replace(shape=(2,)))[0])
