"""The options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite_shim import interpreter
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.comparison.families import families
from tflite_shim.commands.inputs.audio import USUAL_SAMPLE_RATE
from tflite_shim.commands.inputs.files import Preprocessing, Supplied, read_inputs, split_item
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.invocations import invocation_for
from tflite_shim.file.metadata.reader import read_metadata
from tflite_shim.file.metadata.records import Metadata
from tflite_shim.file.paths import outer_file

Shapes = list[tuple[str | None, tuple[int, ...]]]
SHAPE_HELP = "input shapes such as 8,32,32,3; join those of several inputs with ':', each optionally NAME=SHAPE"
_DIMS = re.compile(r"\[?(\d+(?:\s*[,x]\s*\d+)*)?\]?")


class Invoke(NamedTuple):
    driver: Driver
    ports: Ports
    invocation: Invocation
    metadata: Metadata
    supplied: Supplied


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .tflite file, a compiled .tfsm module, or a model in a bundle"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (seeded random values unless given)").add_argument
    files = "a .npy, .npz, image or .wav file for each input, in order or as NAME=FILE"
    add("--input", metavar="FILE", nargs="+", action="extend", default=[], help=files)
    add("--mean", type=_numbers, help="subtracted from an image's 0-255 pixels: one value, or R,G,B")
    add("--std", type=_numbers, help="divides them; without either, the model's own, or -1 to 1 for a float input")
    add("--sample-rate", metavar="HZ", type=at_least(1), help=f"the model's rate (its own, or {USUAL_SAMPLE_RATE})")
    add("--seed", type=at_least(0), default=0, help="for the random values (%(default)s)")
    parser.add_argument("--threads", metavar="N", type=at_least(1), default=1, help="threads to run on (%(default)s)")


def add_one_invoke(parser: argparse.ArgumentParser) -> None:
    """The options that `load_invoke` reads."""
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--shape", type=parse_shapes, default=[], help=SHAPE_HELP)
    parser.add_argument("--signature", metavar="KEY", help="run this signature instead of the main graph")


def load_invoke(arguments: argparse.Namespace, terminal: Terminal, signature: str | None = None) -> Invoke:
    driver = Driver(interpreter)
    driver.load(arguments.model, arguments.threads)
    key = signature if arguments.signature is None else arguments.signature
    ports = resized(Ports.of(driver.interpreter, key), arguments.shape)
    metadata = metadata_for(arguments.model, driver.interpreter, ports, terminal)
    supplied = supplied_inputs(arguments, ports, metadata, terminal)
    feeds = ports.feeds(np.random.default_rng(arguments.seed), supplied.arrays)
    return Invoke(driver, ports, invocation_for(ports, feeds), metadata, supplied)


def resized(ports: Ports, shapes: Shapes) -> Ports:
    return ports.resized(ports.assign(shapes, "shapes"))


def metadata_for(model: str, loaded: interpreter.Interpreter, ports: Ports, terminal: Terminal) -> Metadata:
    """The model's metadata, which describes the main graph alone."""
    if ports.subgraph != 0:
        return Metadata()
    sides = loaded.get_input_details(), loaded.get_output_details()
    inputs, outputs = ([details["index"] for details in side] for side in sides)
    return read_metadata(model, inputs, outputs, terminal.note)


def supplied_inputs(arguments: argparse.Namespace, ports: Ports, metadata: Metadata, terminal: Terminal) -> Supplied:
    preprocessing = Preprocessing(arguments.mean, arguments.std, arguments.sample_rate, metadata.inputs)
    supplied = read_inputs(arguments.input, ports, preprocessing, terminal.note)
    seeded = [each["name"] for position, each in enumerate(ports.inputs) if position not in supplied.arrays]
    if supplied.arrays and seeded:
        names = ", ".join(name for name, _ in families(seeded, str, lambda _: None))
        terminal.note(f"no file was given for {names}, so seeded values are used")
    return supplied


def protect_files(
    arguments: argparse.Namespace, read: Sequence[str | Path | None], written: Sequence[Path | None]
) -> None:
    """Refuses to write over one of the files in `read`, or over an input file."""
    sources = [Path(outer_file(file)) for file in read if file] + [split_item(item)[1] for item in arguments.input]
    for target in written:
        if target and target.exists() and any(source.exists() and source.samefile(target) for source in sources):
            raise ValueError(f"{target} is read by this command, so it cannot be written too; choose another name")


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


def number(text: str) -> float:
    first, *others = _numbers(text)
    if others:
        raise argparse.ArgumentTypeError(f"expected one number, got {text!r}")
    return first


def non_negative(text: str) -> float:
    if (value := number(text)) < 0:
        raise argparse.ArgumentTypeError(f"expected a number that is not negative, got {text!r}")
    return value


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
