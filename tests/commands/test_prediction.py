import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.classifiers import COLOURS, colour_folder, colour_model
from tests.support.systems import WINE
from tflite_shim import Predictor

EXAMPLE = Path(__file__).parents[2] / "examples/dask_batch_inference.py"


@pytest.fixture
def predict(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Predictor(colour_model("m.tflite"), labels=COLOURS, std=255)


def test_a_path_a_picture_and_its_array_give_the_same(predict):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8))
    image.save("x.png")
    values = np.asarray(image.resize((8, 8))) / 255
    first, *others = (predict(each).top for each in ("x.png", Path("x.png"), image, np.asarray(image), values))
    assert all(each == first for each in others)
    assert first[0][0].score == pytest.approx(values.mean((0, 1)).max())


def test_each_keeps_the_order_and_goes_on_after_a_damaged_file(predict):
    colours = np.random.default_rng(0).choice(COLOURS, 300).tolist()
    found = predict.each([Image.new("RGB", (3, 3), colour) for colour in colours])
    assert [each.top[0][0].label for each in found] == colours
    Path("bad.png").write_bytes(b"")
    photos = colour_folder("photos")
    assert [bool(each.error) for each in predict.each(["bad.png", photos, "gone.png"])] == [True, *[False] * 7, True]
    with pytest.raises(ValueError, match="7 samples, and a call takes one"):
        predict(photos)
    with pytest.raises(ValueError, match=r"bad\.png"):
        predict("bad.png")


def test_threads_share_one_and_a_pickle_needs_no_file(predict):
    copy = pickle.dumps(predict)
    Path("m.tflite").unlink()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(pickle.loads(copy), [Image.new("RGB", (3, 3), colour) for colour in COLOURS * 50])
    assert tuple(each.top[0][0].label for each in found) == COLOURS * 50


def test_a_guess_is_a_warning_once(predict):
    guessing = Predictor("m.tflite")
    with pytest.warns(UserWarning, match="is a guess") as warned:
        assert len(list(guessing.each(colour_folder("photos")))) == 7
    assert len(warned) == 1


@pytest.mark.skipif(WINE, reason="Dask waits for ever for the coarse clock of Windows, which Wine lacks")
def test_the_dask_example_gives_a_line_for_each_file(predict):
    pytest.importorskip("distributed")
    Path("labels.txt").write_text("\n".join(COLOURS), encoding="utf-8")
    Path(colour_folder("photos"), "damaged.png").write_bytes(b"")
    options = ["--labels", "labels.txt", "--batch", "3"]
    subprocess.run([sys.executable, EXAMPLE, "m.tflite", "photos", "found.jsonl", *options], check=True)
    lines = [json.loads(line) for line in Path("found.jsonl").read_text(encoding="utf-8").splitlines()]
    best = [line.get("error") is None and line["top"][0][0]["label"] for line in lines]
    assert best == ["blue", "blue", False, "lime", "lime", "blue", "red", "red"]
