"""Runs a model and prints what it found: classes, detections, a segmentation, an image, or else its values.

For a folder or several files, it prints a row for each. The model's metadata gives the labels, the scaling of pictures
and the sample rate, unless a flag does.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from iree_core.errors import ShapeError
from iree_core.system.paths import LongPath
from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.findings import print_findings, row_text
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.inputs.datasets import Dataset
from tflite_shim.commands.prediction import Prediction, Predictor
from tflite_shim.commands.results import drawing
from tflite_shim.commands.results.classes import USUAL_TOP
from tflite_shim.commands.results.records import OutputImage
from tflite_shim.commands.streaming import with_progress

SUMMARY = "run a model on files or on seeded input"
EXAMPLE = "tflite-shim run detector.tflite --input street.jpg --image found.png"
_WIDEST_NAMES = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_one_invoke(parser)
    add = options.add_meanings(parser).add_argument
    add("--top", metavar="K", type=options.at_least(1), help=f"classes ({USUAL_TOP}) or detections (all) to list")
    image = "draw the boxes or masks on the input, or save the output picture; a folder for many samples"
    add("--image", metavar="FILE", type=LongPath, help=image)
    add("--output", metavar="FILE.npz", type=options.output_file, help="save the outputs by name")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    read = itertools.chain([arguments.model, arguments.labels], options.input_files(arguments))
    options.protect_files(read, [arguments.output, arguments.image])
    predict = Predictor(
        arguments.model,
        shape=arguments.shape,
        top=arguments.top,
        for_drawing=arguments.image is not None,
        note=terminal.note,
        **options.shared_keywords(arguments),
    )
    samples = predict.samples(options.given_inputs(arguments), split_batches=False)
    _check_image(arguments.image, samples)
    if not samples.is_many:
        try:
            _run_once(predict, samples, arguments, terminal)
            return 0
        except (ShapeError, ValueError):  # A model that cannot take a batch may take its items, as pictures perhaps.
            if not (samples := predict.samples(options.given_inputs(arguments))).is_many:
                raise
        _check_image(arguments.image, samples)
    _run_many(predict, samples, arguments, terminal)
    return 0


def _run_once(predict: Predictor, sample: Dataset, arguments: argparse.Namespace, terminal: Terminal) -> None:
    with terminal.progress("compiling and running"):
        found = predict(sample)
    if arguments.output:
        with zipfile.ZipFile(arguments.output, "w") as archive:
            _save_outputs(archive, found)
    drawn = arguments.image and _save_picture(found, _picture_path(arguments.image, sample, 0))
    if arguments.json:
        return terminal.json({"model": arguments.model, **found.as_json(all_values=True)})
    if found.results and not arguments.input:
        terminal.note("these results are for random values; --input gives the model a file")
    print_findings(found.results, found.tensors, terminal)
    if drawn:
        terminal.line(f"Wrote {drawn}.")
    elif any(isinstance(result, OutputImage) for result in found.results):
        terminal.line("--image FILE saves it.")


def _run_many(predict: Predictor, samples: Dataset, arguments: argparse.Namespace, terminal: Terminal) -> None:
    width, failures = min(max(map(len, samples.files), default=0), _WIDEST_NAMES), 0
    with contextlib.ExitStack() as stack:
        # On a terminal, the rows show the progress.
        progress = stack.enter_context(terminal.progress(arguments.model, unless_printing=True))
        archive = None
        predictions = stack.enter_context(contextlib.closing(predict.each(samples)))
        for number, found in enumerate(with_progress(predictions, len(samples), progress)):
            failures += found.error is not None
            if arguments.output and not found.error:
                archive = archive or stack.enter_context(zipfile.ZipFile(arguments.output, "w"))
                _save_outputs(archive, found, f"{Path(samples.short_name(number)).as_posix()}/")
            if arguments.image and not found.error:
                _save_picture(found, _picture_path(arguments.image, samples, number), or_input=number > failures)
            if arguments.json:
                terminal.json_line({"model": arguments.model, **found.as_json()})
            else:
                terminal.row(f"{found.input:{width}}  {row_text(found, arguments.top or 1)}")
    if failures == len(samples):
        raise ValueError(f"none of the {failures:,} sample(s) can be read")
    if failures:
        terminal.note(f"{failures:,} of {len(samples):,} samples were passed over")


def _check_image(image: Path | None, samples: Dataset) -> None:
    """Before the work is done, not after."""
    if image is None:
        return
    if not samples.is_many and not image.is_dir():
        drawing.format_of(image)
        if not image.parent.is_dir():
            raise ValueError(f"there is no folder {image.parent}")
    elif not image.is_dir() and (image.exists() or drawing.is_picture_name(image)):
        raise ValueError(f"there are {len(samples):,} samples, so --image needs a folder, not the file {image}")
    elif samples.is_many and any(folder.resolve().is_relative_to(image.resolve()) for folder in _folders(samples)):
        raise ValueError(f"{image} holds samples that this command reads; choose another folder for --image")
    else:
        options.protect_files(samples.files, (_picture_path(image, samples, number) for number in range(len(samples))))


def _folders(samples: Dataset) -> Iterator[Path]:
    return map(LongPath, {os.path.dirname(file) for file in samples.files})


def _picture_path(image: Path, samples: Dataset, number: int) -> Path:
    """In a folder, it has the sample's own name."""
    if not samples.is_many and not image.is_dir():
        return image
    path = image / samples.short_name(number)
    return path if drawing.is_picture_name(path) else path.with_name(f"{path.name}.png")


def _save_picture(found: Prediction, path: Path, *, or_input: bool = False) -> Path:
    assert found.scene is not None
    picture = drawing.draw(found.results, found.scene, or_input=or_input)
    path.parent.mkdir(parents=True, exist_ok=True)
    drawing.save(picture, path)
    return path


def _save_outputs(archive: zipfile.ZipFile, found: Prediction, prefix: str = "") -> None:
    """`np.savez` would take some names for its own arguments, and pickle strings."""
    for name, array in found.outputs.items():
        with archive.open(f"{prefix}{name}.npy", "w", force_zip64=True) as entry:
            np.save(entry, array.astype(np.bytes_) if array.dtype.hasobject else array, allow_pickle=False)
