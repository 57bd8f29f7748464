"""Makes unmodified programs find this package under TFLite's names."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from tflite_shim import interpreter

# The releases whose API we follow.
_VERSIONS = {"tflite_runtime": "2.14.0", "ai_edge_litert": "2.4.1", "tensorflow": "2.21.0"}


def install(*, as_tensorflow: bool = False) -> None:
    """Makes `tflite_runtime.interpreter` and `ai_edge_litert.interpreter` resolve to us, in this process.

    `as_tensorflow` also provides `tf.lite`. It is optional because a stand-in `tensorflow` misleads packages that take
    its presence to mean all of TensorFlow.
    """
    _provide("tflite_runtime.interpreter", interpreter)
    _provide("ai_edge_litert.interpreter", interpreter)
    if as_tensorflow:
        _provide("tensorflow.lite.python.interpreter", interpreter)
        vars(_package("tensorflow.lite")).update(Interpreter=interpreter.Interpreter)
        vars(_package("tensorflow.lite.experimental")).update(
            load_delegate=interpreter.load_delegate, OpResolverType=interpreter.OpResolverType
        )


def run_program(target: str, arguments: Sequence[str], *, is_module: bool = False, as_tensorflow: bool = False) -> None:
    """Does what `python target ...` or `python -m target ...` does, after `install`."""
    import runpy

    install(as_tensorflow=as_tensorflow)
    sys.argv = [target, *arguments]
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))
    if is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(target, run_name="__main__")


def _provide(name: str, module: ModuleType) -> ModuleType:
    parent, _, attribute = name.rpartition(".")
    if parent:
        setattr(_package(parent), attribute, module)
    sys.modules[name] = module
    return module


def _package(name: str) -> ModuleType:
    """The real package where it is installed, so that the rest of it keeps working, or else an empty one."""
    parent, _, attribute = name.rpartition(".")
    found = getattr(_package(parent), attribute, None) if parent else None
    if isinstance(found, ModuleType):
        return found
    try:
        return importlib.import_module(name)
    except ImportError:
        package = ModuleType(name)
        vars(package).update(__path__=[], __spec__=ModuleSpec(name, None, is_package=True))
        if name in _VERSIONS:
            vars(package).update(__version__=_VERSIONS[name])
        return _provide(name, package)
