"""What the `compile` and `export` commands share."""

from __future__ import annotations

import argparse
import contextlib
import re
import warnings
from collections.abc import Iterator

from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.terminal import Terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    targets = "host (the default), x86-64-v2, x86-64-v3, x86-64-v4 or aarch64; features may follow: aarch64+dotprod"
    parser.add_argument("--target", default="host", help=targets)
    axes = "let this axis be resized, as those marked -1 can; INPUT is a name or a position; may be repeated"
    parser.add_argument("--dynamic", metavar="INPUT:AXIS", type=_input_axis, action="append", default=[], help=axes)
    options.add_json(parser)


@contextlib.contextmanager
def compiling(terminal: Terminal, target: str) -> Iterator[None]:
    """Shows progress, and then the compiler's warnings as notes."""
    with warnings.catch_warnings(record=True) as caught, terminal.progress(f"Compiling for {target}"):
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        terminal.note(str(warning.message))


def _input_axis(text: str) -> tuple[str, int]:
    if match := re.fullmatch(r"(.+):(-?[0-9]+)", text, re.DOTALL):
        return match[1], int(match[2])
    raise argparse.ArgumentTypeError(f"expected an input and an axis, such as image:0, got {text!r}")
