"""Prints what a model found."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.families import families
from tflite_shim.commands.prediction import Prediction
from tflite_shim.commands.results.classes import USUAL_TOP
from tflite_shim.commands.results.evidence import Output
from tflite_shim.commands.results.records import Classes, Detections, OutputImage, Result, Segmentation
from tflite_shim.commands.results.summaries import summary

_MOST_ROWS = 100
_MOST_VALUES = 200
_SUM_TOLERANCE = 0.05
_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}


def print_findings(results: Sequence[Result], outputs: Sequence[Output], terminal: Terminal) -> None:
    """The results, and then the values of the outputs that are part of none."""
    items = Counter(result.outputs for result in results)
    explained = {name for names in items for name in names}
    rest = [output for output in outputs if output.name not in explained]
    for result in results[:_MOST_ROWS]:
        title = [", ".join(result.outputs)] if len(items) > 1 else []
        title += [f"item {result.item}"] if not isinstance(result, Classes) and items[result.outputs] > 1 else []
        if title:
            terminal.line(", ".join(title), "bold")
        _print_result(result, terminal)
    _print_left_out(len(results), terminal)
    for name, members in families(rest, lambda output: output.name, _form):
        terminal.line(f"{name}: {_form(members[0])}", "bold")
        if len(members) == 1:
            _print_values(members[0], terminal)


def row_text(found: Prediction, top: int) -> str:
    """All of one sample among many, with its `top` classes."""
    if found.error:
        return f"error: {found.error}"
    return summary(found.results, top) or "; ".join(map(_value_text, found.tensors[:USUAL_TOP]))


def _value_text(output: Output) -> str:
    if not output.is_numeric or output.stored.size <= USUAL_TOP:
        values = output.real if output.quantization[0] else output.stored
        return " ".join(np.array2string(values.ravel(), precision=4, threshold=USUAL_TOP).split())
    real = output.real.ravel()
    return f"from {real.min():.4g} to {real.max():.4g}, the largest at [{real.argmax()}]"


def _print_result(result: Result, terminal: Terminal) -> None:
    match result:
        case Classes():
            _print_classes(result, terminal)
        case Detections():
            _print_detections(result, terminal)
        case Segmentation():
            shares = ([each.label, _percentage(each.share)] for each in result.classes)
            terminal.table(["Class", "Share"], shares)
        case OutputImage():
            terminal.line(f"An image of {result.width}x{result.height} pixels, {_COLOURS[result.channels]}.")


def _print_classes(result: Classes, terminal: Terminal) -> None:
    for number, row in enumerate(result.rows[:_MOST_ROWS]):
        if len(result.rows) > 1:
            terminal.line(f"row {number}", "bold")
        width = max((len(each.label) for each in row), default=0)
        for each in row:
            terminal.line(each.label if each.score is None else f"{each.label:{width}}  {each.score:.4f}")
        if not row:
            terminal.line("No class reaches the threshold.")
    _print_left_out(len(result.rows), terminal)


def _print_detections(result: Detections, terminal: Terminal) -> None:
    if result.detections:
        rows = ([each.label, f"{each.score:.2f}", *dataclasses.astuple(each.box)] for each in result.detections)
        terminal.table(["Label", "Score", "Left", "Top", "Right", "Bottom"], rows)
        terminal.line(f"Boxes are in pixels of {result.width}x{result.height}.")
    else:
        terminal.line(f"No detection scores {result.threshold:g} or more.")
    if (next_best := result.best_rejected) and next_best.score > 0:
        terminal.line(f"A lower --threshold shows more; the next scores {next_best.score:.2f}.")


def _print_values(output: Output, terminal: Terminal) -> None:
    stored = output.stored
    terminal.text(np.array2string(stored, precision=5, suppress_small=True, threshold=_MOST_VALUES))
    if not output.is_numeric or not stored.size:
        return
    real, is_quantized = output.real.ravel(), output.quantization[0] is not None
    is_vector = stored.ndim > 0 and real.size == stored.shape[-1] > 1
    are_chances = is_vector and real.min() >= 0 and abs(real.sum() - 1) < _SUM_TOLERANCE
    if stored.size <= _MOST_VALUES and not is_quantized and not are_chances:
        return
    text = f"from {real.min():.5g} to {real.max():.5g}" if real.size > 1 else f"{real[0]:.5g}"
    if is_vector:
        largest = np.argsort(-real, kind="stable")[:USUAL_TOP]
        text += f"; the largest are {', '.join(f'[{index}] {real[index]:.4g}' for index in largest)}"
    terminal.line(f"{'Real values' if is_quantized else 'Values'}: {text}.")
    if are_chances and not output.holds_indices:
        terminal.line("They add up to 1. If they score classes, --labels FILE names those.")


def _print_left_out(count: int, terminal: Terminal) -> None:
    if count > _MOST_ROWS:
        terminal.line(f"And {count - _MOST_ROWS:,} more, which --json gives.")


def _form(output: Output) -> str:
    scale, zero_point = output.quantization
    scaling = f", scale {scale:.6g}, zero point {zero_point}" if scale else ""
    return f"{output.type_name}{list(output.stored.shape)}{scaling}"


def _percentage(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"
