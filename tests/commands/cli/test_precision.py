import json
import os

import numpy as np
import pytest

from tests.api.test_precision import VARIABLE, X, answer, dense, needs_half, precision_of
from tflite_shim import Interpreter


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "dense.tflite").write_bytes(dense())
    np.save(tmp_path / "x.npy", X)


@needs_half
def test_compile_takes_the_flag_for_one_command(shim):
    assert shim("compile", "dense.tflite", "-o", "dense.tfsm", "--precision", "half")[0] == 0
    assert VARIABLE not in os.environ
    assert precision_of(answer(Interpreter("dense.tfsm"))) == "half"
    status, _, errors = shim("run", "dense.tfsm", "--precision", "full")
    assert status == 2 and "compiled for half precision" in errors


@needs_half
def test_the_flag_overrides_the_environment(shim, monkeypatch):
    monkeypatch.setenv(VARIABLE, "half")
    for flags, expected in [((), "half"), (("--precision", "full"), "full")]:
        status, output, _ = shim("compare", "dense.tflite", "--input", "x.npy", "--no-speed", "--json", *flags)
        assert (status, json.loads(output)["reports"][0]["precision"]) == (0, expected)
    assert os.environ[VARIABLE] == "half"


@pytest.mark.parametrize("command", ["run", "compare", "bench", "inspect"])
def test_another_value_is_a_mistake(shim, command):
    status, _, errors = shim(command, "dense.tflite", "--precision", "fp16")
    assert status == 2 and "invalid choice: 'fp16'" in errors
