"""The options that several commands share."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from iree_core.system.paths import LongPath
from tflite_shim.commands.inputs.audio import USUAL_SAMPLE_RATE
from tflite_shim.commands.inputs.datasets import is_sample_file
from tflite_shim.commands.inputs.folders import visible_files
from tflite_shim.commands.inputs.ports import NamedValues
from tflite_shim.commands.results.detections import USUAL_THRESHOLD
from tflite_shim.commands.results.evidence import KINDS
from tflite_shim.file.paths import outer_file

SHAPE_HELP = "input shapes such as 8,32,32,3; join those of several inputs with ':', each optionally NAME=SHAPE"
_DIMS = re.compile(r"\[?(\d+(?:\s*[,x]\s*\d+)*)?\]?")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .tflite file, a compiled .tfsm module, or a model in a bundle"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (seeded random values unless given)").add_argument
    files = "a .npy, .npz, image or .wav file for each input, in order or as NAME=FILE; or a folder, or several for one"
    add("--input", metavar="FILE", nargs="+", action="extend", default=[], help=files)
    add("--mean", type=_numbers, help="subtracted from an image's 0-255 pixels: one value, or R,G,B")
    add("--std", type=_numbers, help="divides them; without either, the model's own, or -1 to 1 for a float input")
    add("--sample-rate", metavar="HZ", type=at_least(1), help=f"the model's rate (its own, or {USUAL_SAMPLE_RATE})")
    add("--seed", type=at_least(0), default=0, help="for the random values (%(default)s)")
    parser.add_argument("--threads", metavar="N", type=at_least(1), default=1, help="threads to run on (%(default)s)")


def add_one_invoke(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--shape", type=parse_shapes, default=[], help=SHAPE_HELP)
    parser.add_argument("--signature", metavar="KEY", help="run this signature instead of the main graph")


def add_meanings(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """The options that say how outputs are read."""
    group = parser.add_argument_group("results")
    add = group.add_argument
    add("--labels", metavar="FILE", type=LongPath, help="class names, one a line, in place of the model's own")
    add("--label-offset", metavar="N", type=int, help="the class that the first label names")
    threshold = f"the least score that counts (for detections, the model's own or {USUAL_THRESHOLD})"
    add("--threshold", metavar="SCORE", type=number, help=threshold)
    add("--as", dest="kind", choices=KINDS, help="read the outputs as this, whatever they look like")
    return group


def shared_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_inputs` and `add_meanings`, as `compare` and `Predictor` take them."""
    names = "signature", "mean", "std", "sample_rate", "seed", "labels", "label_offset", "threshold", "kind"
    return {"num_threads": arguments.threads, **{name: getattr(arguments, name) for name in names}}


def given_inputs(arguments: argparse.Namespace) -> NamedValues:
    """An item is FILE, or NAME=FILE."""
    split = (
        item.partition("=") if "=" in item and not os.path.exists(LongPath(item)) else (None, None, item)
        for item in arguments.input
    )
    return NamedValues((name, LongPath(file)) for name, _, file in split)


def protect_files(read: Iterable[str | Path | None], written: Iterable[Path | None]) -> None:
    """Refuses to write over a file that is read."""
    targets = {_identity(target): target for target in written if target and target.is_file()}
    for file in read if targets else ():
        if file and os.path.exists(source := LongPath(outer_file(file))) and (target := targets.get(_identity(source))):
            raise ValueError(f"{target} is read by this command, so it cannot be written too; choose another name")


def input_files(arguments: argparse.Namespace) -> Iterator[str | Path]:
    """All that `--input` leads to."""
    for _, path in given_inputs(arguments):
        yield from (file for file in visible_files(str(path)) if is_sample_file(file)) if path.is_dir() else [path]


def _identity(path: str | Path) -> tuple[int, int]:
    found = os.stat(path)
    return found.st_dev, found.st_ino


def parse_shapes(text: str) -> NamedValues:
    """Names may hold colons, as in `serving_default_x:0=1,8`, so a colon ends a shape only after dims."""
    shapes = NamedValues()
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
    path = LongPath(text)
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
