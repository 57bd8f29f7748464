"""The options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim import interpreter
from tflite_shim.cli.terminal import Terminal
from tflite_shim.inputs.files import Preprocessing, read_inputs
from tflite_shim.inputs.ports import Ports
from tflite_shim.measurement.driver import Driver, Step
from tflite_shim.measurement.steps import step_for

Shapes = list[tuple[str | None, tuple[int, ...]]]
SHAPE_HELP = "input shapes such as 8,32,32,3; join those of several inputs with ':', each optionally NAME=SHAPE"
_DIMS = re.compile(r"\[?(\d+(?:\s*[,x]\s*\d+)*)?\]?")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite file, or a compiled .tfsm module")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (seeded random values unless given)").add_argument
    files = "a .npy, .npz, image or .wav file for each input, in order or as NAME=FILE"
    add("--input", metavar="FILE", nargs="+", action="extend", default=[], help=files)
    add("--mean", type=_numbers, help="subtracted from an image's 0-255 pixels: one value, or R,G,B")
    add("--std", type=_numbers, help="divides them; without either, a float input gets -1 to 1")
    add("--sample-rate", metavar="HZ", type=at_least(1), default=16000, help="the model's rate (%(default)s)")
    add("--seed", type=at_least(0), default=0, help="for the random values (%(default)s)")
    parser.add_argument("--threads", metavar="N", type=at_least(1), default=1, help="threads to run on (%(default)s)")


def add_one_invoke(parser: argparse.ArgumentParser) -> None:
    """The options that `load_invoke` reads."""
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--shape", type=parse_shapes, default=[], help=SHAPE_HELP)
    parser.add_argument("--signature", metavar="KEY", help="run this signature instead of the main graph")


def load_invoke(arguments: argparse.Namespace, terminal: Terminal) -> tuple[Driver, Ports, Step]:
    driver = Driver(interpreter)
    driver.load(arguments.model, arguments.threads)
    ports = resized(Ports.of(driver.interpreter, arguments.signature), arguments.shape)
    feeds = ports.feeds(np.random.default_rng(arguments.seed), supplied_inputs(arguments, ports, terminal))
    return driver, ports, step_for(ports, feeds)


def resized(ports: Ports, shapes: Shapes) -> Ports:
    return ports.resized(ports.assign(shapes, "shapes"))


def supplied_inputs(arguments: argparse.Namespace, ports: Ports, terminal: Terminal) -> dict[int, Array]:
    preprocessing = Preprocessing(arguments.mean, arguments.std, arguments.sample_rate)
    arrays = read_inputs(arguments.input, ports, preprocessing, terminal.note)
    if arrays and (seeded := [each["name"] for i, each in enumerate(ports.inputs) if i not in arrays]):
        terminal.note(f"no file was given for {', '.join(seeded)}, so seeded values are used")
    return arrays


def parse_shapes(text: str) -> Shapes:
    """Names may hold colons, as in `serving_default_x:0=1,8`, so a colon ends a shape only after dims."""
    shapes: Shapes = []
    pending: list[str] = []
    pieces = text.split(":")
    for position, piece in enumerate(pieces):
        name, named, dims = ":".join([*pending, piece]).rpartition("=")
        if match := _DIMS.fullmatch(dims.strip()):
            shapes.append((name if named else None, tuple(map(int, re.findall(r"\d+", match[0])))))
            pending = []
        elif named or position == len(pieces) - 1:
            raise argparse.ArgumentTypeError(f"{text!r} is no shape; write one like 1,224,224,3")
        else:
            pending.append(piece)
    return shapes


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, got {text!r}")
        return int(text)

    return parse


def non_negative(text: str) -> float:
    number, *others = _numbers(text)
    if others or number < 0:
        raise argparse.ArgumentTypeError(f"expected a number that is not negative, got {text!r}")
    return number


def output_file(text: str) -> Path:
    """Checked before the work is done, not after."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(
            f"{text} is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        )
    return path


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(piece) for piece in text.split(",")]
    except ValueError:
        numbers = [np.nan]
    if not np.isfinite(numbers).all():
        raise argparse.ArgumentTypeError(f"expected a number, got {text!r}")
    return numbers
