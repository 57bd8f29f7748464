import json
import zipfile
from pathlib import Path

import pytest

from tests.support import metadata as m
from tests.support.builder import ModelBuilder
from tests.support.bundles import task


@pytest.fixture
def bundle(shim):
    b = ModelBuilder()
    b.output(b.op("ABS", [b.input((1, 2))], b.tensor((1, 2))))
    scores = m.tensor("scores", m.FEATURES, [], [m.attached("labels.txt")])
    labelled = m.packed(b, m.metadata([], [scores]), {"labels.txt": "cat\ndog\n"})
    inner = task({"labelled.tflite": labelled}, zipfile.ZIP_DEFLATED)
    files = {"dense.tflite": Path("model.tflite").read_bytes(), "inner.task": inner, "stored.tflite": labelled}
    Path("all.task").write_bytes(task(files, padding=2))
    return "all.task"


def test_inspect_lists_a_bundle_and_describes_an_only_model(shim, bundle):
    status, output, _ = shim("inspect", bundle)
    assert status == 0 and "3 model(s)" in output and "inner.task/labelled.tflite" in output
    for path in "inner.task", "stored.tflite":
        report = json.loads(shim("inspect", f"{bundle}/{path}", "--json")[1])
        assert report["operators"] == {"ABS": 1} and "labels.txt" in str(report["metadata"])
        assert [each["path"] for each in report.get("contents", [])] == ["labelled.tflite"] * (path == "inner.task")
    assert "a bundle of 3 models" in shim("inspect", bundle, "--dump", "graph")[2]


def test_compare_checks_every_model_inside(shim, bundle):
    status, output, _ = shim("compare", bundle, "--no-speed")
    assert status == 0 and "3 of 3 models match" in output


def test_the_other_commands_take_a_path_into_a_bundle(shim, bundle):
    assert shim("run", f"{bundle}/dense.tflite") == shim("run", "model.tflite")
    assert "dog" in shim("run", f"{bundle}/inner.task")[1]
    report = json.loads(shim("bench", f"{bundle}/inner.task", "--seconds", "0.01", "--json")[1])
    assert report["tflite_startup"]["warm_ms"] > 0
    assert shim("compile", f"{bundle}/inner.task", "-o", "m.tfsm")[0] == 0
    assert "dog" in shim("run", "m.tfsm")[1]
    assert shim("export", f"{bundle}/dense.tflite", "-o", "library")[0] == 0


def test_a_bundle_is_not_overwritten_by_a_result(shim, bundle):
    before = Path(bundle).read_bytes()
    assert "is read by this command" in shim("bench", f"{bundle}/dense.tflite", "--trace", bundle)[2]
    assert Path(bundle).read_bytes() == before
