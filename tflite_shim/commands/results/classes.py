"""Outputs that score a list of classes, or name one."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tflite_shim.commands.results.calibration import calibrated, sigmoid
from tflite_shim.commands.results.evidence import Output, Query, label_of
from tflite_shim.commands.results.records import Choice, Classes

USUAL_TOP = 5


def class_count(output: Output) -> int:
    """A convolution may leave axes of 1 after the classes."""
    shape = output.stored.shape
    return int(shape[1] if len(shape) == 4 and shape[2:] == (1, 1) else shape[-1])


def read_scores(output: Output, names: Mapping[int, str], query: Query) -> Classes:
    count = class_count(output)
    scores = calibrated(output.real.reshape(-1, count), np.arange(count), output.metadata.calibration)
    if count == 1 and names.keys() == {0, 1}:  # One score tells two classes apart.
        chance = sigmoid(scores) if output.maker == "FULLY_CONNECTED" else scores
        scores = np.hstack([1 - chance, chance])
    rows = []
    for row in scores:
        best = np.argsort(-row, kind="stable")[: query.top or USUAL_TOP]
        kept = best if query.threshold is None else best[row[best] >= query.threshold]
        rows.append([Choice(index, label_of(index, names), float(row[index])) for index in kept.tolist()])
    return Classes((output.name,), rows, names)


def read_class_numbers(output: Output, names: Mapping[int, str]) -> Classes:
    numbers = np.atleast_1d(np.rint(output.real)).astype(np.int64)
    rows = numbers.reshape(-1, numbers.shape[-1] if numbers.ndim > 1 else 1).tolist()
    choices = [[Choice(index, label_of(index, names), None) for index in row] for row in rows]
    return Classes((output.name,), choices, names)
