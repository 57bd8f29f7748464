"""Lowers the Hadamard rotation."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.hadamard import Butterflies
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.hadamard import Hadamard
from iree_core.dtypes import F32


@lowering(Hadamard)
def lower_hadamard(site: Site, node: Node, op: Hadamard) -> bool:
    (x,), cached = node.operands, site.target.l1_bytes // 2 // F32.itemsize  # They stay there from pass to pass.
    share = site.costs.share(x.size, Work(op.size.bit_length(), bytes=2 * F32.itemsize), multiple=op.size)
    share = dims.minimum(share, max(cached // op.size, 1) * op.size)
    kernel = Butterflies(op.size, Pushed(x.size), Pushed(share))
    work = x.size * op.size.bit_length()
    site.dispatch(
        kernel,
        [dims.ceil_div(x.size, share)],
        reads={"source": x},
        writes={"result": node.output},
        multiply_adds=work,
        overwritable=[x],
    )
    return True
