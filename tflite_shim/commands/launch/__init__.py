"""Starts a program so that every Python process of it has the aliases.

Two ways lead to `hook/sitecustomize.py`, since each reaches processes that the other misses. Its folder goes on
PYTHONPATH, which the Python of any environment obeys. `tflite_shim_exec.pth` is installed beside this package, and
also works under `python -I` and where a program sets a PYTHONPATH of its own.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from typing import NoReturn

from iree_core.system import processes

# Those two files spell these out too.
_HOOK_VARIABLE = "_TFLITE_SHIM_HOOK"
_TENSORFLOW_VARIABLE = "_TFLITE_SHIM_AS_TENSORFLOW"
_USED_VARIABLE, _OUTERMOST_VARIABLE = "_TFLITE_SHIM_USED", "_TFLITE_SHIM_OUTERMOST"

_HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook", "sitecustomize.py")


def find_command(target: str) -> list[str]:
    """The command line that runs a Python script, an executable file, or else a command on the PATH."""
    if os.path.exists(os.path.join(target, "__main__.py")):
        return [sys.executable, "--", target]
    if os.path.exists(target) and not os.path.isdir(target):
        return [os.path.abspath(target)] if processes.is_other_program(target) else [sys.executable, "--", target]
    # These serve an environment that is not activated. On Windows they may differ.
    own_folders = os.pathsep.join([sysconfig.get_path("scripts"), os.path.dirname(sys.executable)])
    command = shutil.which(target) or shutil.which(target, path=own_folders)
    if command is None:
        raise ValueError(f"there is no script {target}, nor a command of that name on the PATH")
    return [command]


def become(command: Sequence[str], *, as_tensorflow: bool = False) -> NoReturn:
    """Replaces this process, so that the program gets its signals and gives its status directly."""
    paths = [os.path.dirname(_HOOK), os.environ.get("PYTHONPATH")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), _HOOK_VARIABLE: _HOOK}
    if as_tensorflow:
        environment[_TENSORFLOW_VARIABLE] = "1"
    environment.pop(_OUTERMOST_VARIABLE, None)
    with contextlib.suppress(FileNotFoundError):  # Without a temporary folder, no child could tell of its use.
        environment[_USED_VARIABLE] = os.path.join(tempfile.gettempdir(), f"tflite-shim-{os.urandom(8).hex()}-")
    processes.become(command, environment)


def without_aliases(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process that must get the real TFLite."""
    return {name: value for name, value in environment.items() if name not in (_HOOK_VARIABLE, _TENSORFLOW_VARIABLE)}
