"""Finds a real TFLite among the installed packages."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from types import ModuleType

import numpy as np

REINSTALL = "install one that works here with: pip install --force-reinstall ai-edge-litert"
_INSTALL = "install one with: pip install ai-edge-litert"
# Installing LiteRT over its stand-in would move the environment's programs back to it, unnoticed.
_INSTALL_APART = "compare in another virtual environment, which holds tflite-shim and the real ai-edge-litert"

_CANDIDATES = {
    "ai-edge-litert": "ai_edge_litert.interpreter",
    "tflite-runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}


def find_tflite() -> tuple[str, ModuleType]:
    """The name and version of the first that works, and its module. LookupError says what is wrong with each."""
    problems, advice = [], _INSTALL
    for package, name in _CANDIDATES.items():
        top = name.partition(".")[0]
        if importlib.util.find_spec(top) is None:
            continue
        try:
            module = importlib.import_module(name)
            is_ours = _is_ours(module.Interpreter)
        except Exception as error:  # A broken install fails in any way.
            problems.append(f"{package} is installed but cannot load ({type(error).__name__}: {error})")
            advice = REINSTALL if package == "ai-edge-litert" else advice
            continue
        if is_ours:
            problems.append(f"{package} is a stand-in or an alias for tflite-shim here")
            advice = _INSTALL_APART if package == "ai-edge-litert" else advice
        elif package == "tflite-runtime" and not np.__version__.startswith("1."):  # It imports, and fails later.
            problems.append(f"{package} is installed but cannot load: it needs NumPy 1, and this is {np.__version__}")
        else:
            return f"{package} {getattr(sys.modules[top], '__version__', '')}".strip(), module
    raise LookupError("; ".join([*(problems or ["none is installed"]), advice]))


def _is_ours(interpreter_type: object) -> bool:
    """By the class and its bases, since a module may also re-export or extend ours."""
    return any(base.__module__.partition(".")[0] == "tflite_shim" for base in getattr(interpreter_type, "__mro__", ()))
