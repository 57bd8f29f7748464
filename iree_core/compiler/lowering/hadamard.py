"""Lowers the Hadamard rotation."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.hadamard import Butterflies
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.hadamard import Hadamard

_ELEMENTS_PER_WORKGROUP = 4096  # They stay in the nearest cache from pass to pass.


@lowering(Hadamard)
def lower_hadamard(site: Site, node: Node, op: Hadamard) -> bool:
    (x,), share = node.operands, max(op.size, _ELEMENTS_PER_WORKGROUP)
    kernel = Butterflies(op.size, Pushed(x.size), share)
    work = x.size * op.size.bit_length()
    site.dispatch(
        kernel,
        [dims.ceil_div(x.size, share)],
        reads={"source": x},
        writes={"result": node.output},
        work=work,
        overwritable=[x],
    )
    return True
