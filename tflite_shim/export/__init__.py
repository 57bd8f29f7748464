"""Compiles ahead of time: to a module file, or to C behind TFLite's C API. See docs/deploying.md."""

from tflite_shim.export.library import export_library
from tflite_shim.export.module_file import compile_to_file

__all__ = ["compile_to_file", "export_library"]
