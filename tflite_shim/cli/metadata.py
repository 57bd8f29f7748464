"""Prints the `metadata` of `inspect`'s report."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from tflite_shim.cli.terminal import Terminal
from tflite_shim.metadata.records import Normalization

_FIRST_LABELS = 3
_INDENT = "  "


def print_metadata(metadata: Mapping[str, Any], terminal: Terminal) -> None:
    terminal.line(" ".join(filter(None, ["Metadata:", metadata["name"], metadata["version"]])), "bold")
    _print_paragraph(metadata["description"], 1, terminal)
    for key, title in (("author", "Author"), ("license", "Licence"), ("anchors", "Anchors")):
        if metadata[key]:
            _print_paragraph(f"{title}: {metadata[key]}", 1, terminal)
    for side in ("input", "output"):
        for position, tensor in enumerate(metadata[f"{side}s"]):
            title = " ".join(filter(None, [side.title(), str(position), tensor["name"] and f"({tensor['name']})"]))
            _print_paragraph(": ".join(filter(None, [title, "; ".join(_facts(tensor))])), 1, terminal)
            _print_paragraph(tensor["description"], 2, terminal)
    if files := ", ".join(f"{name} ({size:,} bytes)" for name, size in metadata["files"].items()):
        _print_paragraph(f"Attached: {files}", 1, terminal)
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


def _print_paragraph(text: str, depth: int, terminal: Terminal) -> None:
    indent = _INDENT * depth
    for line in textwrap.wrap(text, terminal.width, initial_indent=indent, subsequent_indent=2 * _INDENT):
        terminal.line(line)
