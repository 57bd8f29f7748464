"""Runs an unmodified Python program, whose imports of tflite_runtime and ai_edge_litert then get tflite-shim."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys

from tflite_shim.aliases import run_program
from tflite_shim.cli.terminal import USAGE_ERROR, Terminal

SUMMARY = "run an unmodified TFLite program on tflite-shim"
EXAMPLE = "tflite-shim exec label_image.py --image cat.jpg"
RUNS_USER_CODE = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--as-tensorflow] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument("--as-tensorflow", action="store_true", help="also provide tf.lite")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments")
    parser.add_argument("script", metavar="SCRIPT", nargs=argparse.REMAINDER, help="a script, and its arguments")


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    is_module = arguments.module is not None
    target, *rest = [*(arguments.module or ()), *arguments.script] or [""]
    if not target:
        terminal.error("name a script, or a module after -m; see 'tflite-shim exec --help'")
    elif not (_is_module(target) if is_module else os.path.exists(target)):
        terminal.error(f"there is no {'module' if is_module else 'script'} {target}")
    else:
        run_program(target, rest, is_module=is_module, as_tensorflow=arguments.as_tensorflow)
        return 0
    return USAGE_ERROR


def _is_module(name: str) -> bool:
    """Looks for the top package only: importing it now would come before the aliases."""
    package = name.partition(".")[0]
    sys.path.insert(0, os.getcwd())
    try:
        return bool(package) and importlib.util.find_spec(package) is not None
    finally:
        del sys.path[0]
