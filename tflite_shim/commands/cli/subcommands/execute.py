"""Runs an unmodified program, whose processes all get tflite-shim in place of tflite_runtime and ai_edge_litert."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys

from tflite_shim.commands import launch
from tflite_shim.commands.cli.terminal import Terminal

SUMMARY = "run an unmodified TFLite program on tflite-shim"
EXAMPLE = "tflite-shim exec uvicorn --workers 2 server:app"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [-h] [--as-tensorflow] [--precision {full,half}] (SCRIPT | COMMAND | -m MODULE) [ARGUMENT ...]"
    )
    parser.add_argument("--as-tensorflow", action="store_true", help="also provide tf.lite")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments")
    program_help = "a Python script or a command on the PATH, and its arguments"
    parser.add_argument("program", metavar="SCRIPT | COMMAND", nargs=argparse.REMAINDER, help=program_help)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    words = [*(arguments.module or ()), *arguments.program]
    target, *rest = (words[1:] if words[:1] == ["--"] else words) or [""]
    if not target:
        raise ValueError("name a script, a command, or a module after -m; see 'tflite-shim exec --help'")
    if arguments.module is None:
        command = launch.find_command(target)
    elif _is_module(target):
        command = [sys.executable, "-m", target]
    else:
        raise ValueError(f"there is no module {target}")
    launch.become([*command, *rest], as_tensorflow=arguments.as_tensorflow)


def _is_module(name: str) -> bool:
    """Looks for the top package only, so as to run none of the program's code here."""
    package = name.partition(".")[0]
    sys.path.insert(0, os.getcwd())
    try:
        return bool(package) and importlib.util.find_spec(package) is not None
    finally:
        del sys.path[0]
