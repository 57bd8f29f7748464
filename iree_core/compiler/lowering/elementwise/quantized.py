"""The terms of quantised nodes: XNNPACK's arithmetic where LiteRT delegates to it, the built-in kernels' elsewhere."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.lowering.elementwise.terms import Term, apply, constant, every_value, select
from iree_core.compiler.ops import elementwise as ops
from iree_core.compiler.ops.window import UNBOUNDED, Bounds
from iree_core.dtypes import BOOL, F32, I16, I32, I64, Array
from iree_core.vmla.call import Call, run_kernel
from iree_core.vmla.fixed_point import activation_range, quantize_multiplier
from iree_core.vmla.kernels.elementwise import unary
from iree_core.vmla.types import ArrayType

_ADD_MULTIPLIER_BITS = 20
_LARGEST_SHIFT_WITH_ROOM = 21  # Up to here a sum has room for the shifted zero point.


def formula(node: Node, terms: Sequence[Term], checked: bool) -> Term | None:
    """None if the node does not work on real values. `checked` is whether a divisor might be zero."""
    x, result = node.operands[0].type, node.output.type
    match node.op:
        case ops.Quantize(bits):
            return _quantize(terms[0], result, bits) if x.dtype == F32 else _requantize(terms[0], x, result)
        case ops.Dequantize():
            scales, zero_points = _per_channel(x)
            return (terms[0] - constant(zero_points, I32)).astype(F32) * constant(scales, F32)
        case _ if not ops.is_quantized(x):
            return None
        case ops.Unary(function) if function in ops.RESCALING:
            return _by_table(terms[0], function, x, result)
        case ops.Clamp(bounds):
            return _finish(_rescale(_centred(terms[0], x), x.scale / result.scale), result, bounds)
        case ops.LeakyRelu(alpha):
            return _leaky_relu(_centred(terms[0], x), np.float32(alpha), x, result)
        case ops.Compare(predicate):
            a, b = (_rescale(_centred(t, v.type), v.type.scale, 8) for t, v in zip(terms, node.operands, strict=True))
            return apply(predicate, a, b, dtype=BOOL)
        case ops.Binary("div", bounds):
            divisor = node.operands[1].type
            a, b = _centred(terms[0], x), _centred(terms[1], divisor)
            a = a.requiring(b.differs_from(0)) if checked else a
            steps = a.astype(F32) / b.astype(F32) * constant(x.scale / (divisor.scale * result.scale), F32)
            low, high = activation_range(bounds, result.dtype, result.scale, result.zero_point)
            return _round_in_range(apply("round_away", steps), low, high, result.zero_point)
        case ops.Binary(function) if function in ops.RESCALING:
            return _binary(node.op, terms[0], x, terms[1], node.operands[1].type, result)
    return None


def _scale(tensor: TensorType) -> np.float32:
    """XNNPACK combines scales in single precision."""
    return np.float32(tensor.scale)


def _per_channel(tensor: TensorType) -> tuple[Array, Array]:
    quant = tensor.quant
    if quant is None or not quant.per_channel:
        return np.array(tensor.scale, F32), np.array(tensor.zero_point)
    shape = (-1, *[1] * (tensor.rank - 1 - quant.axis))
    return np.array(quant.scales, F32).reshape(shape), np.array(quant.zero_points).reshape(shape)


def _centred(term: Term, tensor: TensorType) -> Term:
    return term - constant(tensor.zero_point, I32) if tensor.dtype.itemsize == 1 or tensor.zero_point else term


def _clamped(term: Term, result: TensorType, bounds: Bounds) -> Term:
    low, high = activation_range(bounds, result.dtype, result.scale, result.zero_point)
    if (low, high) == (np.iinfo(result.dtype).min, np.iinfo(result.dtype).max):
        return term.clamp(int(low), int(high))  # As literals, they become a narrowing that saturates.
    return term.clamp(constant(low, I32), constant(high, I32))


def _finish(steps: Term, result: TensorType, bounds: Bounds = UNBOUNDED) -> Term:
    return _clamped(steps + constant(result.zero_point, I32), result, bounds)


def _rescale(x: Term, real: float, left_shift: int = 0, ties_up: bool = False) -> Term:
    """x * 2**left_shift * real, with both roundings of the built-in kernels in one addition and one shift."""
    multiplier, exponent = map(int, quantize_multiplier(real))
    if multiplier == 1 << 30 and exponent + left_shift >= 1:
        return x << constant(min(exponent + left_shift - 1, 31), I32)
    right = max(-exponent, 0)
    left = min(left_shift + max(exponent, 0), 30)
    nudge = (1 << 30) + (1 << right >> 1 << 31)
    nudges = constant(nudge >> left, I64)
    if right and not ties_up:
        nudges = select(x < 0, constant((nudge - (1 << 31)) >> left, I64), nudges)
    product = apply("wide_mul", x, constant(multiplier, I32), dtype=I64)
    return ((product + nudges) >> constant(31 + right - left, I64)).astype(I32)


def _round_in_range(steps: Term, low: Array | int, high: Array | int, zero_point: Array | int) -> Term:
    """Rounds floats to nearest even and adds the zero point. NaN gives the highest value."""
    top = constant(high - zero_point, F32)
    inside = select(steps < top, steps, top).clamp(constant(low - zero_point, F32), math.inf)
    return apply("round_to_int", inside, dtype=I32) + constant(zero_point, I32)


def _quantize(x: Term, result: TensorType, bits: int | None) -> Term:
    scales, zero_points = _per_channel(result)
    count = 1 << (bits or 8 * result.dtype.itemsize)
    low = -count // 2 if result.dtype.kind == "i" else 0
    if count == 256 and not scales.ndim:
        with np.errstate(divide="ignore", over="ignore"):
            steps = x * constant(np.float32(1) / scales, F32)
        quantized, top = _round_in_range(steps, low, low + 255, zero_points), constant(low + 255 - zero_points, F32)
        rounded = apply("round_to_int", select(steps < top, steps, top), dtype=I32)
        quantized.as_bytes = Term(f"pack_{result.dtype}", result.dtype, (rounded, constant(zero_points, I16)))
        return quantized
    steps = apply("round_away", x / constant(scales, F32))
    return _round_in_range(steps, low, low + count - 1, zero_points)


def _scale_by_256ths(x: Term, ratio: np.float32) -> Term:
    return (x * constant(np.rint(256 * ratio), I32) + 128) >> 8


def _requantize(x: Term, source: TensorType, result: TensorType) -> Term:
    ratio = _scale(source) / _scale(result)
    on_bytes = source.dtype.itemsize == result.dtype.itemsize == 1
    if source.dtype == result.dtype and on_bytes and 2**-8 <= ratio <= 2**7:
        return _finish(_scale_by_256ths(_centred(x, source), ratio), result)
    return _finish(_rescale(_centred(x, source), source.scale / result.scale, ties_up=on_bytes), result)


def _leaky_relu(x: Term, alpha: np.float32, source: TensorType, result: TensorType) -> Term:
    ratio = _scale(source) / _scale(result)
    if source.dtype.itemsize == 1 and all(2**-8 <= abs(slope) <= 2**7 for slope in (ratio, ratio * alpha)):
        return _finish(select(x < 0, _scale_by_256ths(x, ratio * alpha), _scale_by_256ths(x, ratio)), result)
    positive = _rescale(x, source.scale / result.scale)
    negative = _rescale(x, abs(source.scale * float(alpha) / result.scale))
    return _finish(select(x < 0, apply("neg", negative) if alpha < 0 else negative, positive), result)


def _by_table(x: Term, function: str, source: TensorType, result: TensorType) -> Term:
    inputs = every_value(source.dtype)
    if function in ("sqrt", "rsqrt"):
        inputs = np.maximum(inputs, source.zero_point).astype(source.dtype)
        x = x.requiring(x >= constant(source.zero_point, I32))
    call = Call(*([ArrayType(tensor.dtype, inputs.shape, tensor.quant)] for tensor in (source, result)))
    return x.look_up(run_kernel(unary, call, [inputs], {"function": function})[0])


def _binary(op: ops.Binary, a: Term, left: TensorType, b: Term, right: TensorType, result: TensorType) -> Term:
    on_bytes = left.dtype.itemsize == 1
    ratios = _scale(left) / _scale(result), _scale(right) / _scale(result)
    if op.function in ("add", "sub") and on_bytes and all(2**-10 <= ratio < 2**8 for ratio in ratios):
        return _add_bytes(op, a, left, b, right, result)

    a, b = _centred(a, left), _centred(b, right)
    product_scale = left.scale * right.scale / result.scale
    product_ratio = _scale(left) * _scale(right) / _scale(result)
    if op.function == "mul" and on_bytes and 2**-16 <= product_ratio < 2**8:
        steps = apply("round_to_int", (a * b).astype(F32) * constant(product_ratio, F32), dtype=I32)
    elif op.function == "mul" and result.dtype != left.dtype:
        steps = _shift_rounding_away((a * b + (1 << 14)) >> 15, 2**-8)
    elif op.function == "mul":
        steps = _rescale(a * b, product_scale)
    elif op.function == "prelu":
        steps = select(a < 0, _rescale(a * b, product_scale), _rescale(a, left.scale / result.scale))
    elif op.by_shifts:
        a, b = _shift_rounding_away(a, left.scale / result.scale), _shift_rounding_away(b, right.scale / result.scale)
        steps = apply(op.function, a, b)
    else:
        headroom = 7 if op.function == "squared_difference" else 20 if on_bytes else 15
        common = 2 * max(left.scale, right.scale)
        a, b = _rescale(a, left.scale / common, headroom), _rescale(b, right.scale / common, headroom)
        unit = common / 2**headroom
        if op.function == "squared_difference":
            difference = a - b
            steps = _rescale(difference * difference, unit * unit / result.scale)
        else:
            steps = _rescale(apply(op.function, a, b), unit / result.scale)
    return _finish(steps, result, op.bounds)


def _shift_rounding_away(x: Term, ratio: float) -> Term:
    shift = min(-round(math.log2(ratio)), 30)
    return (x + constant(1 << (shift - 1), I32) + (x >> 31)) >> constant(shift, I32) if shift else x


def _add_bytes(op: ops.Binary, a: Term, left: TensorType, b: Term, right: TensorType, result: TensorType) -> Term:
    ratios = [float(_scale(tensor) / _scale(result)) for tensor in (left, right)]
    shift = _ADD_MULTIPLIER_BITS + 1 - math.frexp(max(ratios))[1]
    left_gain, right_gain = (round(math.ldexp(ratio, shift)) for ratio in ratios)
    right_gain *= -1 if op.function == "sub" else 1
    bias = (1 << (shift - 1)) - left_gain * left.zero_point - right_gain * right.zero_point
    has_room = shift <= _LARGEST_SHIFT_WITH_ROOM
    if has_room:
        bias += result.zero_point << shift
    total = a * constant(left_gain, I32) + (b * constant(right_gain, I32) + constant(bias, I32))
    return (_clamped if has_room else _finish)(total >> constant(shift, I32), result, op.bounds)
