"""The oracle's process: serves calls of a `Driver` over the socket whose descriptor is its argument."""

from __future__ import annotations

import importlib
import sys
from multiprocessing.connection import Connection
from types import ModuleType

import numpy as np

from tflite_shim.measurement.driver import Driver

_CANDIDATES = {
    "ai-edge-litert": "ai_edge_litert.interpreter",
    "tflite-runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}


def find_tflite() -> tuple[str, ModuleType] | None:
    for package, name in _CANDIDATES.items():
        if package == "tflite-runtime" and not np.__version__.startswith("1."):
            continue  # It imports under NumPy 2, but cannot make an interpreter.
        try:
            module = importlib.import_module(name)
        except ImportError:
            continue
        if module.__name__ == name:  # Otherwise it is this package under another name.
            return f"{package} {getattr(sys.modules[name.partition('.')[0]], '__version__', '')}".strip(), module
    return None


def serve(connection: Connection) -> None:
    connection.recv()
    found = find_tflite()
    connection.send(found and (found[0], found[1].__name__))
    if found is None:
        return
    driver = Driver(found[1])
    while True:
        method, args, kwargs = connection.recv()
        try:
            connection.send((None, method(driver, *args, **kwargs)))
        except Exception as error:
            connection.send((" ".join(str(error).split()) or type(error).__name__, None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
