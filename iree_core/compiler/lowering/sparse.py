"""Float layers whose weights are mostly zeros."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.kernels.contraction import encoding, sparse, tuning
from iree_core.compiler.kernels.contraction.encoding import Layer
from iree_core.compiler.lowering.epilogue import Tail
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine.costs import Cut, Work
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, Array

_BLOCK_VECTORS = (14, 8, 7, 5)
_USUAL_VECTORS = 8  # Taller blocks must fit the nearest cache.
_MOST_LANES = 8  # Wider vectors take too long to transpose.
_MANY_ROWS = 4096
_SAMPLED_COLUMNS = 8
_MOST_COLUMNS = 256  # Of a workgroup.
_MOST_DEPTH = 4096  # A block's activations must stay in the second cache level.

# Costs, in multiply-adds of one vector.
_ENTRY = 3.0  # Its two loads, once for a block.
_TRANSPOSED_INPUT = 5.0
_TRANSPOSED_RESULT = 4.0
_LEAST_GAIN = 1.15


def lower_if_sparse(site: Site, layer: Layer, x: Value, weights: Array, bias: Array | None, tail: Tail) -> bool:
    """For constant `[column][element]` weights. False if the dense kernel is about as fast."""
    (columns, depth), lanes, rows = weights.shape, site.target.lanes(F32), dims.product(x.shape[:-1])
    vectors = _block_vectors(site.target, dims.estimate(rows), weights) if x.dtype == weights.dtype == F32 else None
    if vectors is None or not site.guard(dims.at_most(vectors * lanes // 2, rows)):
        return False
    block_rows = vectors * lanes
    biases = np.zeros(columns, F32) if bias is None else np.resize(bias.astype(F32), columns)
    packed, work = site.constant(sparse.pack(weights, biases, block_rows)), rows * int(np.count_nonzero(weights))
    cost = tuning.work_of(Product.FLOAT, work, 2 * rows * (depth + columns), packed.length)
    transposing = Work(int(_TRANSPOSED_INPUT) * rows * depth)
    blocks = Cut(math.ceil(dims.estimate(rows) / block_rows), most=1)
    share = (
        site.costs.split(cost, Cut(math.ceil(columns / lanes), _MOST_COLUMNS // lanes, transposing), blocks)[0] * lanes
    )
    kernel = sparse.SparseProduct(
        vectors,
        rows=Pushed(rows),
        depth=Pushed(depth),
        columns=Pushed(columns),
        columns_per_workgroup=Pushed(share),
        numerics=encoding.floating(layer),
        epilogue=tail.epilogue,
    )
    site.dispatch(
        kernel,
        (math.ceil(columns / share), dims.ceil_div(rows, block_rows)),
        reads={"source": x, "weights": packed, **tail.reads},
        writes={"result": tail.result},
        scratch=(depth + share) * block_rows * F32.itemsize,
        multiply_adds=work,
        cost=cost,
    )
    return True


def may_be_sparse(target: Target, weights: Array) -> bool:
    """Whether skipping zeros would gain on many rows."""
    return weights.dtype == F32 and _block_vectors(target, _MANY_ROWS, weights) is not None


def _block_vectors(target: Target, rows: int, weights: Array) -> int | None:
    """How many vectors of rows to take at a time, if skipping zeros gains."""
    (columns, depth), lanes = weights.shape, target.lanes(F32)
    if lanes > _MOST_LANES or rows < lanes or columns < 2 * lanes or not lanes <= depth <= _MOST_DEPTH:
        return None
    sample = weights[:: max(columns // _SAMPLED_COLUMNS, 1)]
    if 2 * np.count_nonzero(sample) > sample.size:
        return None
    entries = int(np.count_nonzero(weights))

    def cost(vectors: int) -> float:
        transposing: float = vectors * (depth * _TRANSPOSED_INPUT + columns * _TRANSPOSED_RESULT)
        return math.ceil(rows / (vectors * lanes)) * (entries * (vectors + _ENTRY) + transposing)

    fitting = min(target.l1_bytes // (depth * target.vector_bytes), target.registers // 2)
    best = min((count for count in _BLOCK_VECTORS if count <= max(fitting, _USUAL_VECTORS)), key=cost)
    return best if cost(best) * _LEAST_GAIN < rows * weights.size / lanes else None
