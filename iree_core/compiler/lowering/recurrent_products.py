"""Packs the matrices of recurrent layers, and multiplies their inputs for all steps at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.fields import replace_leaves
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.contraction.narrowing import MOST_DEPTH
from iree_core.compiler.kernels.contraction.packing import Weights
from iree_core.compiler.kernels.contraction.scaling import narrowed, scaling_for
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.recurrent.fixed_point import Rescaling
from iree_core.compiler.kernels.recurrent.forms import Floating, Form, Hybrid, Integer, Narrow
from iree_core.compiler.kernels.recurrent.matrix import ROOM, Matrix, ProjectInputs
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.costs import Cut, Work
from iree_core.compiler.machine.formats import Bytes
from iree_core.compiler.machine.instructions import Instruction, Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32, I8, I32, Array
from iree_core.tuples import NamedTuple
from iree_core.vmla.fixed_point import quantize_multiplier
from iree_core.vmla.recurrent import product_factor

_MOST_VECTORS = 8
_MOST_SHARED_VECTORS = 4
_MOST_ROWS = 6
_WIDEST_SHIFT = 32
_LEAST_NARROW_SIDE, _LEAST_NARROW_VECTORS = 32, 768


def constant(value: Value) -> Array:
    assert value.constant is not None
    return value.constant


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal groups, of at most so many, that cover `count`."""
    return math.ceil(count / math.ceil(count / most)) if count else 1


def factor_words(real: float) -> tuple[int, int, int]:
    """The fields of a `Factor`. One that shifts every bit out is zero."""
    multiplier, shift = map(int, quantize_multiplier(real if math.isfinite(real) else 0.0))
    return (multiplier, max(shift, 0), max(-shift, 0)) if shift < _WIDEST_SHIFT else (0, 0, 0)


def rescaling(real: float) -> Rescaling:
    return Rescaling(tuple(map(Pushed, factor_words(real))))


class Part(NamedTuple):
    """The columns of a product that one tensor of weights makes."""

    weights: Value
    bias: Value | None = None
    result_scale: float = 1.0  # Of integer sums.


@frozen
class Packed:
    matrix: Matrix
    view: View
    depth: int
    panels: int
    staged_bytes: int  # For all rows of the tile.

    @property
    def columns(self) -> int:
        return self.panels * self.matrix.tile.columns

    @property
    def shared(self) -> Matrix:
        """With its extents passed at run time."""
        matrix = self.matrix
        extents = replace_leaves((matrix.depth, matrix.panels, matrix.panel_words, matrix.staged_bytes), int, Pushed)
        return Matrix(matrix.form, matrix.tile, *extents)

    def work_of(self, rows: Dim) -> Work:
        results, weights = rows * self.columns, dims.ceil_div(rows, self.matrix.tile.rows) * self.view.length
        return tuning.work_of(self.matrix.tile.product, results * self.depth, results, weights // 2)


def pack(site: Site, x: TensorType, parts: Sequence[Part], rows: int, asymmetric: bool) -> Packed:
    """Stacks constant weights that multiply the elements of `x`, so many `rows` at a time."""
    weights = np.concatenate([constant(part.weights) for part in parts])
    target, (columns, depth) = site.target, weights.shape
    instruction = instructions.choose(target, Use.FLOATS if weights.dtype == F32 else Use.BYTES, weights, depth)
    staging = Staging(I8, instruction.product.activations)
    form: Form
    form = Floating() if weights.dtype == F32 else Integer(staging) if x.dtype == I8 else Hybrid(staging, asymmetric)
    header = np.concatenate([_header(form, x, part) for part in parts])
    if narrow := _narrowed(target, weights):
        (instruction, weights, units), form = narrow, Narrow()
        header = np.column_stack([header, units.view(I32)])
    product = instruction.product

    lanes = target.lanes(I32)
    fitting = (target.registers - 2) // (rows + 1)
    while instruction.registers_per_row and instruction.registers(rows, fitting) > target.registers:
        fitting -= 1
    vectors = even_share(math.ceil(columns / lanes), _MOST_VECTORS if rows == 1 else min(fitting, _MOST_SHARED_VECTORS))
    tile = instruction.tile(rows, (lanes,) * vectors).unrolled_for(depth)
    if weights.dtype != product.weights and weights.nbytes > site.target.l1_bytes // 2:
        tile = replace(tile, format=Bytes())
    panels = math.ceil(columns / tile.columns)
    padding = ((0, panels * tile.columns - columns), (0, 0))
    stored = Weights(np.pad(weights, padding)[:, None], np.pad(header, padding))
    staged = 0 if product is Product.FLOAT else (depth * product.activations.itemsize // ROOM + 3) * ROOM
    matrix = Matrix(form, tile, depth, panels, panel_words=stored.panel_words(tile), staged_bytes=staged)
    return Packed(matrix, site.constant(stored.packed(tile)), depth, panels, rows * staged)


def _narrowed(target: Target, weights: Array) -> tuple[Instruction, Array, Array] | None:
    """The weights in 16 bits and their units, if that is allowed and gains. Rows wait for their scales one by one."""
    instruction, (columns, depth) = instructions.choose_for_half(target), weights.shape
    if not instruction or weights.dtype != F32 or depth > MOST_DEPTH or min(columns, depth) < _LEAST_NARROW_SIDE:
        return None
    dtype, filters = instruction.product.weights, weights[:, None]
    scaling = scaling_for(filters, dtype) if weights.size >= _LEAST_NARROW_VECTORS * target.lanes(F32) else None
    if scaling is None or scaling.balance is not None:
        return None
    return instruction, narrowed(filters, scaling.units, None, dtype)[:, 0], scaling.units


def _header(form: Form, x: TensorType, part: Part) -> Array:
    """[column][word]"""
    weights, scale = constant(part.weights), part.weights.type.scale
    bias = np.zeros(len(weights), I32) if part.bias is None else constant(part.bias).view(I32)
    words: list[Array | int] = [bias]
    if isinstance(form, Hybrid):
        words = [weights.sum(axis=1, dtype=I32), np.array(scale, F32).view(I32), bias]
    elif isinstance(form, Integer):
        start = bias - (x.zero_point + form.staging.shift) * weights.sum(axis=1, dtype=np.int64)
        words = [start, *factor_words(product_factor(scale, x.scale, part.result_scale))]
    return np.stack(np.broadcast_arrays(*words), axis=1).astype(I32)


class Sums(NamedTuple):
    """Rows of sums, `pitch` elements apart."""

    view: View
    pitch: int


def project_inputs(
    site: Site, terms: Sequence[tuple[Value, Sequence[Part]]], asymmetric: bool, least_pitch: int = 0
) -> Sums:
    """Adds up the products of inputs with their weights. All inputs have equally many rows."""
    rows = dims.product(terms[0][0].shape[:-1])
    height = even_share(rows, _MOST_ROWS) if isinstance(rows, int) else _MOST_ROWS
    tiles = dims.ceil_div(rows, height)
    matrices = [pack(site, x.type, parts, height, asymmetric) for x, parts in terms]
    pitch = max(least_pitch, matrices[0].columns)
    sums = site.temporary(tiles * height * pitch * matrices[0].matrix.form.sums.itemsize)
    for number, ((x, _), packed) in enumerate(zip(terms, matrices, strict=True)):
        cached = site.target.l2_bytes // 2 * packed.panels // dims.estimate(packed.view.length)
        staging, cost = Work(bytes=rows * packed.staged_bytes // height), packed.work_of(rows)
        share, _ = site.costs.split(cost, Cut(packed.panels, cached, staging), Cut(dims.estimate(tiles), most=1))
        site.dispatch(
            ProjectInputs(packed.shared, Pushed(rows), Pushed(pitch), Pushed(share), number > 0),
            (tiles, math.ceil(packed.panels / share)),
            reads={"source": x, "weights": packed.view},
            writes={"result": sums},
            scratch=packed.staged_bytes,
            multiply_adds=rows * packed.depth * packed.columns,
            cost=cost,
        )
    return Sums(sums, pitch)
