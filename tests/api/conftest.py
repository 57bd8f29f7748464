import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tflite_shim import Interpreter
from tflite_shim.runtime.loading import compilation

RUNTIMES = os.environ.get("API_RUNTIMES", "tflite_shim,ai_edge_litert").split(",")
ROOT = Path(__file__).parents[2]


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture
def api(runtime):
    """The `interpreter` module of each runtime that API_RUNTIMES names."""
    return importlib.import_module(f"{runtime}.interpreter")


@pytest.fixture
def load():
    """Makes an allocated interpreter."""

    def allocated(content, interpreter_type=Interpreter, **options):
        interpreter = interpreter_type(model_content=content, **options)
        interpreter.allocate_tensors()
        return interpreter

    return allocated


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """A cache that does not exist yet."""
    monkeypatch.setenv("TFLITE_SHIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiled(cache_folder, monkeypatch):
    """The entry points that have been compiled in this test, which starts with an empty cache."""
    entries, compile_variant = [], compilation.compile_variant

    def recording(entry, arithmetic, weights):
        entries.extend([entry] if entry.graph.outputs else [])  # Without them it only refuses shapes.
        return compile_variant(entry, arithmetic, weights)

    monkeypatch.setattr(compilation, "compile_variant", recording)
    return entries


@pytest.fixture
def python(tmp_path):
    """Runs source in a new process, in a folder of its own, and gives all that it printed."""

    def run(source, *arguments, status=0):
        command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
        # LiteRT warns on import under its oldest Python.
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore:ai-edge-litert support"}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, timeout=120)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).strip()

    return run
