"""What a layer makes of the sums of its gates, for one sequence at one step.

Everything lies in scratch memory with room after it, so passes run over whole vectors and ignore the excess lanes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.recurrent import fixed_point
from iree_core.compiler.kernels.recurrent.fixed_point import Rescaling, word
from iree_core.dtypes import F32, I8, I16, I32, I64
from iree_core.tuples import NamedTuple

FORGET, CANDIDATE, OUTPUT, ADMIT = range(4)
PEEPHOLE, NORM_SCALE, NORM_BIAS = range(3)
VECTORS_PER_GATE = 3
_GATE_INTEGER_BITS = 3
_NORM_EPSILON = 1e-8
_NORM_FRACTION_BITS = 10
_CLAMPS = {"relu": (0.0, float("inf")), "relu_n1_to_1": (-1.0, 1.0), "relu6": (0.0, 6.0)}

_Normalizer = Callable[[Vector, Vector, Vector], Vector]  # Of sums, their scales and their biases.


def activate(k: Builder, name: str, x: Vector) -> Vector:
    if name == "tanh":
        return elementary.tanh(k, x)
    if name == "sign_bit":
        return (x.view(I32) < 0).astype(F32)
    return k.clamp(x, *_CLAMPS[name]) if name in _CLAMPS else x


class CellMemory(NamedTuple):
    sums: Pointer  # [gate][unit]
    cell: Pointer
    output: Pointer
    vectors: Pointer  # [gate][PEEPHOLE, NORM_SCALE or NORM_BIAS][unit], as float32 or int32.


@frozen
class Cell:
    units: int

    def advance(self, k: Builder, memory: CellMemory) -> None:
        """Updates the cell state, if there is one, and stores the output."""
        raise NotImplementedError

    def finish_projection(self, k: Builder, sums: Vector) -> Vector:
        raise NotImplementedError

    @contextmanager
    def _each_vector(self, k: Builder, memory: CellMemory) -> Iterator[tuple[Index, int]]:
        lanes = k.target.lanes(memory.sums.dtype)
        with k.loop(0, self.units, lanes) as unit:
            yield unit, lanes


@frozen
class PlainCell(Cell):
    activation: str

    def advance(self, k: Builder, memory: CellMemory) -> None:
        with self._each_vector(k, memory) as (unit, lanes):
            memory.output.store(unit, activate(k, self.activation, memory.sums.load(unit, lanes)))


@frozen
class LstmCell(Cell):
    coupled: bool  # It admits what it does not keep, and has no gate for that.
    peephole: bool
    normalized: bool

    def advance(self, k: Builder, memory: CellMemory) -> None:
        early = (FORGET, CANDIDATE) if self.coupled else (FORGET, CANDIDATE, ADMIT)
        for gate in early:
            self._complete_sums(k, memory, gate)
        with self._each_vector(k, memory) as (unit, lanes):
            gates = {gate: memory.sums.load(gate * self.units + unit, lanes) for gate in early}
            memory.cell.store(unit, self._new_cell(k, memory.cell.load(unit, lanes), gates))
        self._complete_sums(k, memory, OUTPUT)
        with self._each_vector(k, memory) as (unit, lanes):
            gate_sums = memory.sums.load(OUTPUT * self.units + unit, lanes)
            memory.output.store(unit, self._output(k, memory.cell.load(unit, lanes), gate_sums))

    def _vector(self, memory: CellMemory, gate: int, kind: int) -> Pointer:
        return memory.vectors + (gate * VECTORS_PER_GATE + kind) * self.units

    def _complete_sums(self, k: Builder, memory: CellMemory, gate: int) -> None:
        sums, lanes = memory.sums + gate * self.units, k.target.lanes(I32)
        if self.peephole and gate != CANDIDATE:
            for unit, live in k.chunks(self.units, lanes):
                weights, cell = (
                    self._vector(memory, gate, PEEPHOLE).load(unit, lanes, live),
                    memory.cell.load(unit, lanes),
                )
                sums.store(unit, self._add_peephole(k, gate, sums.load(unit, lanes), weights, cell), live)
        if self.normalized:
            normalize = self._normalizer(k, gate, sums, lanes)
            for unit, live in k.chunks(self.units, lanes):
                scale, bias = (self._vector(memory, gate, at).load(unit, lanes, live) for at in (NORM_SCALE, NORM_BIAS))
                sums.store(unit, normalize(sums.load(unit, lanes), scale, bias), live)

    def _normalizer(self, k: Builder, gate: int, sums: Pointer, lanes: int) -> _Normalizer:
        """Measures the sums of a gate."""
        raise NotImplementedError

    def _add_peephole(self, k: Builder, gate: int, sums: Vector, weights: Vector, cell: Vector) -> Vector:
        raise NotImplementedError

    def _new_cell(self, k: Builder, cell: Vector, gates: dict[int, Vector]) -> Vector:
        raise NotImplementedError

    def _output(self, k: Builder, cell: Vector, gate_sums: Vector) -> Vector:
        raise NotImplementedError


@frozen
class FloatLstmCell(LstmCell):
    activation: str
    cell_clip: float
    projection_clip: float

    def finish_projection(self, k: Builder, sums: Vector) -> Vector:
        return _clip(k, sums, self.projection_clip)

    def _normalizer(self, k: Builder, gate: int, sums: Pointer, lanes: int) -> _Normalizer:
        total, squares = (k.variable(k.constant(0, F32, lanes)) for _ in range(2))
        for unit, live in k.chunks(self.units, lanes):
            total.value += sums.load(unit, lanes, live)
        mean = k.reduce(total.value, operator.add) / self.units
        for unit, live in k.chunks(self.units, lanes):
            deviation = k.select(k.lane_mask(lanes, live), sums.load(unit, lanes) - mean, 0.0)
            squares.value = k.fma(deviation, deviation, squares.value)
        factor = 1.0 / k.sqrt(k.reduce(squares.value, operator.add) / self.units + _NORM_EPSILON)
        return lambda x, scale, bias: k.fma((x - mean) * factor, scale, bias)

    def _add_peephole(self, k: Builder, gate: int, sums: Vector, weights: Vector, cell: Vector) -> Vector:
        return k.fma(weights, cell, sums)

    def _new_cell(self, k: Builder, cell: Vector, gates: dict[int, Vector]) -> Vector:
        forget = elementary.sigmoid(k, gates[FORGET])
        admit = 1.0 - forget if self.coupled else elementary.sigmoid(k, gates[ADMIT])
        return _clip(k, k.fma(admit, activate(k, self.activation, gates[CANDIDATE]), forget * cell), self.cell_clip)

    def _output(self, k: Builder, cell: Vector, gate_sums: Vector) -> Vector:
        return elementary.sigmoid(k, gate_sums) * activate(k, self.activation, cell)


def _clip(k: Builder, x: Vector, limit: float) -> Vector:
    return k.clamp(x, -limit, limit) if limit > 0 else x


@frozen
class IntegerLstmCell(LstmCell):
    cell_integer_bits: int
    cell_range: tuple[Extent, Extent]
    peephole_factors: tuple[Rescaling, ...]  # By gate, like the next two.
    norm_factors: tuple[Rescaling, ...]
    least_variances: tuple[Extent, ...]  # Stand in for a variance of zero.
    output_factor: Rescaling
    output_zero_point: Extent
    projection_zero_point: Extent
    projection_range: tuple[Extent, Extent]

    def finish_projection(self, k: Builder, sums: Vector) -> Vector:
        return _clamp(k, sums.astype(I32) + word(k, self.projection_zero_point), self.projection_range).astype(I8)

    def _normalizer(self, k: Builder, gate: int, sums: Pointer, lanes: int) -> _Normalizer:
        bits = _NORM_FRACTION_BITS
        total, squares = (k.variable(k.constant(0, I64, lanes)) for _ in range(2))
        for unit, live in k.chunks(self.units, lanes):
            values = sums.load(unit, lanes, live)
            total.value += values.astype(I64)
            squares.value += _product(values, values).astype(I64)
        mean = (k.reduce(total.value, operator.add) << bits).truncated_quotient(self.units)
        mean_square = k.reduce(squares.value, operator.add) * (4**bits // self.units)
        variance = ((mean_square - mean * mean) >> (2 * bits)).astype(I32)
        inverse = fixed_point.inverse_sqrt(k, k.select(variance < 1, word(k, self.least_variances[gate]), variance))

        def normalize(x: Vector, scale: Vector, bias: Vector) -> Vector:
            weighted = inverse.apply(k, (x.astype(I32) << bits) - mean.astype(I32)) * scale + bias
            return k.saturate(self.norm_factors[gate].apply(k, fixed_point.rounding_shift(k, weighted, bits)), I16)

        return normalize

    def _add_peephole(self, k: Builder, gate: int, sums: Vector, weights: Vector, cell: Vector) -> Vector:
        return k.saturate(sums.astype(I32) + self.peephole_factors[gate].apply(k, _product(weights, cell)), I16)

    def _new_cell(self, k: Builder, cell: Vector, gates: dict[int, Vector]) -> Vector:
        forget = fixed_point.logistic(k, gates[FORGET], _GATE_INTEGER_BITS)
        admit = fixed_point.ONE - forget if self.coupled else fixed_point.logistic(k, gates[ADMIT], _GATE_INTEGER_BITS)
        candidate = fixed_point.tanh(k, gates[CANDIDATE], _GATE_INTEGER_BITS)
        kept = fixed_point.rounding_shift(k, _product(forget, cell), 15)
        added = fixed_point.rounding_shift(k, _product(admit, candidate), 15 + self.cell_integer_bits)
        return _clamp(k, kept + added, self.cell_range).astype(I16)

    def _output(self, k: Builder, cell: Vector, gate_sums: Vector) -> Vector:
        gate = fixed_point.logistic(k, gate_sums, _GATE_INTEGER_BITS)
        scaled = self.output_factor.apply(k, _product(gate, fixed_point.tanh(k, cell, self.cell_integer_bits)))
        return k.saturate(scaled + word(k, self.output_zero_point), I8)


def _product(a: Vector, b: Vector) -> Vector:
    return a.astype(I32) * b.astype(I32)


def _clamp(k: Builder, x: Vector, bounds: tuple[Extent, Extent]) -> Vector:
    return k.clamp(x, word(k, bounds[0]), word(k, bounds[1]))
