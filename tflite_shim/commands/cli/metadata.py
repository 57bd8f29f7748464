"""Prints the `metadata` of `inspect`'s report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.file.metadata.records import Normalization

_FIRST_LABELS = 3
_INDENT = 2


def print_metadata(metadata: Mapping[str, Any], terminal: Terminal) -> None:
    terminal.line(" ".join(filter(None, ["Metadata:", metadata["name"], metadata["version"]])), "bold")
    terminal.paragraph(metadata["description"], _INDENT)
    for key, title in (("author", "Author"), ("license", "Licence"), ("anchors", "Anchors")):
        if metadata[key]:
            terminal.paragraph(f"{title}: {metadata[key]}", _INDENT)
    for side in ("input", "output"):
        for position, tensor in enumerate(metadata[f"{side}s"]):
            title = " ".join(filter(None, [side.title(), str(position), tensor["name"] and f"({tensor['name']})"]))
            terminal.paragraph(": ".join(filter(None, [title, "; ".join(_facts(tensor))])), _INDENT)
            terminal.paragraph(tensor["description"], 2 * _INDENT)
    if files := ", ".join(f"{name} ({size:,} bytes)" for name, size in metadata["files"].items()):
        terminal.paragraph(f"Attached: {files}", _INDENT)
    terminal.line()


def _facts(tensor: Mapping[str, Any]) -> Iterator[str]:
    if tensor["content"]:
        yield tensor["content"]
    if tensor["mean"]:
        yield str(Normalization(tensor["mean"], tensor["std"]))
    if tensor["range"]:
        yield "values from {:g} to {:g}".format(*tensor["range"])
    if tensor["sample_rate"]:
        yield f"{tensor['sample_rate']} Hz, {tensor['channels'] or 1} channel(s)"
    if box := tensor["box"]:
        yield f"{box['layout']} in {'pixels' if box['in_pixels'] else 'shares'}, order {list(box['order'])}"
    if labels := tensor["labels"]:
        first = ", ".join(map(repr, labels[:_FIRST_LABELS]))
        yield f"{len(labels)} labels: {first}{', ...' if labels[_FIRST_LABELS:] else ''}"
    if tensor["calibrated"]:
        yield "calibrated"
    if tensor["threshold"] is not None:
        yield f"threshold {tensor['threshold']:g}"
