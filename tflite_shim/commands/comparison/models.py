"""Finds the models that a path stands for."""

from __future__ import annotations

import os

from iree_core.system.paths import LongPath
from tflite_shim.commands.inputs.folders import visible_files
from tflite_shim.file.paths import model_paths

_ENDINGS = (".tflite", ".lite", ".tfsm", ".task", ".litertlm")


def find_models(path: str) -> list[str]:
    """Those of a folder, at any depth, or of a bundle; or else the path itself."""
    if not os.path.isdir(LongPath(path)):
        return _inside(path)
    files = [file for file in visible_files(path) if file.lower().endswith(_ENDINGS)]
    if not files:
        raise ValueError(f"{path} holds no models: no file ends in {', '.join(_ENDINGS)}")
    return [model for file in files for model in _inside(file)]


def _inside(file: str) -> list[str]:
    try:
        return model_paths(file) or [file]
    except (ValueError, OSError):
        return [file]  # Loading it gives the cause, and the report then names it.
