"""The LSTM operators."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.contraction import FullyConnected
from iree_core.compiler.ops.elementwise import Binary, Unary
from iree_core.compiler.ops.movement import Concat, Slice
from iree_core.compiler.ops.recurrent import BasicLstm, Lstm
from iree_core.dtypes import F32, I8
from iree_core.tuples import NamedTuple
from iree_core.vmla.recurrent import GATE_FRACTION_BITS, Gate
from iree_core.vmla.types import Quantization
from tflite_shim.file.state import BASIC_LSTM_STATES
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.recurrent import (
    activation_of,
    both_directions,
    optional_weights,
    sources_of_directions,
    state_of,
)
from tflite_shim.importer.registry import converter
from tflite_shim.importer.tensors import element_of
from tflite_shim.importer.weights import weights_of, with_element

# The file lists its gates in this order. The IR puts the input gate, which may be missing, last.
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)
_PEEPHOLES = {_INPUT: 0, _FORGET: 1, _OUTPUT: 2}
_WIDE_INTERMEDIATES, _NARROW_INTERMEDIATES = 5, 12


class _Layout(NamedTuple):
    """Where each group of one direction's inputs starts."""

    weights: int
    state: int
    norms: int | None = None
    aux_weights: int | None = None


_ONE_WAY = _Layout(weights=1, state=18, norms=20)
_FORWARD = _Layout(weights=1, state=35, aux_weights=40)
_BACKWARD = _Layout(weights=18, state=37, aux_weights=44)
_RECURRENT_AT, _PEEPHOLES_AT, _BIASES_AT, _PROJECTION_AT = 4, 8, 11, 15  # Counted from `weights`.
_AUX_INPUT = 39


@converter("LSTM", types="float32 int8 uint8")
def lstm(c: Conversion) -> Sequence[Value]:
    if c.options.kernel_type == "BASIC":
        return _basic_cell(c)
    c.require(c.options.kernel_type == "FULL", "the kernel type {} is not supported", c.options.kernel_type)
    c.expect((20, 24))
    x = c.input(0)
    c.require_rank(x.type, 2)
    output = _layer(c, _ONE_WAY, c.builder.reshape(x, (1, *x.shape)), None, time_major=True)
    return [c.builder.reshape(output, output.shape[1:])]


@converter("UNIDIRECTIONAL_SEQUENCE_LSTM", types="float32 int8")
def unidirectional_sequence_lstm(c: Conversion) -> Value:
    c.expect((20, 24))
    return _layer(c, _ONE_WAY, c.input(0), None, time_major=c.options.time_major)


@converter("BIDIRECTIONAL_SEQUENCE_LSTM", types="float32")
def bidirectional_sequence_lstm(c: Conversion) -> Sequence[Value]:
    c.expect(48, outputs=None)
    has_aux_weights = c.optional(_AUX_INPUT + 1 + _FORGET) is not None
    x, backward_x, aux = sources_of_directions(c, _AUX_INPUT, has_aux_weights)
    forward = _layer(c, _FORWARD, x, aux, time_major=c.options.time_major)
    backward = _layer(c, _BACKWARD, backward_x, aux, time_major=c.options.time_major, reverse=True)
    return both_directions(c, forward, backward)


def _layer(
    c: Conversion, layout: _Layout, x: Value, aux: Value | None, *, time_major: bool, reverse: bool = False
) -> Value:
    c.require_rank(x.type, 3)
    has_input_gate = c.optional(layout.weights + _INPUT) is not None
    numbers = [_FORGET, _CELL, _OUTPUT, *([_INPUT] if has_input_gate else [])]
    gates = [_gate(c, layout, number, x, aux) for number in numbers]
    peepholes = {gate.peephole is None for number, gate in zip(numbers, gates, strict=True) if number != _CELL}
    c.require(len(peepholes) == 1, "only some of its gates have peephole weights")
    if not has_input_gate:
        strays = [c.optional(layout.weights + group + _INPUT) for group in (_RECURRENT_AT, _BIASES_AT)]
        c.require(not any(strays), "its input gate has recurrent weights or a bias, but no input weights")
    c.require_rank(gates[0].input.type, 2, role="input weights tensor")
    c.require_rank(gates[0].recurrent.type, 1, 2, role="recurrent weights tensor")

    op = Lstm(
        activation="tanh" if x.dtype == I8 else activation_of(c),
        time_major=time_major,
        reverse=reverse,
        asymmetric=c.options.asymmetric_quantize_inputs,
        cell_clip=c.options.cell_clip,
        projection_clip=c.options.proj_clip,
        intermediates=_intermediates(c, numbers, gates[0].norm is not None) if x.dtype == I8 else (),
    )
    _, batch = op.steps_and_batch(x.shape)
    output, hidden, cell = c.builder.add_many(
        op,
        x,
        aux,
        state_of(c, layout.state, (batch, gates[0].recurrent.shape[-1])),
        state_of(c, layout.state + 1, (batch, gates[0].input.shape[0])),
        optional_weights(c, x, layout.weights + _PROJECTION_AT),
        c.optional(layout.weights + _PROJECTION_AT + 1),
        *(operand for gate in gates for operand in gate.operands()),
        elements=[c.output_element()],
    )
    c.update_variable(layout.state, hidden)
    c.update_variable(layout.state + 1, cell)
    return output


def _gate(c: Conversion, layout: _Layout, number: int, x: Value, aux: Value | None) -> Gate[Value]:
    first, norms = layout.weights, layout.norms
    return Gate(
        input=weights_of(c, x, first + number),
        aux=weights_of(c, x, layout.aux_weights + number) if aux and layout.aux_weights else None,
        recurrent=weights_of(c, x, first + _RECURRENT_AT + number),
        peephole=optional_weights(c, x, first + _PEEPHOLES_AT + _PEEPHOLES[number]) if number in _PEEPHOLES else None,
        norm=c.input(norms + number) if norms and c.optional(norms + _FORGET) else None,
        bias=c.input(first + _BIASES_AT + number),
    )


def _intermediates(c: Conversion, gates: Sequence[int], has_norms: bool) -> tuple[Quantization, ...]:
    indices = c.operator.intermediates

    def quantization(position: int) -> Quantization:
        quant = element_of(c.scope.subgraph.tensors[indices[position]]).quant
        return quant or c.fail("intermediate {} is not quantised", position)

    if len(indices) == _NARROW_INTERMEDIATES and c.name == "LSTM":
        return tuple(quantization(3 * gate + term) for gate in gates for term in range(3))
    c.require(len(indices) == _WIDE_INTERMEDIATES, "an int8 layer needs 5 intermediates, got {}", len(indices))
    plain = Quantization((2.0**-GATE_FRACTION_BITS,), (0,))
    return (*(quantization(gate) if has_norms else plain for gate in gates), quantization(len(indices) - 1))


def _basic_cell(c: Conversion) -> Sequence[Value]:
    """Besides the new state, its outputs show the joined inputs and the sums of the gates."""
    x, hidden, weights, bias, cell = c.inputs(5, outputs=4)
    for operand in (x, hidden, cell):
        c.require_rank(operand.type, 2)
    c.same_shape(hidden.shape, cell.shape, "the states {} and {} differ in shape", hidden.type, cell.type)
    c.require(x.dtype == hidden.dtype != I8, "the input {} does not go with the state {}", x.type, hidden.type)
    joined = c.builder.add(Concat(1), *(with_element(c, part, Element(x.dtype)) for part in (x, hidden)))
    if x.dtype == F32:
        for operand in (weights, bias, cell):
            c.require_dtype(operand.type, F32)
        sums = c.builder.add(FullyConnected(), joined, weights, bias)
        hidden, cell = _basic_gates(c, sums, cell)
    else:
        elements = [c.output_element(position) for position in (0, 1, 3)]
        hidden, cell, sums = c.builder.add_many(BasicLstm(), joined, weights, bias, cell, elements=elements)
    for position, state in zip(BASIC_LSTM_STATES, (hidden, cell), strict=True):
        c.scope.assign(c.operator.inputs[position], state)
    return hidden, cell, joined, sums


def _basic_gates(c: Conversion, sums: Value, cell: Value) -> tuple[Value, Value]:
    add, (batch, units) = c.builder.add, cell.shape
    c.require(dims.equal(sums.shape[1], 4 * units), "{} rows of weights do not fit {} units", sums.shape[1], units)
    admit, candidate, forget, output = (
        add(Unary(function), add(Slice((0, number * units), (batch, units), (1, 1)), sums))
        for number, function in enumerate(("logistic", "tanh", "logistic", "logistic"))
    )
    cell = add(Binary("add"), add(Binary("mul"), admit, candidate), add(Binary("mul"), forget, cell))
    return add(Binary("mul"), output, add(Unary("tanh"), cell)), cell
