"""Writes a folder that `make` builds into libtensorflowlite_c for Linux, with these models compiled in.

A C program that uses TFLite's C API runs them by swapping the library.
"""

from __future__ import annotations

import argparse
import shlex

from tflite_shim.commands.cli import ahead_of_time
from tflite_shim.commands.cli.terminal import Terminal

SUMMARY = "export models as a C library for Linux, with TFLite's C API"
EXAMPLE = "tflite-shim export model.tflite -o library && make -C library"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help=".tflite files, or models in bundles")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder, created if need be")
    ahead_of_time.add_arguments(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    from tflite_shim.export import export_library

    with ahead_of_time.compiling(terminal, arguments.target):
        export_library(arguments.models, arguments.output, target=arguments.target, dynamic=arguments.dynamic)
    if arguments.json:
        terminal.json({"output": arguments.output, "target": arguments.target, "models": arguments.models})
    else:
        terminal.line(
            f"Exported for Linux on {arguments.target}. To build it there: make -C {shlex.quote(arguments.output)}"
        )
    return 0
