"""One step of the two integer LSTMs: with 16-bit gate sums, and with 8-bit ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iree_core.dtypes import I8, I16, Array
from iree_core.tuples import NamedTuple
from iree_core.vmla import fixed_point_functions as functions
from iree_core.vmla.fixed_point import (
    divide_toward_zero,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    rescale,
    round_half_away,
    rounding_shift_right,
    saturate,
    widen,
    wrap,
)
from iree_core.vmla.recurrent import (
    GATE_FRACTION_BITS,
    Gate,
    binary_exponent,
    clip_range,
    hidden_factor,
    least_variance,
    product_factor,
)
from iree_core.vmla.types import ArrayType, Quantization

_GATE_INTEGER_BITS = 15 - GATE_FRACTION_BITS
_ONE = 32767


class Scaled(NamedTuple):
    """An array with its quantisation."""

    values: Array
    scale: float
    zero_point: int = 0

    @staticmethod
    def of(values: Array, tensor: ArrayType) -> Scaled:
        return Scaled(values, tensor.scale, tensor.zero_point)


def scaled_product(x: Scaled, weights: Scaled, result_scale: float, bias: Scaled | None = None) -> Array:
    """x times the rows of `weights`, in steps of `result_scale`."""
    sums = widen((x.values.astype(np.float64) - x.zero_point) @ weights.values.T.astype(np.float64))
    sums = sums if bias is None else sums + bias.values
    return rescale(wrap(sums), product_factor(weights.scale, x.scale, result_scale))


@dataclass(frozen=True)
class IntegerLstm:
    gates: Sequence[Gate[Scaled]]
    projection: Scaled | None
    projection_bias: Scaled | None
    intermediates: Sequence[Quantization]
    cell_clip: float
    projection_clip: float
    output_scale: float

    def _new_cell(self, cell: Scaled, forget: Array, admit: Array, candidate: Array, clip: float) -> Array:
        kept = wrap(rounding_shift_right(forget * cell.values, 15), 16)
        added = wrap(rounding_shift_right(admit * candidate, 30 + _exponent(cell)), 16)
        return np.asarray(np.clip(kept + added, *clip_range(clip, cell.scale, 16))).astype(I16)

    def _project(self, x: Scaled, weights: Scaled, hidden: Scaled) -> Array:
        result = scaled_product(x, weights, hidden.scale, self.projection_bias) + hidden.zero_point
        return np.asarray(np.clip(result, *clip_range(self.projection_clip, self.output_scale, 8))).astype(I8)


class WideLstm(IntegerLstm):
    """`intermediates` describes the sum of each gate, which matters only before a layer norm, and then the output."""

    def step(self, x: Scaled, hidden: Scaled, cell: Scaled) -> tuple[Array, Array]:
        def logistic(gate: int, cell: Scaled) -> Array:
            return functions.logistic(self._gate(gate, x, hidden, cell), _GATE_INTEGER_BITS, 16)

        forget = logistic(0, cell)
        admit = logistic(3, cell) if len(self.gates) > 3 else _ONE - forget
        candidate = functions.tanh(self._gate(1, x, hidden, cell), _GATE_INTEGER_BITS, 16)
        cell = cell._replace(values=self._new_cell(cell, forget, admit, candidate, self.cell_clip))

        scale, zero_point = self.intermediates[-1].scale, self.intermediates[-1].zero_point
        gated = rescale(logistic(2, cell) * functions.tanh(cell.values, 15 + _exponent(cell), 16), hidden_factor(scale))
        if self.projection is None:
            return saturate(gated + zero_point, I8), cell.values
        # LiteRT negates the zero point here. That cancels out, except in where the values saturate.
        gated_output = Scaled(saturate(gated - zero_point, I8), scale, -zero_point)
        return self._project(gated_output, self.projection, hidden), cell.values

    def _gate(self, number: int, x: Scaled, hidden: Scaled, cell: Scaled) -> Array:
        gate, scale = self.gates[number], self.intermediates[number].scale
        total = saturate(scaled_product(x, gate.input, scale, None if gate.norm else gate.bias), I16)
        total = saturate(total + scaled_product(hidden, gate.recurrent, scale), I16)
        if gate.peephole:
            factor = product_factor(2.0 ** _exponent(cell), gate.peephole.scale, scale)
            total = saturate(total + rescale(widen(cell.values) * gate.peephole.values, factor), I16)
        return _normalize(widen(total), gate.norm, gate.bias) if gate.norm else total


class NarrowLstm(IntegerLstm):
    """Coupled gates, layer norm and a projection. Each gate has three `intermediates`: its sum and the two terms."""

    def step(self, x: Scaled, hidden: Scaled, cell: Scaled) -> tuple[Array, Array]:
        forget, candidate, output = (self._gate(number, x, hidden) for number in range(3))
        forget, output = (_to_fraction(1 / (1 + np.exp(-gate))) for gate in (forget, output))
        clip = self.cell_clip if self.cell_clip < 1 else 0.0
        new_cell = self._new_cell(cell, forget, _ONE - forget, _to_fraction(np.tanh(candidate)), clip)
        gated = rounding_shift_right(output * _to_fraction(np.tanh(new_cell * 2.0**-15)), 15)
        assert self.projection is not None
        return self._project(Scaled(gated, 2.0**-15), self.projection, hidden), new_cell

    def _gate(self, number: int, x: Scaled, hidden: Scaled) -> Array:
        gate = self.gates[number]
        whole, from_input, from_hidden = self.intermediates[3 * number : 3 * number + 3]
        total = _narrow_term(x, gate.input, from_input, whole)
        if number != 2:  # LiteRT scales this term of the output gate by a stray number that makes it vanish.
            total = total + _narrow_term(hidden, gate.recurrent, from_hidden, whole)
        assert gate.norm is not None
        return _normalize_in_floats(saturate(total, I16), gate.norm, gate.bias) * 2.0**-GATE_FRACTION_BITS


def _exponent(cell: Scaled) -> int:
    return binary_exponent(cell.scale) or 0


def _narrow_term(x: Scaled, weights: Scaled, term: Quantization, whole: Quantization) -> Array:
    stored = saturate(scaled_product(x, weights, term.scale) + term.zero_point, I8)
    return rescale(widen(stored) - term.zero_point, product_factor(term.scale, 1.0, whole.scale))


def _to_fraction(real: Array) -> Array:
    return widen(saturate(np.trunc(real.astype(np.float32) * 2**15), I16))


def _normalize(x: Array, weights: Scaled, bias: Scaled) -> Array:
    """The mean and the normalised values carry ten bits of fraction."""
    count = x.shape[-1]
    mean = divide_toward_zero(x.sum(-1, keepdims=True) * 1024, count)
    squares = (x * x).sum(-1, keepdims=True) * (2**20 // count)
    variance = wrap(divide_toward_zero(squares - mean * mean, 2**20))
    inverse = functions.inverse_sqrt_multiplier(np.where(variance < 1, least_variance(weights.scale), variance))
    weighted = wrap(multiply_by_quantized_multiplier(1024 * x - mean, *inverse) * weights.values + bias.values)
    multiplier, shift = quantize_multiplier(weights.scale)
    result = multiply_by_quantized_multiplier(rounding_shift_right(weighted, 10), multiplier, shift + 12)
    return saturate(result, I16)


def _normalize_in_floats(stored: Array, weights: Scaled, bias: Scaled) -> Array:
    x, count, scale = stored.astype(np.float32), np.float32(stored.shape[-1]), np.float32(weights.scale)
    mean, mean_square = (np.cumsum(terms, -1)[..., -1:] / count for terms in (x, x * x))  # Summed in order.
    variance = mean_square - mean * mean
    normal = (x - mean) * (np.float32(1) / np.sqrt(np.where(variance == 0, np.float32(1e-8), variance)))
    weighted = normal * weights.values * scale + bias.values.astype(np.float32) * (scale / np.float32(1024))
    return saturate(round_half_away(weighted * np.float32(2**GATE_FRACTION_BITS)), I16)
