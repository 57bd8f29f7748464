"""Arithmetic, comparisons, activations and special functions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ops.elementwise import LeakyRelu
from iree_core.dtypes import BOOL, F32, F64, I32, I64, STRING, U32, U64, integer_type
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.flex import complex_numbers
from tflite_shim.importer.flex.complex_numbers import on_parts, product
from tflite_shim.importer.flex.operator import FlexOp, Result, converts
from tflite_shim.importer.layout import aligned_condition
from tflite_shim.importer.notation import Tensor, where

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_MANTISSA_BITS = {"BFLOAT16": 7, "FLOAT16": 10, "FLOAT32": 23, "COMPLEX64": 23}
_TRUNCATED_TO = {
    "FLOAT32": ("BFLOAT16", "FLOAT16"),
    "FLOAT64": ("FLOAT16", "FLOAT32", "COMPLEX64"),
    "COMPLEX64": ("FLOAT16",),
    "COMPLEX128": ("FLOAT16", "FLOAT32", "COMPLEX64"),
}
"""TensorFlow's other casts round even if they are asked to truncate."""
_LARGE = 1e8  # Its square swallows 1, in float64 too.


def log1p(x: Tensor) -> Tensor:
    """The quotient undoes the rounding of the sum."""
    rounded = 1 + x
    return where(rounded.equals(1) | rounded.equals(math.inf), x, rounded.log() * (x / (rounded - 1)))


def expm1(x: Tensor) -> Tensor:
    half = (x * 0.5).unary("tanh")
    return where(abs(x) < 1, 2 * half / (1 - half), x.exp() - 1)


def _with_sign_of(x: Tensor, magnitude: Tensor) -> Tensor:
    return where(x < 0, -magnitude, magnitude)


def _cosh(x: Tensor) -> Tensor:
    root = (abs(x) * 0.5).exp()  # The whole exponential overflows before the result does.
    return root * 0.5 * root + 0.5 / (root * root)


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    moderate = log1p(size + size * size / (1 + (1 + size * size).sqrt()))
    return _with_sign_of(x, where(size > _LARGE, size.log() + math.log(2), moderate))


def _acosh(x: Tensor) -> Tensor:
    return where(x > _LARGE, x.log() + math.log(2), log1p(x - 1 + (x - 1).sqrt() * (x + 1).sqrt()))


def _other_leg(x: Tensor) -> Tensor:
    return ((1 - x) * (1 + x)).sqrt()


def _extreme(function: str, a: Tensor, b: Tensor) -> Tensor:
    """A NaN on either side wins."""
    chosen = a.binary(function, b)
    return where(a.is_nan() | b.is_nan(), a + b, chosen) if a.dtype.kind == "f" else chosen


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return product(operator.mul, a, b)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return complex_numbers.quotient(a, b) if a.dtype.kind == b.dtype.kind == "c" else a / b


def _truncating_modulo(a: Tensor, b: Tensor) -> Tensor:
    return a - a / b * b if a.dtype.kind != "f" else _with_sign_of(a, abs(a).binary("floor_mod", abs(b)))


def _truncating_divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.dtype.kind != "f" else _with_sign_of(a / b, abs(a / b).floor())


def _shift(function: str, a: Tensor, b: Tensor) -> Tensor:
    return a.binary(function, b.at_least(0).at_most(8 * a.dtype.itemsize - 1))


def _named(function: str) -> Callable[..., Tensor]:
    return lambda x, *other: x.binary(function, *other) if other else x.unary(function)


_FORMULAS: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "Abs": ("real", lambda x: where(x < 0, 0 - x, x) if x.dtype.kind != "f" else abs(x)),
    "Acos": ("float", lambda x: _other_leg(x).binary("atan2", x)),
    "Acosh": ("float", _acosh),
    "Add": ("summand summand", lambda a, b: on_parts(operator.add, a, b)),
    "Asin": ("float", lambda x: x.binary("atan2", _other_leg(x))),
    "Asinh": ("float", _asinh),
    "Atan": ("float", lambda x: x.binary("atan2", 1)),
    "Atan2": ("float float", _named("atan2")),
    "Atanh": ("float", lambda x: _with_sign_of(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))),
    "BitwiseAnd": ("integer integer", operator.and_),
    "BitwiseOr": ("integer integer", operator.or_),
    "BitwiseXor": ("integer integer", _named("xor")),
    "Ceil": ("float", _named("ceil")),
    "ClipByValue": ("real real real", lambda x, low, high: x.at_most(high).at_least(low)),
    "Cos": ("inexact", _named("cos")),
    "Cosh": ("inexact", _cosh),
    "Div": ("number number", _divide),
    "DivNoNan": ("inexact inexact", lambda a, b: where(b.equals(0), 0, _divide(a, b))),
    "Elu": ("float", _named("elu")),
    "Erf": ("float", _named("erf")),
    "Exp": ("inexact", lambda x: complex_numbers.exponential(x) if x.dtype.kind == "c" else x.exp()),
    "Expm1": ("inexact", expm1),
    "Floor": ("float", Tensor.floor),
    "FloorDiv": ("real real", lambda a, b: (a / b).floor() if a.dtype.kind == "f" else a.binary("floor_div", b)),
    "FloorMod": ("real real", _named("floor_mod")),
    "Inv": ("inexact", lambda x: _divide(x.like(1), x)),
    "Invert": ("integer", lambda x: x.binary("xor", -1)),
    "IsFinite": ("float", Tensor.is_finite),
    "IsInf": ("float", lambda x: abs(x).equals(math.inf)),
    "IsNan": ("float", Tensor.is_nan),
    "LeftShift": ("integer integer", functools.partial(_shift, "shift_left")),
    "Log": ("inexact", Tensor.log),
    "Log1p": ("inexact", log1p),
    "LogicalAnd": ("bool bool", operator.and_),
    "LogicalNot": ("bool", operator.invert),
    "LogicalOr": ("bool bool", operator.or_),
    "Maximum": ("real real", functools.partial(_extreme, "maximum")),
    "Minimum": ("real real", functools.partial(_extreme, "minimum")),
    "Mod": ("real real", _truncating_modulo),
    "Mul": ("number number", _multiply),
    "MulNoNan": ("inexact inexact", lambda a, b: where(b.equals(0), 0, _multiply(a, b))),
    "Neg": ("number", lambda x: on_parts(operator.neg, x)),
    "Pow": ("number number", _named("pow")),
    "Relu": ("real", lambda x: x.clamp(0)),
    "Relu6": ("real", lambda x: x.clamp(0, 6)),
    "RightShift": ("integer integer", functools.partial(_shift, "shift_right")),
    "Round": ("real", lambda x: x.unary("round") if x.dtype.kind == "f" else x),
    "Rsqrt": ("float", _named("rsqrt")),
    "SelectV2": ("bool any any", where),
    "Selu": ("float", lambda x: SELU_SCALE * where(x < 0, SELU_ALPHA * x.unary("elu"), x)),
    "Sigmoid": ("float", _named("logistic")),
    "Sign": ("real", _named("sign")),
    "Sin": ("inexact", _named("sin")),
    "Sinh": ("inexact", lambda x: x.unary("tanh") * _cosh(x)),
    "Softplus": ("float", lambda x: x.clamp(0) + log1p((-abs(x)).exp())),
    "Softsign": ("float", lambda x: x / (abs(x) + 1)),
    "Sqrt": ("inexact", Tensor.sqrt),
    "Square": ("number", lambda x: _multiply(x, x)),
    "SquaredDifference": ("real real", _named("squared_difference")),
    "Sub": ("number number", lambda a, b: on_parts(operator.sub, a, b)),
    "Tan": ("inexact", lambda x: x.unary("sin") / x.unary("cos")),
    "Tanh": ("inexact", _named("tanh")),
    "TruncateDiv": ("real real", _truncating_divide),
    "Xdivy": ("float float", lambda x, y: where(x.equals(0), 0, x / y)),
    "Xlog1py": ("float float", lambda x, y: where(x.equals(0), 0, x * log1p(y))),
    "Xlogy": ("float float", lambda x, y: where(x.equals(0), 0, x * y.log())),
}
# Fitted to log(erfc(x) / t) + x * x over t = 1 / (1 + x / 2), from the highest power down.
_ERFC_FIT = (
    0.081145848, -0.57000742, 1.5108131, -1.8280384, 0.88742757, -0.25205546, 0.44349401, 0.99237808, -1.2651578,
)  # fmt: skip
_ALIASES = {"AddV2": "Add", "RealDiv": "Div", "Reciprocal": "Inv", "Rint": "Round", "TruncateMod": "Mod"}
_COMPLEX_ON_NUMPY = ("Cos", "Cosh", "Expm1", "Log", "Log1p", "Pow", "Sin", "Sinh", "Sqrt", "Tan", "Tanh")


def formula(op: FlexOp, *operands: Tensor) -> Tensor:
    name, first = _ALIASES.get(op.name, op.name), operands[0]
    if first.dtype == STRING and name == "Add":
        from tflite_shim.importer.flex.text import concatenated

        return concatenated(op, *operands)
    if first.dtype.kind == "c" and name in _COMPLEX_ON_NUMPY:
        return on_numpy(op, *operands)
    return _FORMULAS[name][1](*operands)


for _name in (*_FORMULAS, *_ALIASES):
    converts(_name, _FORMULAS[_ALIASES.get(_name, _name)][0])(formula)


@converts("Erfc", "float")
def erfc(op: FlexOp, x: Tensor) -> Tensor:
    """Keras 3 spells GELU with it. 1 - erf(x) would lose all digits for a large x."""
    if x.dtype != F32:
        return on_numpy(op, x)
    t = 1 / (1 + 0.5 * abs(x))
    correction = functools.reduce(lambda total, term: total * t + term, _ERFC_FIT[1:], t.like(_ERFC_FIT[0]))
    tail = t * (correction - x * x).exp()
    return where(x < 0, 2 - tail, tail)


@converts("Digamma Erfinv Lgamma Ndtri", "float")
def on_numpy(op: FlexOp, x: Tensor, *others: Tensor) -> Tensor:
    for other in others:
        op.require_dtype(other.type, x.dtype, role="second input")
    result = x.dtype, op.broadcast(x.shape, *(other.shape for other in others))
    return op.on_numpy("special.function", [x, *others], result, name=_ALIASES.get(op.name, op.name))[0]


@converts("AddN", "either*")
def add_n(op: FlexOp, *operands: Result) -> Result:
    op.require(bool(operands), "it has no inputs")
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if len(tensors) == len(operands):
        return functools.reduce(functools.partial(on_parts, operator.add), op.alike(*tensors))
    from tflite_shim.importer.flex.lists import summed

    op.require(not tensors, "cannot add tensors to lists")
    return summed(op, [operand for operand in operands if isinstance(operand, Bundle)])


@converts("BiasAdd BiasAddV1", "number number:1")
def bias_add(op: FlexOp, x: Tensor, bias: Tensor) -> Tensor:
    op.require(x.rank >= 2, "the input {} must be at least a matrix", x.type)
    axis = 1 if op.choice("data_format", "NHWC", "NCHW") == "NCHW" else x.rank - 1
    channels = op.same(x.shape[axis], bias.size, "the bias {} does not match {}", bias.type, x.type)
    return on_parts(operator.add, x, bias.reshape(channels, *[1] * (x.rank - 1 - axis)))


@converts("LeakyRelu", "float")
def leaky_relu(op: FlexOp, x: Tensor) -> Tensor:
    return x.apply(LeakyRelu(op.real("alpha", 0.2)))


@converts("Equal NotEqual", "any any")
def equality(op: FlexOp, a: Tensor, b: Tensor) -> Tensor:
    pairs = zip(reversed(a.shape), reversed(b.shape), strict=False)
    fits = dims.all_of(*(dims.any_of(dims.equal(m, n), dims.equal(m, 1), dims.equal(n, 1)) for m, n in pairs))
    if not op.flag("incompatible_shape_error", True) and dims.hint(fits) is not None and not op.guard(fits):
        return op.constant(op.name == "NotEqual", BOOL)
    return a.equals(b) if op.name == "Equal" else a.differs(b)


@converts("Greater GreaterEqual Less LessEqual", "real real")
def order(op: FlexOp, a: Tensor, b: Tensor) -> Tensor:
    return a.compare(op.name.lower().replace("equal", "_equal"), b)


@converts("ApproximateEqual", "float float")
def approximate_equality(op: FlexOp, a: Tensor, b: Tensor) -> Tensor:
    return abs(a - b) <= op.real("tolerance", 1e-5)


@converts("Select", "bool any any")
def select(op: FlexOp, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    chosen, otherwise = op.alike(chosen, otherwise)
    return where(
        Tensor(op.builder, aligned_condition(op, condition.value, chosen.value, otherwise.value)), chosen, otherwise
    )


@converts("Cast", "any")
def cast(op: FlexOp, x: Tensor) -> Tensor:
    dtype, source, target = op.output_dtype(), op.input_tensor(0).type, op.output_tensor().type
    if op.flag("Truncate") and target in _TRUNCATED_TO.get(source, ()):
        x = on_parts(functools.partial(_truncated, bits=_MANTISSA_BITS[target]), x)
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = complex_numbers.part_of(x, "real")
    if dtype.kind == "c" and x.dtype.kind in "biuf":
        real = x.astype(F32 if dtype.itemsize == F64.itemsize else F64)
        return complex_numbers.from_parts(real, real.zero)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    # As TensorFlow on x86-64: what int32 or int64 cannot hold becomes its lowest value, which then wraps around.
    signed = I64 if dtype in (I64, U32, U64) else I32
    lowest = int(np.iinfo(signed).min)
    whole = where(x < -float(lowest), x.astype(signed), lowest).astype(dtype)
    return where(x > 0, x.astype(U64), whole) if dtype == U64 else whole


def _truncated(x: Tensor, bits: int) -> Tensor:
    """Toward zero, to a mantissa of so many bits."""
    words = x.view(integer_type(x.dtype.itemsize), x.shape) & -(1 << np.finfo(x.dtype).nmant - bits)
    return where(x.is_nan(), x, words.view(x.dtype, x.shape))


@converts("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", "float float float")
def fake_quantize(op: FlexOp, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    first, last, step = _nudged(op, low, high)
    steps = ((x.at_most(last).at_least(first) - first) * (1 / step) + 0.5).floor()
    return where(low.equals(0) & high.equals(0), 0, steps * step + first)


@converts("FakeQuantWithMinMaxArgs", "float")
def fake_quantize_by_attributes(op: FlexOp, x: Tensor) -> Tensor:
    return fake_quantize(op, x, *_stated_range(op, x))


@converts("FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient", "float float float float")
def fake_quantize_gradient(op: FlexOp, gradient: Tensor, x: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    """For the input, and for the two ends of the range."""
    (gradient, x), (first, last, _) = op.alike(gradient, x), _nudged(op, low, high)
    is_unset = low.equals(0) & high.equals(0)
    passed, *beyond = (gradient * flags.astype(x.dtype) for flags in ((x >= first) & (x <= last), x < first, x > last))
    ends = (where(is_unset, 0, each).sum(*range(x.rank - low.rank)) for each in beyond)
    return [where(is_unset, gradient, passed), *ends]


@converts("FakeQuantWithMinMaxArgsGradient", "float float")
def fake_quantize_gradient_by_attributes(op: FlexOp, gradient: Tensor, x: Tensor) -> Tensor:
    return fake_quantize_gradient(op, gradient, x, *_stated_range(op, x))[0]


def _stated_range(op: FlexOp, x: Tensor) -> tuple[Tensor, Tensor]:
    low, high = op.real("min", -6), op.real("max", 6)
    op.require(low < high, "the minimum {} is not below the maximum {}", low, high)
    return x.like(low), x.like(high)


def _nudged(op: FlexOp, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The range moved so that zero is one of its values, and the step between those."""
    bits, least = op.integer("num_bits", 8), int(op.flag("narrow_range"))
    op.require(2 <= bits <= 16, "num_bits is {}, expected 2 to 16", bits)
    most = 2**bits - 1
    step = (high - low) / (most - least)
    zero = ((least - low / step).clamp(least, most) + 0.5).floor()
    return (least - zero) * step, (most - zero) * step, step
