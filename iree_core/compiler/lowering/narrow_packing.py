"""Decides which contractions take 16-bit operands, and packs their weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.contraction import encoding, tuning
from iree_core.compiler.kernels.contraction.encoding import Layer
from iree_core.compiler.kernels.contraction.narrowing import MOST_DEPTH
from iree_core.compiler.kernels.contraction.numerics import Rescaled
from iree_core.compiler.kernels.contraction.run_time_packing import TRANSPOSED_STEPS, PackNarrowWeights
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tuning import Problem
from iree_core.compiler.lowering.contraction import Matrices, Packed, store
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.narrowing import Narrowing
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.instructions import Instruction, Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import Tile
from iree_core.compiler.ops.contraction import BatchMatMul
from iree_core.dtypes import F32, I16, Array

_LEAST_SIDE = 64  # Of a product whose operands both have to be narrowed.


def pack_narrow(
    site: Site, layer: Layer, weights: Array, bias: Array | None, rows: int, sets: int = 1, needed: float = 1.0
) -> Packed | None:
    """Like `pack_constant`, for products of 16-bit operands. None unless they are allowed, and gain.

    In float32, only the `needed` share of the products would be computed.
    """
    target, (total, runs, length) = site.target, weights.shape
    instruction = instructions.choose_for_half(target)
    if not instruction or layer.x.dtype != F32 or runs * length > MOST_DEPTH:
        return None
    narrowing = Narrowing(instruction.product.activations, runs, length)
    problem = Problem(instruction, 0, columns=total // sets, runs=1, length=typical(narrowing.depth))
    floats = problem._replace(instruction=instructions.choose(target, Use.FLOATS), runs=runs, length=length)
    if not tuning.gains_by_narrowing(target, floats, problem, needed):
        return None
    if (encoded := encoding.encode_narrow(instruction, layer, weights, bias)) is None:
        return None
    stored = encoded.weights._replace(values=narrowing.joined(weights), sets=sets)
    if stored.balance is not None:
        stored = stored._replace(balance=narrowing.joined(stored.balance[None], filler=1)[0])
        narrowing = narrowing._replace(balance=site.constant(np.asarray(stored.balance)))
    packing = tuning.choose_packing(target, problem, along_depth=encoded.format.is_plain)
    problem = problem._replace(rows=rows)
    tile = tuning.choose_tile(target, problem, replace(packing, format=encoded.format))
    packed = store(site, replace(encoded, weights=stored), problem, tile, F32)
    return replace(packed, depth=runs * length, narrowing=narrowing)


def narrows_both_operands(target: Target, node: Node) -> Instruction | None:
    """The instruction, if this is a product of two computed matrices that gains by 16 bits.

    The shapes in the file decide, so that no earlier size has a say. Rows that it leaves open may be very few.
    """
    instruction, (left, right, *_) = instructions.choose_for_half(target), node.operands
    if not (instruction and instruction.product is Product.PAIRS and isinstance(node.op, BatchMatMul)):
        return None
    if not left.dtype == right.dtype == F32 or min(len(left.usual_shape), len(right.usual_shape)) < 2:
        return None
    rows, sides = left.usual_shape[-2], [side or _LEAST_SIDE for side in right.usual_shape[-2:]]
    return instruction if min(rows, *sides) >= _LEAST_SIDE and left.usual_shape[-1] <= MOST_DEPTH else None


def pack_narrow_at_run_time(site: Site, instruction: Instruction, weights: Matrices, rows: int) -> Packed:
    """Like `pack_at_run_time`, for floats that are multiplied as int16."""
    narrowing = Narrowing(I16, 1, weights.depth)
    problem = Problem(instruction, rows, columns=typical(weights.columns), runs=1, length=typical(narrowing.depth))
    tile = tuning.choose_tile(site.target, problem, tuning.choose_packing(site.target, problem._replace(rows=0)))
    leading, count = Rescaled.header_rows * tile.columns, dims.ceil_div(weights.columns, tile.columns)
    words = leading + narrowing.depth // 2 * tile.columns
    packed = Packed(
        site.temporary(weights.count * count * words * WORD_BYTES),
        problem,
        tile=tile,
        staging=Staging(F32, F32),
        numerics=Rescaled(),
        result=F32,
        columns=weights.columns,
        depth=weights.depth,
        panel_words=words,
        leading_words=leading,
        narrowing=narrowing,
    )
    floats, depth = Tile(Product.FLOAT, 1, tile.widths), Pushed(weights.depth)
    site.dispatch(
        PackNarrowWeights(floats, packed.panels(1), depth, weights.transposed, packed.staging, header=(0,)),
        (count, 1, weights.count),
        reads={"source": weights.value},
        writes={"result": packed.view},
        scratch=(1 + dims.round_up(weights.depth, TRANSPOSED_STEPS)) * tile.columns * WORD_BYTES,
    )
    return packed
