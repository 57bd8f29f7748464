"""Signal processing that no kernel takes as it is: Fourier transforms of odd lengths, and complex arithmetic."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.audio import RealFourier
from iree_core.compiler.ops.contraction import FullyConnected
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Cast, Unary
from iree_core.compiler.ops.movement import Broadcast, Concat, Slice
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import C64, F32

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


@rewrite(Binary)
def multiply_complex_parts(links: Links, node: Node) -> list[Node] | None:
    """Such a product masks a spectrum or turns its phases. Only floats have kernels."""
    if node.op != Binary("mul") or node.output.dtype != C64:
        return None
    new = Replacement(node)
    (a, b), (c, d) = (_parts(new, operand) for operand in node.operands)
    ac, bd, ad, bc = (new.add(node.op, *pair) for pair in ((a, c), (b, d), (a, d), (b, c)))
    return _as_complex(new, new.add(Binary("sub"), ac, bd), new.add(Binary("add"), ad, bc))


@rewrite(Cast)
def pair_reals_with_zeros(links: Links, node: Node) -> list[Node] | None:
    (x,), new = node.operands, Replacement(node)
    if (x.dtype, node.output.dtype) != (F32, C64):
        return None
    return _as_complex(new, x, new.add(Broadcast(x.shape), Value.of(np.zeros((), F32))))


def _parts(new: Replacement, z: Value) -> list[Value]:
    if z.constant is not None:
        return [Value.of(part.copy()) for part in (z.constant.real, z.constant.imag)]
    return [new.add(Unary(part), z, element=Element(F32)) for part in ("real", "imag")]


def _as_complex(new: Replacement, real: Value, imaginary: Value) -> list[Node]:
    pairs = new.add(Concat(real.rank), *(new.reshape(part, (*real.shape, 1)) for part in (real, imaginary)))
    return new.ending_in(Reshape(real.shape), pairs)
