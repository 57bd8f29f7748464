import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.builder import ModelBuilder
from tests.support.faults import HOSTILE_NAME, plant_fault
from tflite_shim import Interpreter
from tflite_shim.commands.cli.options import parse_shapes
from tflite_shim.commands.cli.subcommands import COMMANDS

ROOT = Path(__file__).parents[3]
DIGITS = ROOT / "models" / "digits.tflite"
WORDS = "zero one two three four five six seven eight nine".replace(" ", "\n")


def as_json(result):
    status, out, err = result
    assert (status, err) == (0, "")
    return json.loads(out)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(shim, command):
    status, out, _ = shim(command, "--help")
    assert status == 0 and f"example:\n  tflite-shim {command} " in out


@pytest.mark.parametrize(
    "line, message",
    [
        ("run missing.tflite", "Could not open"),
        ("run page.html", "HTML"),
        ("run model.tflite --input missing.npy", "missing.npy: No such file"),
        ("run model.tflite --shape 1,7", "FULLY_CONNECTED"),
        ("run model.tflite --shape 1,a", "is no shape"),
        ("run model.tflite --shape 99999999999", "is no shape"),
        ("run model.tflite --threads 0", "at least 1"),
        ("run model.tflite --signature other", "not among ['predict']"),
        ("run model.tflite --labels page.html", "there are 1 labels, but the outputs have 6 classes"),
        ("run model.tflite --output nowhere/out.npz", "there is no folder"),
        ("compare model.tflite --atol -1", "not negative"),
        ("inspect .", "'.'"),
        ("exec missing.py", "there is no script"),
        ("exec -m missing_module", "there is no module"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(shim, tmp_path, line, message):
    (tmp_path / "page.html").write_text("<!DOCTYPE html><html></html>")
    status, out, err = shim(*line.split())
    assert (status, out) == (2, "") and err.count("\n") == 1 and message in err


@pytest.mark.parametrize(
    "text, shapes",
    [
        ("1x8", [(None, (1, 8))]),
        ("[1, 8]:3", [(None, (1, 8)), (None, (3,))]),
        ("x:0=2,6:y:1=", [("x:0", (2, 6)), ("y:1", ())]),
    ],
)
def test_shape_syntax(text, shapes):
    assert parse_shapes(text) == shapes


def test_run_prints_and_saves_the_interpreters_outputs(shim):
    x = np.arange(12, dtype=np.float32).reshape(2, 6) / 12
    np.save("x.npy", x)
    expected = Interpreter("model.tflite").get_signature_runner()(features=x)["scores"]
    (output,) = as_json(shim("run", "model.tflite", "--input", "features=x.npy", "--output", "y.npz", "--json"))[
        "outputs"
    ]
    np.testing.assert_array_equal(np.float32(output["values"]), expected)
    np.testing.assert_array_equal(np.load("y.npz")[HOSTILE_NAME], expected)
    assert shim("run", "model.tflite") == shim("run", "model.tflite") != shim("run", "model.tflite", "--seed", 1)


@pytest.mark.parametrize(
    "labels, options", [(WORDS, []), (WORDS.partition("\n")[2], ["--label-offset", 1]), ("3 three\n5 five\n7 x", [])]
)
def test_run_names_the_class_of_a_picture(shim, labels, options):
    three = np.load(ROOT / "models" / "digits_samples.npz")["images"][3, :, :, 0]
    Image.fromarray(np.uint8(three * 255).repeat(4, 0).repeat(4, 1)).save("three.png")
    Path("labels.txt").write_text(labels)
    status, out, _ = shim("run", DIGITS, "--input", "three.png", "--std", 255, "--labels", "labels.txt", *options)
    assert status == 0 and out.startswith("three ") and out.count("\n") == 5


def test_compare_keeps_names_as_text(shim):
    status, out, err = shim("compare", "model.tflite", "--html", "report.html")
    page = Path("report.html").read_text()
    assert (status, err) == (0, "") and "MATCH: the " in out and "Speed: " in out
    assert "<script>alert(1)</script>[bold]\\x1b[31m" in out and "\x1b" not in out + page
    assert "&lt;script&gt;" in page and "<script" not in page and "http" not in page.replace("http-equiv", "")
    assert "Error by layer" in page and "Time by operator" in page


def test_compare_exits_with_1_on_a_fault_and_goes_on_after_a_bad_file(shim, monkeypatch, tmp_path):
    plant_fault(monkeypatch, tmp_path / "cache")
    status, out, _ = shim("compare", "model.tflite", "--layers", "--no-speed")
    assert status == 1 and "MISMATCH" in out and "First divergence: node 2, TANH" in out
    status, out, err = shim("compare", "missing.tflite", DIGITS, "--no-speed", "--json")
    assert status == 2 and "missing.tflite" in err
    assert [report["verdict"] for report in json.loads(out)["reports"]] == ["failed", "match"]


def test_bench_profiles_and_traces(shim):
    report = as_json(shim("bench", "model.tflite", "--seconds", 0, "--profile", "--trace", "trace.json", "--json"))
    assert report["latency"]["ours"]["calls"] == report["latency"]["tflite"]["calls"] == 21
    assert report["startup"].keys() == report["tflite_startup"].keys() == {"first_ms", "warm_ms", "peak_mib"}
    names = [dispatch["operators"] for dispatch in report["dispatches"]]
    assert names == ["FULLY_CONNECTED 1, TANH 2", "FULLY_CONNECTED 4"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == names * 21 and {event["ph"] for event in events} == {"X"}


def test_inspect_compiles_nothing_and_tells_what_falls_back(shim, monkeypatch):
    monkeypatch.setattr("iree_core.compiler.backend.llvm.LlvmJob.run", None)
    b = ModelBuilder()
    x = b.op("ABS", [b.input((4,), "int8", (0.5, 0))], b.tensor((4,), "int8", (0.5, 0)))
    b.output(x, b.op("EQUAL", [b.input((4,), "string")] * 2, b.tensor((4,), "bool")))
    Path("rare.tflite").write_bytes(b.build())
    report = as_json(shim("inspect", "rare.tflite", "--json"))
    assert report["operators"] == {"ABS": 1, "EQUAL": 1} and report["numpy_operators"] == {"EQUAL": 1}
    assert report["inputs"][0]["scales"] == [0.5] and report["unsupported"] == []
    b.custom_op("Mystery", [x], b.tensor((4,)))
    Path("rare.tflite").write_bytes(b.build())
    assert "Unsupported: Mystery.\nIt cannot run: " in shim("inspect", "rare.tflite")[1]
    assert "Signature predict" in shim("inspect", "model.tflite")[1]
    assert "cannot run at these shapes" in shim("inspect", "model.tflite", "--shape", "1,7")[1]


@pytest.mark.parametrize(
    "stage, fragment", [("graph", "FullyConnected"), ("vm", "_tflite_main"), ("llvm", "define "), ("asm", ".text")]
)
def test_each_stage_can_be_dumped(shim, stage, fragment):
    status, out, _ = shim("inspect", "model.tflite", "--dump", stage)
    assert status == 0 and fragment in out


def test_the_cache_fills_and_clears(shim, monkeypatch, tmp_path):
    monkeypatch.setenv("TFLITE_SHIM_CACHE", str(tmp_path / "cache"))
    shim("run", "model.tflite")
    entries = as_json(shim("cache", "info", "--json"))["entries"]
    assert entries > 0 and as_json(shim("cache", "clear", "--json"))["removed"] == entries
    assert " 0 entries" in shim("cache", "info")[1]
