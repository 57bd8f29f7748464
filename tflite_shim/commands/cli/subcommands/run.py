"""Runs a model once and prints what it found: classes, detections, a segmentation, an image, or else its values.

The model's metadata gives the labels, the scaling of pictures and the sample rate, unless a flag does.
"""

from __future__ import annotations

import argparse
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.findings import print_findings, type_name
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.inputs.labels import read_labels
from tflite_shim.commands.results.classes import USUAL_TOP
from tflite_shim.commands.results.detections import USUAL_THRESHOLD
from tflite_shim.commands.results.evidence import KINDS, Output, Query
from tflite_shim.commands.results.gathering import gather_outputs, gather_scene
from tflite_shim.commands.results.interpretation import interpret
from tflite_shim.commands.results.records import Classes, OutputImage, Result

SUMMARY = "run a model on files or on seeded input"
EXAMPLE = "tflite-shim run detector.tflite --input street.jpg --image found.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_one_invoke(parser)
    add = parser.add_argument_group("results").add_argument
    add("--labels", metavar="FILE", type=Path, help="class names, one a line, in place of the model's own")
    add("--label-offset", metavar="N", type=int, help="the class that the first label names")
    add("--top", metavar="K", type=options.at_least(1), help=f"classes ({USUAL_TOP}) or detections (all) to list")
    threshold = f"the least score to list (for detections, the model's own or {USUAL_THRESHOLD})"
    add("--threshold", metavar="SCORE", type=options.number, help=threshold)
    add("--as", dest="kind", choices=KINDS, help="read the outputs as this, whatever they look like")
    image = "draw the boxes or masks on the input, or save the output picture"
    add("--image", metavar="FILE", type=options.output_file, help=image)
    add("--output", metavar="FILE.npz", type=options.output_file, help="save the outputs by name")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    from tflite_shim.commands.results import drawing

    options.protect_files(arguments, [arguments.model, arguments.labels], [arguments.output, arguments.image])
    if arguments.image:
        drawing.format_of(arguments.image)
    query = _query(arguments, terminal)
    invoke = options.load_invoke(arguments, terminal)
    with terminal.progress("compiling and running"):
        values = invoke.driver.run(invoke.invocation) or []
    outputs = gather_outputs(invoke.ports, values, invoke.metadata)
    if arguments.output:
        _save(arguments.output, outputs)
    scene = gather_scene(invoke.ports, list(invoke.invocation.inputs.values()), invoke.supplied, invoke.metadata)
    results = interpret(outputs, scene, query)
    if arguments.image:
        drawing.save(drawing.draw(results, scene), arguments.image)
    if arguments.json:
        terminal.json(_report(arguments.model, results, outputs))
        return 0
    if results and invoke.invocation.inputs and not arguments.input:
        terminal.note("these results are for random values; --input gives the model a file")
    print_findings(results, outputs, terminal)
    if arguments.image:
        terminal.line(f"Wrote {arguments.image}.")
    elif any(isinstance(result, OutputImage) for result in results):
        terminal.line("--image FILE saves it.")
    return 0


def _query(arguments: argparse.Namespace, terminal: Terminal) -> Query:
    return Query(
        kind=arguments.kind,
        labels=read_labels(arguments.labels) if arguments.labels else None,
        label_offset=arguments.label_offset,
        top=arguments.top,
        threshold=arguments.threshold,
        wants_picture=arguments.image is not None,
        note=terminal.note,
    )


def _report(model: str, results: Sequence[Result], outputs: Sequence[Output]) -> dict[str, Any]:
    return {
        "model": model,
        "results": [_described(result) for result in results],
        "top": next((result.rows for result in results if isinstance(result, Classes)), None),
        "outputs": [
            {
                "name": output.name,
                "dtype": type_name(output),
                "shape": output.stored.shape,
                "scale": output.quantization[0],
                "zero_point": output.quantization[1],
                "values": output.stored,
            }
            for output in outputs
        ],
    }


def _described(result: Result) -> dict[str, Any]:
    """Without its pixels, which the outputs' values already give."""
    fields = {key: value for key, value in vars(result).items() if not isinstance(value, np.ndarray)}
    return {"kind": result.kind, **fields}


def _save(path: Path, outputs: Sequence[Output]) -> None:
    """`np.savez` would take some names for its own arguments, and pickle strings."""
    with zipfile.ZipFile(path, "w") as archive:
        for output in outputs:
            array = output.stored
            with archive.open(f"{output.name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array.astype(np.bytes_) if array.dtype.hasobject else array, allow_pickle=False)
