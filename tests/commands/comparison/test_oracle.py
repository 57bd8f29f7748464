"""Which TFLite `compare` and `bench` find, and what they say when none will do."""

import json
import re

import numpy as np
import pytest

import tflite_shim
from tests.support.faults import three_layers
from tflite_shim.commands.cli import main
from tflite_shim.commands.measurement.oracle import NoOracle, Oracle

PACKAGES = ("ai_edge_litert", "tflite_runtime", "tensorflow")


@pytest.fixture
def model(tmp_path):
    return three_layers(tmp_path / "model.tflite")


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """Leaves the oracle's process only the given packages, each with the source of its interpreter module."""

    def install(preamble="", **sources):
        hidden = dict.fromkeys(package for package in PACKAGES if package not in sources)
        (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update({hidden})\n{preamble}")
        for package, source in sources.items():
            (tmp_path / package).mkdir()
            (tmp_path / package / "__init__.py").write_text("__version__ = '9.9'")
            (tmp_path / package / "interpreter.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_a_crash_of_the_oracle_is_reported(model, installed):
    source = "import os, collections\nOpResolverType = collections.Counter()\nInterpreter = lambda *a, **k: os.abort()"
    installed(ai_edge_litert=source)
    report = tflite_shim.compare(model)
    assert report.verdict == "inconclusive" and not report.passed and len(report.notes) == 3
    assert all(re.search(r"TFLite crashed \((Abort|exit status 3|exception 0xc)", note) for note in report.notes)


def test_without_tflite_the_install_line_is_given(model, installed):
    installed()
    with pytest.raises(NoOracle, match="none is installed; install one with: pip install ai-edge-litert"):
        tflite_shim.compare(str(model))


@pytest.mark.parametrize(
    "source, cause",
    [
        ("raise ImportError('GLIBC_2.99 not found')", "ai-edge-litert is installed but cannot load.*GLIBC_2.99"),
        ("import absent_dependency", "cannot load.*absent_dependency"),
        ("raise OSError('bad ELF header')", "cannot load.*OSError: bad ELF header"),
        ("import faulthandler; faulthandler._sigsegv()", r"crashed \((Segmentation fault|exit status 3).*imported"),
    ],
)
def test_a_tflite_that_cannot_load_is_named_with_the_cause(installed, source, cause):
    installed(ai_edge_litert=source)
    with pytest.raises(NoOracle, match=f"{cause}.*pip install --force-reinstall ai-edge-litert"):
        Oracle()


@pytest.mark.skipif(np.__version__.startswith("1."), reason="needs NumPy 2")
def test_tflite_runtime_is_said_to_need_numpy_1(installed):
    installed(tflite_runtime="class Interpreter: pass")
    with pytest.raises(NoOracle, match=r"tflite-runtime is installed but cannot load: it needs NumPy 1.*pip install"):
        Oracle()


@pytest.mark.parametrize(
    "preamble, source",
    [
        ("", "from tflite_shim.interpreter import *"),
        ("", "import tflite_shim\nclass Interpreter(tflite_shim.Interpreter): pass"),
        ("import tflite_shim; tflite_shim.install()", "class Interpreter: pass"),
    ],
    ids=["re-export", "subclass", "alias"],
)
def test_we_are_never_our_own_oracle(installed, preamble, source):
    installed(preamble, ai_edge_litert=source)
    with pytest.raises(NoOracle, match=r"ai-edge-litert is a stand-in or an alias.*another virtual environment"):
        Oracle()


def test_bench_goes_on_alone_and_says_why(model, installed, capsys):
    installed(ai_edge_litert="from tflite_shim.interpreter import *")
    assert main(["bench", str(model), "--seconds", "0", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["oracle"] is report["tflite_startup"] is None and "is a stand-in" in report["note"]
