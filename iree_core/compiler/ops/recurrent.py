"""Recurrent layers. They are pure: the state is an operand, and the new state follows the output as a result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I8, I16, I32, U8, DType
from iree_core.tuples import NamedTuple
from iree_core.vmla.recurrent import Gate, binary_exponent, gates_of
from iree_core.vmla.types import Quantization

ACTIVATIONS = ("none", "relu", "relu_n1_to_1", "relu6", "tanh", "sign_bit")
_CELL_EXPONENTS = range(-15, -8)


class _Formats(NamedTuple):
    """The element types of a layer's operands."""

    values: DType
    matrix: DType
    peephole: DType
    cell: DType  # And the coefficients of a layer norm.
    bias: DType

    @staticmethod
    def of(s: Checker, x: TensorType, weights: TensorType) -> _Formats:
        if x.dtype == I8:
            return _Formats(I8, I8, I16, I16, I32)
        s.require_dtype(weights, F32, I8, role="weights tensor")
        return _Formats(F32, weights.dtype, weights.dtype, F32, F32)


@frozen
class Sequential(Op):
    """A layer over [batch, time, depth], or [time, batch, depth], with an optional auxiliary input like it.

    With float32 values and int8 weights, each row is quantised before a product: around zero, or over its own range
    if `asymmetric`.
    """

    activation: str = "tanh"
    time_major: bool = True
    reverse: bool = False
    asymmetric: bool = False

    def steps_and_batch(self, shape: Shape) -> tuple[Dim, Dim]:
        return (shape[0], shape[1]) if self.time_major else (shape[1], shape[0])

    def _check_layer(
        self, s: Checker, x: TensorType, aux: TensorType | None, hidden: TensorType, gates: Sequence[Gate[TensorType]]
    ) -> _Formats:
        s.require(self.activation in ACTIVATIONS, "the activation {} is not supported", self.activation)
        s.require_rank(x, 3)
        s.require_rank(hidden, 2, role="output state")
        s.require_rank(gates[0].input, 2, role="input weights tensor")
        formats = _Formats.of(s, x, gates[0].input)
        units, width = gates[0].input.shape[0], hidden.shape[1]
        s.require(dims.less(0, units), "the input weights {} have no units", gates[0].input)
        _check(s, x, "input", formats.values, x.shape)
        _check(s, hidden, "output state", formats.values, (self.steps_and_batch(x.shape)[1], width))
        if aux:
            s.require_rank(aux, 3, role="auxiliary input")
            _check(s, aux, "auxiliary input", F32, (*x.shape[:2], aux.shape[2]))
        for gate in gates:
            _check(s, gate.input, "input weights tensor", formats.matrix, (units, x.shape[2]))
            s.require((aux is None) == (gate.aux is None), "an auxiliary input and its weights must come together")
            if aux:
                _check(s, gate.aux, "auxiliary weights tensor", formats.matrix, (units, aux.shape[2]))
            if gate.recurrent.rank == 1 and x.dtype == F32:
                _check(s, gate.recurrent, "diagonal of recurrent weights", F32, (width,))
                s.require(dims.equal(units, width), "diagonal weights join {} outputs to {} units", width, units)
            else:
                _check(s, gate.recurrent, "recurrent weights tensor", formats.matrix, (units, width))
            _check(s, gate.peephole, "peephole weights tensor", formats.peephole, (units,))
            _check(s, gate.norm, "tensor of layer norm coefficients", formats.cell, (units,))
            _check(s, gate.bias, "bias", formats.bias, (units,))
        return formats


@frozen
class Rnn(Sequential):
    """Operands: x, aux, hidden, and one `Gate`. It walks the whole sequence `passes` times."""

    kernel = "recurrent.rnn"
    passes: Dim = 1

    def infer(
        self, s: Inference, x: TensorType, aux: TensorType | None, hidden: TensorType, *weights: Any
    ) -> Sequence[TensorType]:
        s.require_dtype(x, F32)
        (gate,) = gates_of(weights)
        self._check_layer(s, x, aux, hidden, [gate])
        _check(s, gate.bias, "bias", F32, hidden.shape[1:])
        return x.with_shape((*x.shape[:2], hidden.shape[1])), hidden


@frozen
class Lstm(Sequential):
    """Operands: x, aux, hidden, cell, projection, its bias, and three or four `Gate`s. A clip of 0 is none.

    Integer layers have `intermediates`, as described in `vmla.integer_lstm`, and always use tanh.
    """

    kernel = "recurrent.lstm"
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    intermediates: tuple[Quantization, ...] = ()

    def infer(
        self,
        s: Inference,
        x: TensorType,
        aux: TensorType | None,
        hidden: TensorType,
        cell: TensorType,
        projection: TensorType | None,
        projection_bias: TensorType | None,
        *weights: Any,
    ) -> Sequence[TensorType]:
        gates: list[Gate[TensorType]] = gates_of(weights)
        formats = self._check_layer(s, x, aux, hidden, gates)
        units, (batch, width) = gates[0].input.shape[0], hidden.shape
        clips = self.cell_clip, self.projection_clip
        s.require(all(clip >= 0 for clip in clips), "the clips must not be negative, but are {} and {}", *clips)
        _check(s, cell, "cell state", formats.cell, (batch, units))
        _check(s, projection, "projection", formats.matrix, (width, units))
        _check(s, projection_bias, "projection bias", formats.bias, (width,))
        if projection is None:
            s.require(projection_bias is None, "it has a projection bias but no projection")
            s.require(dims.equal(units, width), "{} units cannot give {} outputs without a projection", units, width)
        output = s.result((*x.shape[:2], width))
        _check(s, output, "output", formats.values, output.shape)
        if x.dtype == I8:
            _check_positive_scales(s, x, hidden, cell, output)
            self._check_integer_form(s, cell, projection, gates)
        return output, hidden, cell

    def _check_integer_form(
        self, s: Checker, cell: TensorType, projection: TensorType | None, gates: Sequence[Gate[TensorType]]
    ) -> None:
        for quant in self.intermediates:
            valid = 0 < quant.scale < math.inf and -128 <= quant.zero_point < 128
            s.require(valid, "an intermediate has scale {} and zero point {}", quant.scale, quant.zero_point)
        exponent = binary_exponent(cell.scale)
        problem = "the cell state's scale is {}, expected a power of two from 2**-15 to 2**-9"
        s.require(exponent in _CELL_EXPONENTS, problem, cell.scale)
        if len(self.intermediates) != len(gates) + 1:
            complete = len(gates) == 3 and projection is not None and gates[0].norm is not None
            s.require(complete, "with 8-bit gates it needs coupled gates, layer norm and a projection")
            s.require(exponent == -15, "with 8-bit gates the cell state's scale must be 2**-15, not {}", cell.scale)


@frozen
class BasicLstm(Op):
    """One uint8 step from the input joined to the last output. Gives the output, the cell and the gates' sums."""

    kernel = "recurrent.basic_lstm"

    def infer(
        self, s: Inference, joined: TensorType, weights: TensorType, bias: TensorType, cell: TensorType
    ) -> Sequence[TensorType]:
        (batch, depth), units = joined.shape, cell.shape[1]
        _check(s, weights, "weights tensor", U8, (4 * units, depth))
        _check(s, bias, "bias", I32, (4 * units,))
        _check(s, cell, "cell state", I16, (batch, units))
        _check_positive_scales(s, bias)
        results = [s.result((batch, width), index) for index, width in enumerate((units, units, 4 * units))]
        for result, dtype in zip(results, (U8, I16, I16), strict=True):
            s.require_dtype(result, dtype, role="output")
        scale = results[1].scale
        s.require(binary_exponent(scale) == -11, "the new cell state's scale is {}, expected 2**-11", scale)
        return results


@frozen
class Svdf(Op):
    """Appends features of x [batch, depth] to `memory` [batch, filters, taps], and sums `rank` filters per unit."""

    kernel = "recurrent.svdf"
    rank: int
    activation: str = "none"
    asymmetric: bool = False

    def infer(
        self,
        s: Inference,
        x: TensorType,
        memory: TensorType,
        features: TensorType,
        taps: TensorType,
        bias: TensorType | None,
    ) -> Sequence[TensorType]:
        s.require(self.activation in ACTIVATIONS, "the activation {} is not supported", self.activation)
        s.require_rank(x, 2)
        s.require_rank(taps, 2, role="time weights tensor")
        formats, (batch, depth), (filters, length) = _Formats.of(s, x, features), x.shape, taps.shape
        s.require(self.rank > 0, "the rank must be positive, but is {}", self.rank)
        s.require(dims.equal(filters % self.rank, 0), "a rank of {} does not divide {} filters", self.rank, filters)
        s.require(dims.less(0, length), "the time weights {} leave no memory", taps)
        output = s.result((batch, filters // self.rank))
        if x.dtype == memory.dtype == I8:  # As the converter writes it for microcontrollers.
            formats = formats._replace(peephole=I8, cell=I8)
        _check(s, x, "input", formats.values, x.shape)
        _check(s, features, "feature weights tensor", formats.matrix, (filters, depth))
        _check(s, taps, "time weights tensor", formats.peephole, taps.shape)
        _check(s, memory, "state", formats.cell, (batch, filters, length))
        _check(s, bias, "bias", formats.bias, output.shape[1:])
        _check(s, output, "output", formats.values, output.shape)
        if x.dtype == I8:
            _check_positive_scales(s, x, memory, output)
        return output, memory


def _check(s: Checker, tensor: TensorType | None, role: str, dtype: DType, shape: Shape) -> None:
    if tensor is None:
        return
    s.require_dtype(tensor, dtype, role=role)
    s.same_shape(tensor.shape, shape, "the {} is {}, expected the shape {}", role, tensor, list(shape))
    if dtype in (I8, I16):
        is_valid = tensor.quant is not None and not tensor.quant.per_channel and 0 <= tensor.scale < math.inf
        s.require(is_valid, "the {} needs one scale, but has {}", role, tensor.quant.scales[:4] if tensor.quant else ())
    if dtype in (I8, U8):
        s.require(-128 <= tensor.zero_point < 256, "the {} has the zero point {}", role, tensor.zero_point)


def _check_positive_scales(s: Checker, *tensors: TensorType) -> None:
    for tensor in tensors:
        s.require(0 < tensor.scale < math.inf, "{} has the scale {}, expected a positive one", tensor, tensor.scale)
