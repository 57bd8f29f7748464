"""The `compile` and `export` commands, and the other commands on a module file."""

import json
import shlex

import pytest

from tests.support import export_models
from tests.support.export_models import DIGITS
from tflite_shim import Interpreter
from tflite_shim.commands.cli import main


def command(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stopped:
        return stopped.code


def test_compile_writes_a_module_with_the_axes_asked_for(tmp_path, capsys):
    model, module = tmp_path / "model.tflite", tmp_path / "model.tfsm"
    model.write_bytes(export_models.int8_cnn())
    axes = "--dynamic", f"{export_models.AWKWARD_NAME}:0", "--dynamic", "0:1"
    assert command("compile", model, "-o", module, "--json", *axes) == 0
    assert json.loads(capsys.readouterr().out)["bytes"] == module.stat().st_size
    assert Interpreter(module).get_input_details()[0]["shape_signature"].tolist() == [-1, -1, 8, 3]


def test_other_commands_take_a_module(tmp_path, capsys):
    module = tmp_path / "digits.tfsm"
    assert command("compile", DIGITS, "-o", module) == 0
    for name in ("run", "inspect"):
        capsys.readouterr()
        assert command(name, module, "--shape", "2,8,8,1") == 0
        assert "probabilities" in capsys.readouterr().out


def test_export_says_how_to_build(tmp_path, capsys):
    assert command("export", DIGITS, "-o", tmp_path / "new/library", "--target", "aarch64") == 0
    folder = shlex.quote(str(tmp_path / "new/library"))
    assert f"Linux on aarch64. To build it there: make -C {folder}" in capsys.readouterr().out
    assert "ARCHITECTURE = aarch64" in (tmp_path / "new/library/models/models.mk").read_text()


@pytest.mark.parametrize("name", ["compile", "export"])
@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["absent.tflite"], "Could not open"),
        ([DIGITS, "--target", "mips"], "unknown target"),
        ([DIGITS, "--dynamic", "image"], "expected an input and an axis"),
        ([DIGITS, "--dynamic", "picture:0"], "no input 'picture'"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, capsys, name, arguments, cause):
    assert command(name, *arguments, "-o", tmp_path / "out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()
