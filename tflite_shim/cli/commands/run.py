"""Runs a model once and prints its outputs, or its top classes."""

from __future__ import annotations

import argparse
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim.cli import options
from tflite_shim.cli.terminal import Terminal
from tflite_shim.inputs.labels import read_labels
from tflite_shim.inputs.quantization import dequantize, is_quantized
from tflite_shim.runtime.details import Details

SUMMARY = "run a model on files or on seeded input"
EXAMPLE = "tflite-shim run model.tflite --input cat.jpg --labels labels.txt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_one_invoke(parser)
    parser.add_argument("--labels", metavar="FILE", type=Path, help="class names, one a line: prints the top classes")
    parser.add_argument("--label-offset", metavar="N", type=int, help="the class that the first label names")
    parser.add_argument("--top", metavar="K", type=options.at_least(1), default=5, help="classes to list (%(default)s)")
    parser.add_argument("--output", metavar="FILE.npz", type=options.output_file, help="save the outputs by name")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    labels = read_labels(arguments.labels) if arguments.labels else None
    driver, ports, step = options.load_invoke(arguments, terminal)
    with terminal.progress("compiling and running"):
        values = driver.run(step) or []
    names = _distinct_names(ports.outputs)
    if arguments.output:
        _save(arguments.output, dict(zip(names, values, strict=True)))
    top = _top_classes(ports.outputs, values, labels, arguments.label_offset, arguments.top) if labels else None
    outputs = [
        {"name": name, "dtype": _type_name(value), "shape": value.shape, **_quantization(details), "values": value}
        for name, details, value in zip(names, ports.outputs, values, strict=True)
    ]
    if arguments.json:
        terminal.json({"model": arguments.model, "outputs": outputs, "top": top})
    elif top is not None:
        _print_classes(top, terminal)
    else:
        for output in outputs:
            scaling = f", scale {output['scale']:.6g}, zero point {output['zero_point']}" if output["scale"] else ""
            terminal.line(f"{output['name']}: {output['dtype']}{list(output['shape'])}{scaling}", "bold")
            terminal.text(np.array2string(output["values"], precision=5, suppress_small=True, threshold=200))
    return 0


def _print_classes(top: Sequence[Sequence[Mapping[str, Any]]], terminal: Terminal) -> None:
    for row, classes in enumerate(top):
        if len(top) > 1:
            terminal.line(f"row {row}", "bold")
        width = max(len(each["label"]) for each in classes)
        for each in classes:
            terminal.line(f"{each['label']:{width}}  {each['score']:.4f}")


def _top_classes(
    outputs: Sequence[Details], values: Sequence[Array], labels: dict[int, str], offset: int | None, count: int
) -> list[list[dict[str, Any]]]:
    """For each row of the output that the labels fit."""
    candidates = [pair for pair in zip(outputs, values, strict=True) if pair[1].ndim and pair[1].dtype.kind in "fiu"]
    first, span = min(labels), max(labels) - min(labels) + 1
    for details, value in sorted(candidates, key=lambda pair: abs(pair[1].shape[-1] - span)):
        classes = value.shape[-1]
        numbered_freely = (first > 0 or span > len(labels)) and max(labels) < classes
        if offset is not None or span == classes or numbered_freely:
            start = offset if offset is not None else first if numbered_freely else 0
            rows = dequantize(value, details).reshape(-1, classes)
            return [
                [
                    {"index": i, "label": labels.get(i - start + first, f"class {i}"), "score": float(row[i])}
                    for i in np.argsort(-row, kind="stable")[:count].tolist()
                ]
                for row in rows
            ]
    sizes = " and ".join(str(value.shape[-1]) for _, value in candidates) or "no"
    raise ValueError(
        f"there are {span} labels, but the outputs have {sizes} classes; "
        "--label-offset says which class the first label names (1 if the file lacks a background class)"
    )


def _save(path: Path, arrays: Mapping[str, Array]) -> None:
    """`np.savez` would take some names for its own arguments, and pickle strings."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array.astype(np.bytes_) if array.dtype.hasobject else array, allow_pickle=False)


def _distinct_names(outputs: Sequence[Details]) -> list[str]:
    names = [details["name"] for details in outputs]
    return [name if name and names.count(name) == 1 else f"{name or 'output'}_{i}" for i, name in enumerate(names)]


def _type_name(value: Array) -> str:
    return "string" if value.dtype.hasobject else value.dtype.name


def _quantization(details: Details) -> dict[str, Any]:
    scale, zero_point = details["quantization"] if is_quantized(details) else (None, None)
    return {"scale": scale, "zero_point": zero_point}
