"""The state of a random operator: a key, and a counter that each run moves on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.core import AssignVariable, ReadVariable, Variable
from iree_core.compiler.ops.random import Draw
from iree_core.dtypes import I64, U64, DType
from iree_core.hal.module import RANDOM_BYTES
from tflite_shim.importer.notation import Tensor, concat

BLOCKS_RESERVED_PER_NUMBER = 256


def advance(builder: GraphBuilder, name: str, seeds: Sequence[int], blocks: Dim) -> list[Tensor]:
    """The key and the counter, which then moves on. If both seeds are 0, entropy takes their place."""
    if any(seeds):
        start = Tensor.of(builder, np.array(seeds, I64), I64)
    else:
        start = Tensor(
            builder, builder.add(ReadVariable(Variable(f"{name}:seeds", TensorType(I64, (2,)), RANDOM_BYTES)))
        )
    position = Variable(f"{name}:counter", TensorType(I64, (1,)))
    used = Tensor(builder, builder.add(ReadVariable(position)))
    counter = concat([used, start.part(0, 1, 1)])
    builder.add_many(AssignVariable(position), (used + blocks).value)
    return [start.part(0, 0, 1).view(U64, [1]), counter.view(U64, [2])]


def blocks_for_classes(rows: Dim, samples: Dim) -> Dim:
    return rows * dims.round_up(samples, 4) * 2 * BLOCKS_RESERVED_PER_NUMBER


def draw(distribution: str, shape: Sequence[Dim], dtype: DType, key: Tensor, *operands: Tensor) -> Tensor:
    """The operands are the counter and the distribution's own."""
    return key.apply(Draw(distribution, tuple(shape)), *operands, dtype=dtype)
