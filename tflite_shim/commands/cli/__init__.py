"""The `tflite-shim` command."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from iree_core.system import processes
from tflite_shim.commands.cli.subcommands import COMMANDS, load_command
from tflite_shim.commands.cli.terminal import USAGE_ERROR, Terminal
from tflite_shim.commands.errors import USER_ERRORS
from tflite_shim.runtime.loading import arithmetic


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        Terminal().error(f"{message}; see '{self.prog} --help'")
        self.exit(USAGE_ERROR)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object, **also_unused: object) -> NoReturn:
        from importlib.metadata import version

        print(f"tflite-shim {version('tflite-shim')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    processes.open_closed_streams()
    words = sys.argv[1:] if argv is None else argv
    # Importing only the command that runs keeps the others out of its start-up time.
    parser = _build_parser([words[0]] if words and words[0] in COMMANDS else COMMANDS)
    arguments, terminal = parser.parse_args(words), Terminal()
    if arguments.command is None:
        parser.print_help()
        return USAGE_ERROR
    command = load_command(arguments.command)
    try:
        with _at_precision(arguments.precision):
            status = int(command.execute(arguments, terminal))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return processes.INTERRUPTED
    except USER_ERRORS as error:
        if isinstance(error, OSError) and processes.is_closed_output(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit complains.
            return processes.OUTPUT_CLOSED
        terminal.error(error)
        return USAGE_ERROR
    return status


@contextlib.contextmanager
def _at_precision(precision: str | None) -> Iterator[None]:
    """Through the environment, it reaches every model that the command loads, and the processes that it starts."""
    earlier = os.environ.get(arithmetic.VARIABLE)
    if precision:
        os.environ[arithmetic.VARIABLE] = precision
    try:
        yield
    finally:
        os.environ.pop(arithmetic.VARIABLE, None)
        os.environ.update({} if earlier is None else {arithmetic.VARIABLE: earlier})


def _build_parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tflite-shim",
        description="Runs .tflite models on compiled kernels, and checks them against TFLite.",
        epilog="example:\n  tflite-shim compare model.tflite",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.set_defaults(precision=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name in names:
        command = load_command(name)
        own = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.__doc__,
            epilog=f"example:\n  {command.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(own)
        if name != "cache":
            meaning = "half allows 16-bit operands in the products of float models, which is faster and less exact"
            own.add_argument("--precision", choices=arithmetic.PRECISIONS, help=meaning)
    return parser
