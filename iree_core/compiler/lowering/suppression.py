"""Lowers non-maximum suppression by class."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.detection.heap import ENTRY_BYTES
from iree_core.compiler.kernels.detection.per_class import SuppressClass
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.suppression import SuppressPerClass

_CANDIDATE_STEPS = 10


@lowering(SuppressPerClass)
def lower_suppress_per_class(site: Site, node: Node, op: SuppressPerClass) -> bool:
    corners, scores = node.operands[:2]
    images, boxes, classes = scores.shape
    site.fill(node.output, -1)
    site.dispatch(
        SuppressClass(boxes, corners.shape[2], classes, op.count),
        (classes, images),
        reads=named("corners scores overlap_threshold score_threshold", node.operands),
        writes={"result": node.output},
        scratch=boxes * ENTRY_BYTES,
        cost=Work(steps=scores.size * _CANDIDATE_STEPS),
    )
    return True
