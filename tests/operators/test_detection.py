import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Feed, Out, single_op
from tests.support.differential import LiteRT, assert_outputs, check
from tests.support.modules import Compiled

DETECTION = {
    "max_detections": 20,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.25,
    "nms_iou_threshold": 0.3,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(boxes, classes, dtype="float32", *, background=1, depth=4, anchors=Const, lowest_size=40, **options):
    """Scores take few values, so ties are everywhere."""
    rng = np.random.default_rng([boxes, classes])

    def operand(kind, stored, scale, zero_point):
        if dtype == "uint8":
            return kind(stored.astype(np.uint8), (scale, zero_point))
        return kind(((stored - zero_point) * scale).astype(np.float32))

    inputs = [
        operand(Feed, rng.integers(0, 256, (1, boxes, depth)), 0.02, 120),
        operand(Feed, rng.binomial(12, 0.3, (1, boxes, classes + background)) * 16 + 3, 1 / 256, 3),
        operand(anchors, rng.integers(lowest_size, 200, (boxes, 4)), 0.005, 10),
    ]
    outputs = [Out("float32", shape=())] * 4
    return single_op(
        "TFLite_Detection_PostProcess", inputs, outputs, **{**DETECTION, "num_classes": classes, **options}
    )


def check_detections(data, feeds, *, classes_per_detection=1, classes=1):
    """LiteRT leaves unused slots as they were; ours are zero."""
    *expected, count = LiteRT(data).run(feeds)
    for result in expected:
        result[:, int(count[0]) * classes_per_detection :] = 0
        result[:, np.arange(result.shape[1]) % classes_per_detection >= classes] = 0
    for reference in (True, False):
        ours = Compiled(data, reference=reference)
        assert_outputs(ours.run(feeds), [*expected, count], rtol=0, atol=0)
    assert not ours.numpy_operators


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(("boxes", "classes", "background"), [(1, 1, 0), (16, 3, 1), (257, 8, 0), (600, 90, 1)])
def test_detection_keeps_the_order_of_ties(boxes, classes, background, dtype, regular):
    check_detections(*detector(boxes, classes, dtype, background=background, use_regular_nms=regular))


@pytest.mark.parametrize(
    "options",
    [
        {"use_regular_nms": True, "detections_per_class": 2},
        {"use_regular_nms": True, "max_classes_per_detection": 2},
        {"nms_score_threshold": 2.0},
        {"nms_iou_threshold": 1.0, "max_detections": 100},
        {"max_detections": 0},
        {"depth": 10},
    ],
)
def test_detection_options(options):
    check_detections(*detector(70, 4, **options))


@pytest.mark.parametrize("count", [2, 3, 6, 11, 13])
def test_several_classes_per_detection(count):
    check_detections(*detector(50, 11, max_classes_per_detection=count), classes_per_detection=count, classes=11)


def test_anchors_may_be_data():
    check_detections(*detector(50, 2, anchors=Feed))


@pytest.mark.parametrize("reference", [False, True])
def test_boxes_of_negative_size_are_an_error(reference):
    data, feeds = detector(50, 2, lowest_size=0)
    with pytest.raises(VmError, match="has a negative size"):
        Compiled(data, reference=reference).run(feeds)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_classes": 7}, "do not match 7 classes"), ({"nms_iou_threshold": 0.0}, "IoU"), ({"depth": 3}, "at least 4")],
)
def test_bad_detectors_are_refused(options, message):
    with pytest.raises(CompileError, match=message):
        Compiled(detector(5, 2, **options)[0])


def boxes_and_scores(count):
    """Some boxes are flipped and some have no area."""
    rng = np.random.default_rng(count)
    return [rng.integers(0, 30, (count, 4)).astype(np.float32), (rng.integers(0, 9, count) / 8).astype(np.float32)]


def suppression(count, *scalars):
    version, outputs = (5, ["int32", "float32", "int32"]) if len(scalars) == 3 else (4, ["int32", "int32"])
    inputs = [*boxes_and_scores(40), count, *map(np.float32, scalars)]
    return single_op(f"NON_MAX_SUPPRESSION_V{version}", inputs, outputs)


@pytest.mark.parametrize("scalars", [(0.3, 0.2), (0.0, -1), (1.5, 0.5), (0.3, 0.2, 0), (0.8, 0.1, 0.5), (1, 0, 0.05)])
def test_suppression_keeps_the_order_of_ties(scalars):
    data, feeds = suppression(Const(25), *scalars)
    check(data, feeds, *([*boxes_and_scores(count), *feeds[2:]] for count in (0, 1, 2, 7, 24, 300)))


def test_the_number_of_boxes_to_keep_may_be_data():
    data, feeds = suppression(np.int32(3), 0.4, 0.1)
    check(data, feeds, *([*feeds[:2], np.int32(count), *feeds[3:]] for count in (0, 50)), compiled=False)


@pytest.mark.parametrize("reference", [False, True])
def test_sigma_must_not_be_negative(reference):
    data, feeds = suppression(Const(3), 0.5, 0.5, -1)
    with pytest.raises(VmError, match="Invalid sigma"):
        Compiled(data, reference=reference).run(feeds)
