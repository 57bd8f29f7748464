import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import run, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter, register_operator, unregister_operator
from tflite_shim.file.custom_options import read_custom_options


@pytest.fixture(autouse=True)
def clean_registry():
    yield
    for name in ("Mine", "FlexMine"):
        unregister_operator(name)


def same_shapes(shapes, options):
    return shapes


def field(number, payload):
    """A length-delimited field of a protocol buffer."""
    return bytes([number << 3 | 2, len(payload)]) + payload


def flex_options(**attributes):
    entries = (field(5, field(1, name.encode()) + field(2, value)) for name, value in attributes.items())
    node = field(2, b"Mine") + b"".join(entries)
    return bytes(flexbuffers.Dumps(["Mine", "?" * len(node)])).replace(b"?" * len(node), node)


def test_shapes_stay_symbolic_and_options_arrive(compiled):
    interpreter = Interpreter(model_content=models.custom("Mine", {"times": 2}))
    register_operator(
        "Mine",
        lambda shapes, options: [(options["times"] * shapes[0][0] - 1, shapes[0][1])],
        lambda inputs, options: np.tile(inputs[0], (options["times"], 1))[1:],
    )
    for rows in (2, 3, 9, 4):
        assert_array_equal(run(interpreter, sample(rows, 3)), -np.tile(sample(rows, 3), (2, 1))[1:], strict=True)
    assert len(compiled) == 2


@pytest.mark.parametrize(
    "rows", [lambda n: 1 if n == 5 else n, lambda n: min(n, 4), lambda n: int(np.ceil(n / 2)), lambda n: 9 % n]
)
def test_a_shape_rule_may_use_extents_as_plain_ints(rows):
    register_operator("Mine", lambda s, _: [(rows(s[0][0]), 3)], lambda x, _: x[0][: rows(len(x[0]))])
    interpreter = Interpreter(model_content=models.custom("Mine"))
    for count in (2, 3, 5, 6):
        assert_array_equal(run(interpreter, sample(count, 3)), -sample(count, 3)[: rows(count)], strict=True)


def test_data_dependent_extents():
    register_operator("Mine", lambda shapes, _: [(None,)], lambda inputs, _: [np.flatnonzero(inputs[0] > 0)])
    interpreter = Interpreter(model_content=models.custom("Mine", dtype="int32"))
    for x in (sample(2, 3), sample(5, 3), np.zeros((5, 3), np.float32)):
        assert_array_equal(run(interpreter, x), -np.flatnonzero(x > 0).astype(np.int32), strict=True)


def test_the_cache_follows_the_shape_rule_and_not_the_function(compiled):
    x = sample(2, 3)
    for rule, compute, compilations in [
        (same_shapes, lambda inputs, _: 2 * inputs[0], 1),
        (lambda shapes, _: [shapes[0]], lambda inputs, _: 3 * inputs[0], 1),
        (lambda shapes, _: [shapes[0][::-1]], lambda inputs, _: inputs[0].T, 2),
    ]:
        register_operator("Mine", rule, compute)
        assert_array_equal(run(Interpreter(model_content=models.custom("Mine")), x), -compute([x], {}), strict=True)
        assert len(compiled) == compilations
    unregister_operator("Mine")
    with pytest.raises(RuntimeError, match="Encountered unresolved custom op: Mine"):
        Interpreter(model_content=models.custom("Mine")).allocate_tensors()


@pytest.mark.parametrize(
    "rule, compute, message",
    [
        (lambda *_: 1 / 0, None, r"shape rule failed on \[\[2, 3\]\]: ZeroDivisionError.*\(Mine\) failed to prepare"),
        (lambda *_: [], None, "gave 0 shapes for 1 outputs"),
        (lambda *_: [(-2,)], None, "negative dimension"),
        (same_shapes, lambda *_: 1 / 0, r"raised ZeroDivisionError.*Node number 0 \(Mine\) failed to invoke"),
        (same_shapes, lambda x, _: x[0].T, r"expected a result of float32\[2, 3\], got float32\[3, 2\]"),
        (same_shapes, lambda x, _: x[0] * 1j, "Cannot cast"),
        (same_shapes, lambda x, _: x[0].fill(0), "read-only"),
    ],
)
def test_mistakes_are_reported_with_the_operator(rule, compute, message):
    register_operator("Mine", rule, compute or same_shapes)
    with pytest.raises(RuntimeError, match=message):
        run(Interpreter(model_content=models.custom("Mine")), sample(2, 3))


def test_a_flex_operator_gets_its_attributes():
    seen = []
    options = flex_options(
        alpha=b"\x25" + struct.pack("<f", -0.5),
        axis=b"\x18" + b"\xff" * 9 + b"\x01",
        T=b"\x30\x01",
        flag=b"\x28\x01",
        padding=field(2, b"SAME"),
        strides=field(1, field(3, b"\x01\xac\x02")),
        shape=field(7, field(2, b"\x08\x04") + field(2, b"")),
    )
    register_operator("FlexMine", same_shapes, lambda inputs, o: seen.append(o) or inputs[0] * o["alpha"])
    assert_array_equal(
        run(Interpreter(model_content=models.custom("FlexMine", options)), sample(2, 3)), sample(2, 3) / 2
    )
    expected = {"alpha": -0.5, "axis": -1, "T": np.float32, "flag": True, "padding": b"SAME"}
    assert seen == [{**expected, "strides": [1, 300], "shape": (4, 0)}]


@pytest.mark.parametrize("name", ["Mine", "FlexMine"])
def test_options_in_another_format_stay_bytes(name):
    for options in (b"\x01\x02", struct.pack("<3i", 1, 2, 2), flex_options(cut=b"\x25\x00")):
        assert read_custom_options(name, options) == options


@pytest.mark.parametrize("kind", ["resource", "variant"])
def test_operators_pass_an_object_and_may_change_it(kind):
    b = ModelBuilder()
    x, handle = b.input((2,), "int32"), b.custom_op("Open", [], b.tensor((), kind))
    b.custom_op("Fill", [handle, x], [])
    b.output(b.custom_op("Total", [handle], b.tensor((), "int32")))
    operators = {
        "Open": (lambda shapes, options: [()], lambda inputs, options: {7}),
        "Fill": (lambda shapes, options: [], lambda inputs, options: inputs[0].item().update(inputs[1]) or []),
        "Total": (lambda shapes, options: [()], lambda inputs, options: np.int32(sum(inputs[0].item()))),
    }
    try:
        for name, functions in operators.items():
            register_operator(name, *functions)
        assert run(Interpreter(model_content=b.build()), np.int32([10, 200])) == 217
    finally:
        for name in operators:
            unregister_operator(name)
