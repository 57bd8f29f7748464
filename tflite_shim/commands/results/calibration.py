"""Applies the curves by which a model's metadata makes the scores of its classes comparable."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.file.metadata.records import Calibration

_TINY = 1e-16


def calibrated(scores: Array, classes: Array, calibration: Calibration | None) -> Array:
    """`classes` has the class of each score, or broadcasts to that."""
    if calibration is None:
        return scores
    curves = np.vstack([calibration.curves, np.full(4, np.nan)])
    has_row = (classes >= 0) & (classes < len(calibration.curves))
    scale, slope, offset, least = np.moveaxis(curves[np.where(has_row, classes, -1)], -1, 0)
    transformed = scores if calibration.transform == "identity" else np.log(np.maximum(scores, _TINY))
    if calibration.transform == "inverse logistic":
        transformed = transformed - np.log(np.maximum(1 - scores, _TINY))
    return np.where(scores >= least, scale * sigmoid(slope * transformed + offset), calibration.default)


def sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))
