"""A faster drop-in replacement for the TensorFlow Lite interpreter."""

import sys
from typing import TYPE_CHECKING

from iree_core.system import forks
from tflite_shim.api import lacking
from tflite_shim.api.python_operators import register_operator, unregister_operator
from tflite_shim.interpreter import (
    Delegate,
    Interpreter,
    InterpreterWithCustomOps,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)

if TYPE_CHECKING:
    from tflite_shim.api.aliases import install
    from tflite_shim.commands.comparison.compare import compare
    from tflite_shim.commands.comparison.report import DatasetReport, LayerReport, OutputReport, Report, SampleReport
    from tflite_shim.commands.prediction import Prediction, Predictor

__all__ = [
    "DatasetReport",
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "LayerReport",
    "OpResolverType",
    "OutputReport",
    "Prediction",
    "Predictor",
    "Report",
    "SampleReport",
    "SignatureRunner",
    "compare",
    "install",
    "load_delegate",
    "register_operator",
    "unregister_operator",
]

_IMPORTED_ON_USE = {
    "DatasetReport": "commands.comparison.report",
    "LayerReport": "commands.comparison.report",
    "OutputReport": "commands.comparison.report",
    "Prediction": "commands.prediction",
    "Predictor": "commands.prediction",
    "Report": "commands.comparison.report",
    "SampleReport": "commands.comparison.report",
    "compare": "commands.comparison.compare",
    "install": "api.aliases",
}

sys.meta_path.append(lacking.LackingModules())

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Keeps what few programs need out of every start."""
        import importlib

        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}. {lacking.advice(name)}")
        with forks.importing:
            return getattr(importlib.import_module(f"tflite_shim.{_IMPORTED_ON_USE[name]}"), name)
