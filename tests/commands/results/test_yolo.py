import json

import numpy as np
import pytest
from PIL import Image

from tests.support import metadata as m
from tests.support.builder import ModelBuilder
from tflite_shim import Predictor

NAMES = {0: "cup", 1: "fork", 2: "plate"}
# In a picture of 128 by 64, which fills the rows from 8 to 24 of the input's 32.
FORK, CUP = ("fork", [32, 16, 96, 48]), ("cup", [32, 16, 96, 48])
CENTRED, CORNERS = [0.5, 0.5, 0.5, 0.25], [0.25, 0.375, 0.75, 0.625]


@pytest.fixture
def predictor(tmp_path):
    def load(b, files=None, **stated):
        files = {"metadata.json": json.dumps({"task": "detect", "names": NAMES, **stated})} if files is None else files
        (tmp_path / "m.tflite").write_bytes(m.packed(b, None, files))
        return Predictor(tmp_path / "m.tflite", note=load.notes.append)

    load.notes = []
    return load


def objects(predict):
    (result,) = predict(Image.new("RGB", (128, 64))).results
    return [(each.label, list(vars(each.box).values())) for each in result.detections]


def candidates(classes=3, extras=0):
    """A fork, its double, a cup in the same place, and one that is too faint."""
    rows = np.zeros((21, 4 + classes + extras), np.float32)
    rows[:4, :4], rows[1, 0], rows[:, 4 + classes :] = CENTRED, 0.52, 0.99
    rows[0, 5], rows[1, 5], rows[2, 4], rows[3, 4] = 0.9, 0.8, 0.3, 0.2
    return rows[None]


@pytest.mark.parametrize("picture", [(1, 32, 32, 3), (1, 3, 32, 32)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", ["columns", "rows", "pixels", "quantised"])
def test_candidates_are_suppressed_by_class_and_placed_in_the_picture(predictor, picture, classes, form):
    table = candidates(classes)
    table[..., :4] *= 32 if form == "pixels" else 1
    table = table if form == "rows" else table.transpose(0, 2, 1)
    answer = m.Quantized(np.int8(table * 128 - 128), (1 / 128, -128)) if form == "quantised" else table
    assert objects(predictor(m.answering(answer, picture=picture), names=[*NAMES.values()][:classes])) == [FORK, CUP]


@pytest.mark.parametrize("unit", [1, 32])
@pytest.mark.parametrize("stated", [{}, {"end2end": True}, {"args": {"nms": True}}, {"names": ["cup", "fork"]}])
@pytest.mark.parametrize("count", [21, 300])
def test_finished_rows_are_not_suppressed_again(predictor, unit, stated, count):
    rows = np.zeros((1, count, 6), np.float32)
    rows[0, :3] = [[*np.multiply(CORNERS, unit), score, 1] for score in (0.9, 0.3, 0.1)]
    assert objects(predictor(m.answering(rows, picture=(1, 32, 32, 3)), **stated)) == [FORK, FORK]


@pytest.mark.parametrize("stated, extras", [({"task": "segment"}, 32), ({"task": "pose", "kpt_shape": [2, 3]}, 6)])
def test_masks_and_keypoints_are_not_taken_for_scores(predictor, stated, extras):
    b = m.answering(
        np.zeros((1, 8, 8, 32), np.float32), candidates(3, extras).transpose(0, 2, 1), picture=(1, 32, 32, 3)
    )
    assert objects(predictor(b, **stated)) == [FORK, CUP]


def test_a_turned_box_gives_the_upright_one_around_it(predictor):
    table = candidates(3, 1)
    table[..., 2:4], table[..., -1] = table[..., 3:1:-1].copy(), np.pi / 2
    assert objects(predictor(m.answering(table.transpose(0, 2, 1), picture=(1, 32, 32, 3)), task="obb")) == [FORK, CUP]


def test_a_model_without_a_description_is_known_by_its_grids(predictor):
    rows = np.zeros((1, 3 * 84, 8), np.float32)
    rows[0, :2] = [*CENTRED, 0.9, 0, 0.9, 0], [*CENTRED, 0.2, 0.9, 0, 0]
    assert objects(predictor(m.answering(rows, picture=(1, 64, 64, 3)), {})) == [("class 1", FORK[1])]
    assert "YOLO" in predictor.notes[0]


def test_an_older_description_is_parsed_but_never_run(predictor, tmp_path):
    def model():
        return m.answering(candidates().transpose(0, 2, 1), picture=(1, 32, 32, 3))

    assert objects(predictor(model(), {"temp_meta.txt": str({"task": "detect", "names": NAMES})})) == [FORK, CUP]
    for text in f"open({str(tmp_path / 'ran')!r}, 'w')", "[" * 5000, "{'task': 'detect', 'names': {10**9: 1}}":
        predictor.notes.clear()
        predictor(model(), {"temp_meta.txt": text})
        assert "ignoring the description" in predictor.notes[0] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_detector_gets_a_letterbox_and_a_classifier_the_middle(predictor, task):
    b = ModelBuilder()
    b.output(b.input((1, 8, 8, 3), name="x"))
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, 8:56] = 255, 0, 51
    fed = predictor(b, task=task)(pixels).outputs["x"][0]
    np.testing.assert_allclose(fed[2:6, 1:7], np.broadcast_to([1, 0, 0.2], (4, 6, 3)), atol=1e-6)
    np.testing.assert_allclose(
        fed[[0, 1, 6, 7], 3], [[114 / 255] * 3 if task == "detect" else [1, 0, 0.2]] * 4, atol=1e-6
    )
