import json
import sys

import pytest
from rich.status import Status

from tflite_shim import Interpreter


@pytest.fixture
def shown(monkeypatch, tmp_path):
    """What the spinner says, in turn. The cache is empty."""
    texts = []
    monkeypatch.setenv("TFLITE_SHIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Status, "update", lambda _, text: texts.append(str(text)))
    return texts


@pytest.mark.parametrize("command", [["run", "--json"], ["compile", "-o", "model.tfsm"]], ids=lambda words: words[0])
def test_a_terminal_sees_the_stages_of_a_compile(shim, shown, monkeypatch, command):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, _ = shim(command[0], "model.tflite", *command[1:])
    stages = [text.partition(": ")[2] for text in shown]
    assert status == 0 and stages[-1] == ""
    assert {"reading operators", "optimising", "packing weights"} <= set(stages)
    assert "generating code, kernel 1" in stages
    assert "--json" not in command or json.loads(out)

    shown.clear()
    interpreter = Interpreter("model.tflite")
    (first,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(first["index"], [2, *first["shape"][1:]])
    interpreter.allocate_tensors()
    assert not shown


def test_a_pipe_sees_nothing(shim, shown):
    status, _, err = shim("run", "model.tflite", "--json")
    assert (status, err, shown) == (0, "", [])
