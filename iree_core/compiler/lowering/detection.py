"""Lowers object detection."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.detection.anchored import Candidates, PickDetections, Rows
from iree_core.compiler.kernels.detection.suppression import WORK_BYTES_PER_BOX, Suppress
from iree_core.compiler.kernels.detection.tournament import OUT, tournament_bytes
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.detection import Detect, SuppressBoxes
from iree_core.dtypes import F32

_CANDIDATE_STEPS = 10


@lowering(Detect)
def lower_detect(site: Site, node: Node, op: Detect) -> bool:
    encodings, predictions, anchors = node.operands
    boxes = site.static(encodings.shape[1])
    if not boxes or op.score_threshold == OUT:
        return False
    scores = _rows(site, predictions, op.classes)
    pick = PickDetections(
        encodings=_rows(site, encodings),
        predictions=scores,
        anchors=_rows(site, anchors),
        boxes=boxes,
        detections=min(op.detections, boxes * op.classes),
        classes_per_detection=op.classes_per_detection,
        per_class=op.per_class,
        overlap_threshold=op.overlap_threshold,
        scales=op.scales,
        checks_boxes=not _make_valid_boxes(anchors),
    )
    share = site.costs.share(boxes, Work(scores.width, steps=pick.candidates // boxes * _CANDIDATE_STEPS))
    tournament = site.temporary(tournament_bytes(pick.candidates))
    site.dispatch(
        Candidates(scores, boxes, share, op.score_threshold, by_class=op.per_class is not None),
        [dims.ceil_div(boxes, share)],
        reads={"predictions": predictions},
        writes={"tournament": tournament},
        cost=Work(steps=pick.candidates * _CANDIDATE_STEPS),
    )
    for result in node.outputs[:3]:
        site.fill(result, 0)
    scratch = pick.scratch_bytes(site.target.lanes(F32))
    site.dispatch(
        pick,
        reads=named("encodings predictions anchors", node.operands),
        writes={"tournament": tournament, **named("corners classes scores count", node.outputs)},
        scratch=scratch,
        failure="a box has a negative size",
    )
    return True


def _make_valid_boxes(anchors: Value) -> bool:
    """A box of negative size is an error, which only an anchor of negative size can cause."""
    return anchors.constant is not None and bool((anchors.constant[:, 2:] >= anchors.type.zero_point).all())


def _rows(site: Site, x: Value, last: int | None = None) -> Rows:
    stride = site.static(x.shape[-1])
    return Rows(x.dtype, x.type.scale, x.type.zero_point, stride, 0 if last is None else stride - last)


@lowering(SuppressBoxes)
def lower_suppress_boxes(site: Site, node: Node, op: SuppressBoxes) -> bool:
    boxes = node.operands[1].size
    for result in node.outputs[:2]:
        site.fill(result, 0)
    work = site.temporary(boxes * WORK_BYTES_PER_BOX)
    failure = "Invalid sigma value for soft NMS: it is negative"
    site.dispatch(
        Suppress(boxes, op.count),
        reads=named("corners scores overlap_threshold score_threshold sigma", node.operands),
        writes=named("indices kept_scores count work", [*node.outputs, work]),
        failure=failure,
    )
    return True
