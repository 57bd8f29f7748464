"""Python imports this as it starts, from the PYTHONPATH that `tflite-shim exec` sets."""

import os
import sys

_OLDEST_PYTHON = (3, 8)  # That can read aliases.py. A program may start any Python, for work of another kind.


def _install_aliases() -> None:
    """Importing them by name would import the whole package, and NumPy before the program has configured it."""
    from importlib.machinery import SourceFileLoader

    package_folder = __file__.rsplit(os.sep, 4)[0]
    aliases = type(sys)("_tflite_shim_aliases")
    aliases.__file__ = os.path.join(package_folder, "api", "aliases.py")
    SourceFileLoader(aliases.__name__, aliases.__file__).exec_module(aliases)
    aliases.install(as_tensorflow="_TFLITE_SHIM_AS_TENSORFLOW" in os.environ)


def _run_hidden_sitecustomize() -> None:
    """Python imports one module of this name, and the system or the program may have its own."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


try:
    if __name__ == "sitecustomize":  # Otherwise tflite_shim_exec.pth is running this file.
        _run_hidden_sitecustomize()
finally:
    if "_TFLITE_SHIM_HOOK" in os.environ and sys.version_info[:2] >= _OLDEST_PYTHON:
        _install_aliases()
