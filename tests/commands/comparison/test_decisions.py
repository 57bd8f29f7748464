import numpy as np
import pytest

from tflite_shim.commands.comparison import wording
from tflite_shim.commands.comparison.decisions import agreement
from tflite_shim.commands.comparison.judging import Judge, Values
from tflite_shim.commands.comparison.report import Report
from tflite_shim.commands.measurement.driver import Stint
from tflite_shim.commands.measurement.timing import judge_stints
from tflite_shim.commands.results.records import Box, Detection, Detections, Segmentation


def boxes(*found):
    listed = [Detection(index, "", 0.9, Box(left, 0, left + 30, 10)) for index, left in found]
    return [Detections(("y",), 0, 200, 100, 0.5, listed, None, {})]


@pytest.mark.parametrize(
    "ours, theirs, share",
    [
        ([], [], 1),
        ([(0, 0)], [], 0),
        ([(0, 0), (1, 100)], [(1, 104), (0, 3)], 1),
        ([(0, 0)], [(1, 0)], 0),
        ([(0, 0)], [(0, 11)], 0),
        ([(0, 0), (0, 2)], [(0, 1)], 2 / 3),
    ],
)
def test_a_box_needs_a_partner_of_its_own_that_has_its_class_and_overlaps_it(ours, theirs, share):
    assert agreement(boxes(*ours), boxes(*theirs)) == agreement(boxes(*theirs), boxes(*ours)) == share


def test_masks_agree_by_their_pixels_at_any_size():
    small, large = np.array([[0, 1], [1, 1]]), np.array([[0, 1], [1, 0]]).repeat(2, 0).repeat(2, 1)
    first, second = ([Segmentation(("y",), 0, *each.shape, [], each)] for each in (small, large))
    assert agreement(first, second) == agreement(second, first) == 0.75


@pytest.mark.parametrize(
    "ours, words",
    [
        (1.0, "MATCH: the same answers as LiteRT."),
        (1.00001, "by up to 1e-05 on a range of 1, which rounding explains."),
        (1.25, "by up to 0.25 on a range of 1, within the 0.25 by which TFLite's own kernel sets differ."),
        (1.5, "by up to 0.5 on a range of 1, and TFLite's own kernel sets differ by 0.25."),
        (3, "MISMATCH: the answers differ from those of LiteRT, by up to 2 on a range of 1."),
    ],
)
def test_only_what_equals_the_default_kernels_is_called_the_same(ours, words):
    values = Values(np.float32([0, ours]), {"default": np.float32([0, 1]), "builtin": np.float32([0, 1.25])})
    output = Judge({"dtype": np.float32, "quantization": (0, 0)}, 0, [values], None).report("y", None, (), [values], 1)
    text = wording.verdict_text(Report("m", "LiteRT", "match" if output.passed else "mismatch", (output,)))
    assert text.endswith(words)


def test_a_share_is_only_100_percent_if_it_is_all():
    assert [wording.share_text(each) for each in (1, 0.99999, 0.9, 0)] == ["100%", "99.999%", "90%", "0%"]


@pytest.mark.parametrize("threads", [1, 2])
def test_time_that_other_work_takes_is_left_out_or_owned_up_to(threads):
    ours, idle, starved = (
        [Stint([wall] * 5, 5 * own)] * 7 for wall, own in [(0.01, 0.01), (0.035, 0.035), (0.28, 0.035)]
    )
    calm, busy = judge_stints(ours, idle, threads), judge_stints(ours, starved, threads)
    assert calm.speedup == pytest.approx(3.5) and not calm.busy and calm.reliable and busy.busy
    assert busy.speedup == pytest.approx(3.5) if threads == 1 else not busy.reliable
    assert "busy" in wording.busy_text(busy) and wording.busy_text(calm) is None
