"""Object detection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.detection import Detect, SuppressBoxes
from iree_core.dtypes import F32
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions
from tflite_shim.importer.layout import integer
from tflite_shim.importer.registry import converter

_DEFAULT_DETECTIONS_PER_CLASS = 100


@converter("TFLite_Detection_PostProcess", types="float32 uint8", custom=True)
def detection_post_process(c: Conversion) -> Sequence[Value]:
    options = CustomOptions(c)
    detections = options.integer("max_detections")
    per_class = min(options.integer("detections_per_class", _DEFAULT_DETECTIONS_PER_CLASS), detections)
    op = Detect(
        classes=options.integer("num_classes"),
        detections=detections,
        classes_per_detection=options.integer("max_classes_per_detection"),
        per_class=per_class if options.flag("use_regular_nms") else None,
        score_threshold=options.real("nms_score_threshold"),
        overlap_threshold=options.real("nms_iou_threshold"),
        scales=tuple(options.real(f"{axis}_scale") for axis in "yxhw"),
    )
    return c.finish(op, *c.inputs(3, outputs=4))


@converter("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types="float32")
def non_max_suppression(c: Conversion) -> Sequence[Value]:
    is_soft = len(c.operator.inputs) == 6
    boxes, scores, count, *scalars = c.inputs(6, outputs=3) if is_soft else c.inputs(5, outputs=2)
    if not is_soft:
        scalars.append(Value.of(np.zeros((), F32)))
    op = SuppressBoxes(integer(c, count, "largest output size"))
    indices, kept_scores, kept = c.builder.add_many(op, boxes, scores, *scalars)
    return (indices, kept_scores, kept) if is_soft else (indices, kept)
