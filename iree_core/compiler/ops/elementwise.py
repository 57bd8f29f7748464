"""Operators whose every result depends on one element of each operand. Operands broadcast as in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.contraction import check_quantization
from iree_core.compiler.ops.window import UNBOUNDED, Bounds
from iree_core.dtypes import BOOL, C64, F32, F64, I8, I16, I32, U8, Array

# Given quantised operands, these work on the real values. All others work on the stored integers.
RESCALING = frozenset(
    {"abs", "elu", "exp", "gelu", "gelu_tanh", "hard_swish", "log", "logistic", "rsqrt", "sqrt", "tanh"}
    | {"add", "sub", "mul", "div", "prelu", "squared_difference"}
)
_PARTS_OF_COMPLEX = ("real", "imag", "magnitude")
_ON_DIMS: dict[str, Callable[..., Dim]] = {
    "neg": operator.neg,
    "abs": lambda x: dims.maximum(x, -x),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "maximum": dims.maximum,
    "minimum": dims.minimum,
}


def is_quantized(tensor: TensorType) -> bool:
    return tensor.quant is not None and tensor.dtype in (I8, U8, I16)


@frozen
class Elementwise(Op):
    """The base of this family."""


@frozen
class Unary(Elementwise):
    """A function named in `vmla.kernels.elementwise.UNARY`."""

    kernel = "elementwise.unary"
    function: str

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(x.shape)
        real = F32 if x.dtype == C64 else F64
        s.require_dtype(result, real if self.function in _PARTS_OF_COMPLEX else x.dtype, role="output")
        if self.function in RESCALING and (self.function != "abs" or is_quantized(x)):
            _check_rescaling(s, result, x)
        return result

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array] | None:
        return [_map_dims(_ON_DIMS[self.function], x)] if self.function in _ON_DIMS else None


@frozen
class Clamp(Elementwise):
    kernel = "elementwise.clamp"
    bounds: Bounds

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        return _rescaled(s, x)


@frozen
class LeakyRelu(Elementwise):
    kernel = "elementwise.leaky_relu"
    alpha: float

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require(x.dtype.kind == "f" or math.isfinite(self.alpha), "alpha is {}", self.alpha)
        return _rescaled(s, x)


@frozen
class Binary(Elementwise):
    """A function named in `vmla.kernels.elementwise.BINARY`, clamped to `bounds`.

    `by_shifts` adds or subtracts int16 operands whose scales are powers of two, rounding each by itself.
    """

    kernel = "elementwise.binary"
    function: str
    bounds: Bounds = UNBOUNDED
    by_shifts: bool = False

    def infer(self, s: Inference, a: TensorType, b: TensorType) -> TensorType:
        result = s.result(s.broadcast(a.shape, b.shape))
        rescales = self.function in RESCALING and is_quantized(a)
        wide = rescales and a.dtype == I16
        s.require_dtype(b, I8 if wide and self.function == "prelu" else a.dtype, role="second input")
        s.require_dtype(result, *((I16, I8, U8) if wide and self.function == "mul" else (a.dtype,)), role="output")
        if rescales:
            _check_rescaling(s, result, a, b)
        return result

    def fold_symbolic(self, results: Sequence[TensorType], a: Array, b: Array) -> Sequence[Array] | None:
        if self.function not in _ON_DIMS or self.bounds != UNBOUNDED:
            return None
        if self.function in ("div", "floor_div", "floor_mod") and any(dim == 0 for dim in b.flat):
            return None
        if self.function == "div" and any(dims.bounds(dim)[0] < 0 for dim in (*a.flat, *b.flat)):
            return None  # It rounds toward zero, and dims round down.
        return [_map_dims(_ON_DIMS[self.function], a, b)]


@frozen
class Compare(Elementwise):
    """`predicate` is a key of `vmla.kernels.elementwise.PREDICATES`. Quantised operands compare by real value."""

    kernel = "elementwise.compare"
    predicate: str

    def infer(self, s: Inference, a: TensorType, b: TensorType) -> TensorType:
        s.require_dtype(b, a.dtype, role="second input")
        if is_quantized(a):
            check_quantization(s, a, "input")
            check_quantization(s, b, "second input")
        return TensorType(BOOL, s.broadcast(a.shape, b.shape))


@frozen
class Select(Elementwise):
    kernel = "elementwise.select"

    def infer(self, s: Inference, condition: TensorType, chosen: TensorType, otherwise: TensorType) -> TensorType:
        s.require_dtype(condition, BOOL, role="condition")
        s.require_dtype(otherwise, chosen.dtype, role="third input")
        quant = s.elements[0].quant if s.elements[0].dtype == chosen.dtype else chosen.quant
        return TensorType(chosen.dtype, s.broadcast(condition.shape, chosen.shape, otherwise.shape), quant)


@frozen
class Cast(Elementwise):
    """Converts stored values. Integers wrap; floats are truncated and saturate, with NaN as the largest integer."""

    kernel = "elementwise.cast"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(x.shape)
        s.require(not x.on_host and not result.on_host, "cannot cast {} to {}", x, result)
        return result

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array]:
        return [x]


@frozen
class Quantize(Elementwise):
    """From floats, or from another quantisation. If given, `bits` is how many the result may use."""

    kernel = "quantization.quantize"
    bits: int | None = None

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(x.shape)
        s.require_dtype(x, F32, I8, U8, I16, I32)
        s.require_dtype(result, I8, U8, I16, *((I32,) if x.dtype == I16 else ()), role="output")
        if x.dtype == F32:
            _check_channels(s, result, "output")
            s.require(result.quant is not None and any(result.quant.scales), "the output has a scale of 0")
        else:
            _check_rescaling(s, result, x)
        return result


@frozen
class Dequantize(Elementwise):
    kernel = "quantization.dequantize"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, I8, U8, I16)
        if x.quant is not None:
            _check_channels(s, x, "input")
        return TensorType(F32, x.shape)


@frozen
class FakeQuantize(Elementwise):
    """Rounds floats to the nearest `low + n * step` that is no more than `high`."""

    kernel = "quantization.fake_quantize"
    low: float
    high: float
    step: float

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        return x


def _map_dims(function: Callable[..., Dim], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _rescaled(s: Inference, x: TensorType) -> TensorType:
    result = s.result(x.shape)
    s.require_dtype(result, x.dtype, role="output")
    _check_rescaling(s, result, x)
    return result


def _check_rescaling(s: Checker, result: TensorType, *operands: TensorType) -> None:
    if operands[0].dtype.kind in "iu":
        check_quantization(s, result, "output")
        for operand in operands:
            check_quantization(s, operand, "input")


def _check_channels(s: Checker, tensor: TensorType, role: str) -> None:
    axis = tensor.quant.axis if tensor.quant else 0
    if tensor.quant and tensor.quant.per_channel:
        s.require(0 <= axis < tensor.rank, "the {} {} is quantized along dimension {}", role, tensor, axis)
        counts = len(tensor.quant.scales), len(tensor.quant.zero_points)
        s.require(counts[0] == counts[1], "the {} has {} scales but {} zero points", role, *counts)
    check_quantization(s, tensor, role, axis)
