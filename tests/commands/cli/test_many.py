"""Many samples and many models on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import metadata as m
from tests.support.builder import ModelBuilder
from tests.support.classifiers import COLOURS, colour_folder, colour_model, dense_twin
from tests.support.faults import plant_fault
from tflite_shim.commands.comparison.survey import Survey


@pytest.fixture(autouse=True)
def _files(shim):
    colour_model("colours.tflite")
    colour_folder("photos")
    Path("labels.txt").write_text("\n".join(COLOURS), encoding="utf-8")
    for name in "red/damaged.png", "red/.hidden.png", "Thumbs.db", "notes.txt":
        Path("photos", name).write_bytes(b"\x89PNG\r\n")


def test_compare_gives_agreement_and_accuracy_and_names_a_damaged_file(shim):
    line = "compare", "colours.tflite", "--input", "photos", "--labels", "labels.txt", "--no-speed"
    status, out, err = shim(*line, "--json")
    found = json.loads(out)["reports"][0]["dataset"]
    assert (status, found["samples"], found["agreement"]) == (0, 7, 1) and "damaged.png" in err
    assert found["accuracy"] == found["reference_accuracy"] == 6 / 7
    assert found["unreadable"] == [str(Path("photos/red/damaged.png"))]
    assert "Accuracy: 85.7% here, and 85.7% for TFLite, on 7 samples" in shim(*line)[1]


def test_run_prints_a_row_or_a_line_for_each_file(shim):
    line = "run", "colours.tflite", "--input", "photos", "--labels", "labels.txt"
    status, out, _ = shim(*line, "--json", "--output", "all.npz")
    lines = {Path(each["input"]).name: each for each in map(json.loads, out.splitlines())}
    assert status == 0 and len(lines) == 8 and "damaged.png" in lines["damaged.png"]["error"]
    assert lines["misfiled.png"]["top"][0][0]["label"] == "blue" and "error" not in lines["misfiled.png"]
    saved = np.load("all.npz")
    (key,) = (key for key in saved if key.startswith("red/misfiled.png/"))
    assert len(saved) == 7 and saved[key].tolist() == lines["misfiled.png"]["outputs"][0]["values"] == [[-1, -1, 1]]
    assert f"{Path('photos/red/misfiled.png')} blue (1.0000)" in map(
        " ".join, map(str.split, shim(*line)[1].splitlines())
    )


def test_run_takes_the_items_of_a_batch_that_the_model_cannot_take(shim):
    b = ModelBuilder()
    b.output(b.op("CONCATENATION", [b.input((1, 2)), b.constant([[9.0]])], b.tensor((1, 3)), axis=1))
    Path("single.tflite").write_bytes(b.build())
    np.save("stack.npy", [[1.0, 2], [3, 4]])
    lines = map(json.loads, shim("run", "single.tflite", "--input", "stack.npy", "--json")[1].splitlines())
    assert [(each["input"], each["outputs"][0]["values"]) for each in lines] == [
        ("stack.npy[0]", [[1, 2, 9]]),
        ("stack.npy[1]", [[3, 4, 9]]),
    ]


def test_run_draws_into_a_folder_but_never_over_its_samples(shim):
    boxes = np.float32([[[0.1, 0.1, 0.9, 0.9]]]), np.float32([[1]]), np.float32([[0.75]]), np.float32([1])
    Path("boxes.tflite").write_bytes(m.answering(*boxes).build())
    line = "run", "boxes.tflite", "--input", "photos", "--image"
    assert shim(*line, "out/new")[0] == 0 and len(list(Path("out/new").glob("*/*"))) == 7
    assert Image.open("out/new/blue/blue é.png").size == (12, 9)
    before = Path("photos/red/misfiled.png").read_bytes()
    for target, message in [
        ("photos", "holds samples"),
        ("photos/red", "holds samples"),
        ("one.png", "needs a folder"),
    ]:
        status, out, err = shim(*line, target)
        assert (status, out) == (2, "") and message in err
    assert "is read by this command" in shim(*line[:-1], "--output", "photos/red/misfiled.png")[2]
    assert Path("photos/red/misfiled.png").read_bytes() == before


@pytest.mark.parametrize("command", ["run", "compare"])
@pytest.mark.parametrize(
    "options, message",
    [
        ("--input photos --mean 1,2", "the mean has 2 values"),
        ("--input empty", "holds no pictures"),
        ("--input photos/red/damaged.png photos/Thumbs.db", "be read"),
    ],
)
def test_a_mistake_that_hits_all_samples_stops_the_command(shim, command, options, message):
    Path("empty").mkdir()
    status, _, err = shim(command, "colours.tflite", *options.split())
    assert status == 2 and message in err.splitlines()[-1]


def test_a_folder_of_models_ends_with_a_table_that_names_a_failure(shim):
    Path("models/deeper").mkdir(parents=True)
    colour_model("models/deeper/good.TFLITE")
    Path("models/&cut.tflite").write_bytes(Path("colours.tflite").read_bytes()[:60])
    Path("models/._good.tflite").write_bytes(b"")
    status, out, _ = shim("compare", "models", "--no-speed", "--html", "page.html")
    assert status == 2 and [line.split()[1] for line in out.splitlines()[-3:-1]] == ["failed", "match"]
    assert out.endswith("1 of 2 models match; 1 could not be compared.\n")
    assert "&amp;cut.tflite" in Path("page.html").read_text(encoding="utf-8")


def test_the_page_shows_both_sides_of_the_samples_that_differ(shim, monkeypatch, tmp_path):
    colour_model("squashed.tflite", squash=True)
    plant_fault(monkeypatch, tmp_path / "cache")
    status, out, _ = shim("compare", "squashed.tflite", "--input", "photos", "--no-speed", "--html", "page.html")
    assert status == 1 and "MISMATCH: the answers differ" in out and "The samples that differ most" in out
    assert Path("page.html").read_text(encoding="utf-8").count("data:image/jpeg") == 2 * 2


def test_ctrl_c_leaves_a_report(shim, monkeypatch):
    count_in = Survey._count_in

    def interrupt_the_third(survey, outcome):
        if outcome.sample.number == 2:
            raise KeyboardInterrupt
        count_in(survey, outcome)

    monkeypatch.setattr(Survey, "_count_in", interrupt_the_third)
    status, out, _ = shim(
        "compare", "colours.tflite", "model.tflite", "--input", "photos", "--json", "--html", "p.html"
    )
    first, second = json.loads(out)["reports"]
    assert status == 130 and first["dataset"]["samples"] == 2 and first["interrupted"] and second["interrupted"]
    assert not first["passed"] and "INTERRUPTED" in Path("p.html").read_text(encoding="utf-8")


def test_twins_get_a_ranking_and_a_speed(shim):
    twins = dense_twin("q.tflite", quantized=True, spoil=(2, "weights")), dense_twin("f.tflite", quantized=False)
    _, out, _ = shim("compare", twins[0], "--against", twins[1], "--html", "page.html")
    assert "node 2, FULLY_CONNECTED, adds most error" in out and "x the other model's" in out
    assert "TFLite" not in out + Path("page.html").read_text(encoding="utf-8")
