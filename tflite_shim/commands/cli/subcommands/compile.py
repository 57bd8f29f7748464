"""Compiles a model to one .tfsm file, which Interpreter and the other commands load without the compiler."""

from __future__ import annotations

import argparse

from tflite_shim.commands.cli import ahead_of_time, options
from tflite_shim.commands.cli.terminal import Terminal

SUMMARY = "compile a model ahead of time to a module file"
EXAMPLE = "tflite-shim compile model.tflite -o model.tfsm --target aarch64"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite file, or a model in a bundle")
    parser.add_argument("-o", "--output", metavar="FILE", type=options.output_file, required=True, help="the module")
    ahead_of_time.add_arguments(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    from tflite_shim.export import compile_to_file

    with ahead_of_time.compiling(terminal, arguments.target):
        compile_to_file(arguments.model, arguments.output, target=arguments.target, dynamic=arguments.dynamic)
    size = arguments.output.stat().st_size
    if arguments.json:
        terminal.json({"output": str(arguments.output), "target": arguments.target, "bytes": size})
    else:
        terminal.line(f"Wrote {arguments.output} for {arguments.target}: {size:,} bytes.")
    return 0
