import pytest

from tests.support.faults import three_layers
from tflite_shim.commands.cli import main


@pytest.fixture
def shim(capsys, monkeypatch, tmp_path):
    """Runs the command in a folder that holds model.tflite, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    three_layers(tmp_path / "model.tflite")

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
