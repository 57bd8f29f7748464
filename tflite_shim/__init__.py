"""A faster drop-in replacement for the TensorFlow Lite interpreter."""

from tflite_shim.aliases import install
from tflite_shim.interpreter import (
    Delegate,
    Interpreter,
    InterpreterWithCustomOps,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)
from tflite_shim.python_operators import register_operator, unregister_operator

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "install",
    "load_delegate",
    "register_operator",
    "unregister_operator",
]
