"""What LiteRT has, and has no counterpart here under that name."""

from __future__ import annotations

import sys
from collections.abc import Mapping

_MOVED = {
    **dict.fromkeys(("gpu_options", "intel_openvino_options", "qualcomm_options"), "tflite_shim.options"),
    "pywrap_genai_ops": "tflite_shim.api.pywrap_genai_ops",
}


def advice(name: str) -> str:
    """For a program that asks `tflite_shim` for it."""
    if name in _MOVED:
        return f"Its names are in {_MOVED[name]}."
    return "tflite-shim only runs models. If that is LiteRT's, install ai-edge-litert and import it from there."


class LackingModules:
    """A finder that comes after those that could find anything."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        package, _, module = name.rpartition(".")
        # A program that only asks whether the module exists, with `importlib.util.find_spec`, must get None.
        is_import = package == "tflite_shim" and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if is_import and not module.startswith("_"):
            # With a `name`, `from tflite_shim import module` would replace this error with a bare one.
            raise ModuleNotFoundError(f"No module named {name!r}. {advice(module)}")


class Lacking:
    """Reading it says what to use instead. `hasattr` denies it, and an instance may still set its own."""

    def __init__(self, instead: str) -> None:
        self._instead = instead

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Lacking:
        if instance is None:
            return self
        raise AttributeError(f"tflite-shim does not have LiteRT's internal `{self._name}`. {self._instead}")


class Delegate:
    """Cannot be made. It fails as TFLite's does, so that a caller's fallback to the CPU runs."""

    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        import ctypes

        ctypes.CDLL(library)
        raise ValueError(f"Failed to load delegate from {library}\nDelegates are not supported: models run on the CPU.")


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    """Raises OSError if the library cannot be loaded, and otherwise ValueError."""
    return Delegate(library, options)
