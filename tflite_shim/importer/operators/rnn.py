"""Recurrent layers without gates: the RNN operators and SVDF."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.recurrent import Rnn, Svdf
from iree_core.dtypes import F32, I8
from iree_core.vmla.recurrent import Gate
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.recurrent import activation_of, both_directions, sources_of_directions, state_of
from tflite_shim.importer.registry import converter
from tflite_shim.importer.weights import weights_of

_FORWARD, _BACKWARD, _AUX_INPUT, _FORWARD_AUX, _BACKWARD_AUX = 1, 5, 9, 10, 11


@converter("RNN", types="float32")
def rnn(c: Conversion) -> Value:
    c.expect(5)
    x = c.input(0)
    c.require_rank(x.type, 2)
    output = _layer(c, _options(c, time_major=True), _FORWARD, c.builder.reshape(x, (1, *x.shape)))
    return c.builder.reshape(output, output.shape[1:])


@converter("UNIDIRECTIONAL_SEQUENCE_RNN", types="float32")
def unidirectional_sequence_rnn(c: Conversion) -> Value:
    c.expect(5)
    return _layer(c, _options(c, c.options.time_major), _FORWARD, c.input(0))


@converter("BIDIRECTIONAL_SEQUENCE_RNN", types="float32")
def bidirectional_sequence_rnn(c: Conversion) -> Sequence[Value]:
    c.expect(12, outputs=None)
    op = _options(c, c.options.time_major)
    x, backward_x, aux = sources_of_directions(c, _AUX_INPUT, c.optional(_FORWARD_AUX) is not None)
    c.require_rank(x.type, 3)
    # Two oddities of LiteRT, which decide the results that a model has always given.
    if not op.time_major:
        backward_x = x
    elif c.input(_FORWARD).dtype != F32:
        op = replace(op, passes=x.shape[0])
    forward = _layer(c, op, _FORWARD, x, aux, aux and weights_of(c, x, _FORWARD_AUX))
    backward = _layer(c, replace(op, reverse=True), _BACKWARD, backward_x, aux, aux and weights_of(c, x, _BACKWARD_AUX))
    return both_directions(c, forward, backward)


@converter("SVDF", types="float32 int8")
def svdf(c: Conversion) -> Value:
    c.expect(5)
    x, activation = c.input(0), activation_of(c)
    features, taps = weights_of(c, x, 1), weights_of(c, x, 2)
    c.require_rank(x.type, 2)
    if x.dtype == I8:  # The output's range is all that clamps it.
        c.require(activation == "relu", "an int8 layer must have the activation relu, not {}", activation)
    op = Svdf(c.options.rank, activation, c.options.asymmetric_quantize_inputs)
    output, memory = c.finish(op, x, state_of(c, 4, (x.shape[0], *taps.shape)), features, taps, c.optional(3))
    c.update_variable(4, memory)
    return output


def _options(c: Conversion, time_major: bool) -> Rnn:
    return Rnn(activation_of(c), time_major, asymmetric=c.options.asymmetric_quantize_inputs)


def _layer(
    c: Conversion, op: Rnn, first: int, x: Value, aux: Value | None = None, aux_weights: Value | None = None
) -> Value:
    """Input weights, recurrent weights, bias and state are the inputs from `first` on."""
    gate = Gate(weights_of(c, x, first), aux_weights, weights_of(c, x, first + 1), None, None, c.input(first + 2))
    output, hidden = c.builder.add_many(op, x, aux, c.input(first + 3), *gate.operands())
    c.update_variable(first + 3, hidden)
    return output
