"""Recurrent layers. Each gives its output and then its new state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iree_core.dtypes import F32, I8, I16, U8, Array
from iree_core.vmla import contraction
from iree_core.vmla import fixed_point_functions as functions
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.fixed_point import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
    saturating_shift,
    widen,
    wrap,
)
from iree_core.vmla.integer_lstm import NarrowLstm, Scaled, WideLstm, scaled_product
from iree_core.vmla.recurrent import GATE_FRACTION_BITS, Gate, gates_of, product_factor
from iree_core.vmla.types import Quantization

_NORM_EPSILON = np.float32(1e-8)
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu_n1_to_1": lambda x: np.clip(x, -1, 1),
    "relu6": lambda x: np.clip(x, 0, 6),
    "tanh": np.tanh,
    "sign_bit": lambda x: np.signbit(x).astype(F32),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
}


@kernel
def lstm(
    call: Call,
    *operands: Array | None,
    activation: str,
    time_major: bool,
    reverse: bool,
    asymmetric: bool,
    cell_clip: float,
    projection_clip: float,
    intermediates: Sequence[Quantization],
) -> tuple[Array, Array, Array]:
    x, aux, hidden, cell, projection, projection_bias, *weights = _scaled(call, operands)
    gates, floats = gates_of(weights), _Floats(asymmetric)
    output = np.empty(call.result.shape, call.result.dtype)
    form = WideLstm if len(intermediates) == len(gates) + 1 else NarrowLstm
    integers = form(gates, projection, projection_bias, intermediates, cell_clip, projection_clip, call.result.scale)
    for at in _moments(x.values, time_major, reverse):
        if x.values.dtype == I8:
            new_hidden, new_cell = integers.step(x._replace(values=x.values[at]), hidden, cell)
        else:
            sources = x.values[at], aux and aux.values[at], hidden.values
            new_hidden, new_cell = floats.lstm_cell(gates, sources, cell.values, activation, cell_clip)
            if projection:
                projected = floats.product(new_hidden, projection)
                new_hidden = _clip(projected + (projection_bias.values if projection_bias else 0), projection_clip)
        output[at] = new_hidden
        hidden, cell = hidden._replace(values=new_hidden), cell._replace(values=new_cell)
    return output, hidden.values, cell.values


@kernel
def rnn(
    call: Call, *operands: Array | None, activation: str, time_major: bool, reverse: bool, asymmetric: bool, passes: int
) -> tuple[Array, Array]:
    x, aux, initial, *weights = _scaled(call, operands)
    (gate,), hidden = gates_of(weights), initial.values
    output = np.empty(call.result.shape, F32)
    for _ in range(passes):
        for at in _moments(x.values, time_major, reverse):
            total = _Floats(asymmetric).gate(gate, (x.values[at], aux and aux.values[at], hidden), hidden)
            output[at] = hidden = _ACTIVATIONS[activation](total)
    return output, hidden


@kernel
def svdf(call: Call, *operands: Array | None, rank: int, activation: str, asymmetric: bool) -> tuple[Array, Array]:
    x, memory, features, taps, bias = _scaled(call, operands)
    is_integer = x.values.dtype == I8
    if is_integer:
        offset = call.operands[1].zero_point if memory.values.dtype == I8 else 0
        newest = saturate(scaled_product(x, features, memory.scale) + offset, memory.values.dtype)
    else:
        newest = _Floats(asymmetric).product(x.values, features)
    history = np.concatenate([memory.values[..., 1:], newest[..., None]], axis=-1)
    terms = (widen(history) - offset) * taps.values if is_integer else history * _real(taps)
    sums = terms.reshape(*call.result.shape, rank * history.shape[-1]).sum(-1)
    sums = sums + bias.values if bias else sums
    if not is_integer:
        return _ACTIVATIONS[activation](sums), history
    scaled = rescale(wrap(sums), product_factor(memory.scale, taps.scale, call.result.scale))
    return saturate(scaled + call.result.zero_point, I8), history


@kernel
def basic_lstm(call: Call, joined: Array, weights: Array, bias: Array, cell: Array) -> tuple[Array, Array, Array]:
    """The cell is a Q4.11 number. Inputs and outputs are Q0.7 numbers around 128, whatever their tensors say."""
    sums = (joined - 128.0) @ (weights.T.astype(np.float64) - call.operands[1].zero_point)
    multiplier, shift = quantize_multiplier(call.operands[2].scale * 2**GATE_FRACTION_BITS)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    scaled = doubling_high_multiply(wrap((widen(sums) + bias) << left), multiplier)
    gates = saturate((scaled + (1 << right >> 1)) >> right, I16)  # Unlike elsewhere, halves are rounded up.
    admit, candidate, forget, output = np.split(gates, 4, axis=-1)
    admit, forget, output = (functions.logistic(gate, 3, 16) for gate in (admit, forget, output))
    added = rounding_shift_right(doubling_high_multiply(admit, functions.tanh(candidate, 3, 16), 16), 4)
    new_cell = saturate(added + doubling_high_multiply(forget, cell, 16), I16)
    hidden = doubling_high_multiply(output, functions.tanh(saturating_shift(new_cell, 1, 16), 3, 16), 16)
    return saturate(rounding_shift_right(hidden, 8) + 128, U8), new_cell, gates


_Sources = tuple[Array, "Array | None", Array]  # The input, the auxiliary input and the previous output.


@dataclass(frozen=True)
class _Floats:
    """Layers with float32 values. Before each product with int8 weights, the values are quantised row by row."""

    asymmetric: bool

    def product(self, x: Array, weights: Scaled) -> Array:
        if weights.values.ndim == 1:
            return np.asarray(x * _real(weights))
        if weights.values.dtype == F32:
            return np.asarray(x @ weights.values.T)
        steps, scales = contraction.quantize_rows(x, asymmetric=self.asymmetric)
        return np.asarray((steps @ weights.values.T).astype(F32) * (scales * np.float32(weights.scale)))

    def gate(self, gate: Gate[Scaled], sources: _Sources, cell: Array) -> Array:
        total = np.zeros((), F32) if gate.norm else gate.bias.values
        terms = zip((*sources, cell), (gate.input, gate.aux, gate.recurrent, gate.peephole), strict=True)
        for source, weights in terms:
            if source is not None and weights is not None:
                total = total + self.product(source, weights)
        if gate.norm is None:
            return total
        normal = (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + _NORM_EPSILON)
        return np.asarray(normal * gate.norm.values + gate.bias.values)

    def lstm_cell(
        self, gates: Sequence[Gate[Scaled]], sources: _Sources, cell: Array, activation: str, clip: float
    ) -> tuple[Array, Array]:
        activate, logistic = _ACTIVATIONS[activation], _ACTIVATIONS["logistic"]
        forget = logistic(self.gate(gates[0], sources, cell))
        admit = logistic(self.gate(gates[3], sources, cell)) if len(gates) > 3 else 1 - forget
        cell = _clip(forget * cell + admit * activate(self.gate(gates[1], sources, cell)), clip)
        return logistic(self.gate(gates[2], sources, cell)) * activate(cell), cell


def _scaled(call: Call, operands: Sequence[Array | None]) -> list[Any]:
    pairs = zip(operands, call.operands, strict=True)
    return [None if values is None else Scaled.of(values, tensor) for values, tensor in pairs]


def _real(weights: Scaled) -> Array:
    return weights.values if weights.values.dtype == F32 else weights.values * np.float32(weights.scale)


def _clip(x: Array, limit: float) -> Array:
    return np.asarray(np.clip(x, -limit, limit)) if limit > 0 else x


def _moments(x: Array, time_major: bool, reverse: bool) -> Iterator[tuple[slice | int, ...]]:
    """The index of each step's rows, in the order in which they are visited."""
    for time in range(x.shape[0 if time_major else 1])[:: -1 if reverse else 1]:
        yield (time,) if time_major else (slice(None), time)
