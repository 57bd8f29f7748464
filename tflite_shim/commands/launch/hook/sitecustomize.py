"""Python imports this as it starts, from the PYTHONPATH that `tflite-shim exec` sets."""

import os
import sys

_OLDEST_PYTHON = (3, 8)  # That can read aliases.py. A program may start any Python, for work of another kind.
_NEVER_USED = (
    "tflite-shim: note: {program} ran without tflite-shim: none of its processes imported the interpreter of "
    "tflite_runtime or ai_edge_litert. A package with a TFLite of its own inside, such as MediaPipe, keeps that one, "
    "and tf.lite needs --as-tensorflow.\n"
)


class _UseWatcher:
    """The outermost Python says at its end if none imported tflite-shim. The others tell it by making a file."""

    def __init__(self, prefix: str) -> None:
        import atexit

        self._outermost = os.environ.setdefault("_TFLITE_SHIM_OUTERMOST", str(os.getpid()))
        self.tflite_shim_mark = prefix + self._outermost
        atexit.register(self._report)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "tflite_shim" and str(os.getpid()) != self._outermost:
            try:  # noqa: SIM105  Importing contextlib would slow each start.
                os.close(os.open(self.tflite_shim_mark, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            except OSError:
                pass

    def _report(self) -> None:
        if str(os.getpid()) != self._outermost:
            return
        try:
            os.remove(self.tflite_shim_mark)
        except FileNotFoundError:
            has_crashed = hasattr(sys, "last_value")
            if "tflite_shim" not in sys.modules and not has_crashed and sys.stderr and not sys.stderr.closed:
                script = sys.argv[0] if sys.argv else ""
                sys.stderr.write(_NEVER_USED.format(program="Python" if script in ("", "-", "-c", "-m") else script))
        except OSError:  # It is there, but another user's.
            pass


def _watch_for_use() -> None:
    is_watched = any(hasattr(finder, "tflite_shim_mark") for finder in sys.meta_path)  # This file may run twice.
    if "_TFLITE_SHIM_USED" in os.environ and not is_watched:
        sys.meta_path.insert(0, _UseWatcher(os.environ["_TFLITE_SHIM_USED"]))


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
        _watch_for_use()
        _install_aliases()
