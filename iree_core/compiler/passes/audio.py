"""Fourier transforms of the lengths that the kernel for powers of two does not take."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.audio import RealFourier
from iree_core.compiler.ops.contraction import FullyConnected
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Slice
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.vmla.types import C64, F32

_LONGEST_MULTIPLIED = 1024  # The matrix grows with the square of the length.


@rewrite(RealFourier)
def transform_by_a_matrix(links: Links, node: Node) -> list[Node] | None:
    """Speech models take frames of 400 samples."""
    op, (x,) = node.op, node.operands
    assert isinstance(op, RealFourier)
    length, samples = op.width, x.shape[-1]
    if op.height != 1 or not isinstance(length, int) or length.bit_count() == 1 or length > _LONGEST_MULTIPLIED:
        return None
    if not isinstance(samples, int) or not isinstance(x.shape[-2], int) or 0 in x.shape[-2:]:
        return None
    new, samples = Replacement(node), min(samples, length)
    frames = new.add(Slice.box([0] * x.rank, (*x.shape[:-2], 1, samples)), x)
    waves = np.fft.rfft(np.eye(samples), length).astype(C64).view(F32)
    parts = new.add(FullyConnected(), frames, Value.of(np.ascontiguousarray(waves.T)), None)
    return new.ending_with(new.add(Reshape(node.output.shape), parts, element=Element(C64)))
