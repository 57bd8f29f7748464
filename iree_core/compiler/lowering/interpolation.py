"""Lowers the reading of images between their pixels."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.resize.interpolation import Bilinear
from iree_core.compiler.lowering.copy_plans import workgroups_for
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.interpolation import Interpolate

_FEW_LANES = 4
_PLACE_STEPS, _ELEMENT_STEPS = 20, 2


@lowering(Interpolate)
def lower_interpolate(site: Site, node: Node, op: Interpolate) -> bool:
    (batch, height, width, channels), places = node.operands[0].shape, node.output.shape[0]
    is_narrow = isinstance(channels, int) and channels <= _FEW_LANES
    lanes = _FEW_LANES if is_narrow else site.target.lanes("float32")
    site.dispatch(
        Bilinear((batch, height, width, channels), places, op.fades, lanes),
        [workgroups_for(site, node.output)],
        reads=named("images numbers ys xs fill", node.operands),
        writes={"result": node.output},
        cost=Work(steps=places * _PLACE_STEPS + node.output.size * _ELEMENT_STEPS),
        failure="the number of an image is out of range",
    )
    return True
