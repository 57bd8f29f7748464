"""Plausible random inputs."""

from __future__ import annotations

import numpy as np

from iree_core.vmla.types import Array, DType
from tflite_shim.file.records import Subgraph

_WORDS = np.array([b"one", b"two", b"three", b"", "na\u00efve".encode()], object)
_SAMPLE_RATE = 16000
_PASS_THROUGH = ("RESHAPE", "CAST", "SQUEEZE", "EXPAND_DIMS")
_PATCH = 8


def seeded_input(rng: np.random.Generator, shape: tuple[int, ...], dtype: DType, integers: range = range(2)) -> Array:
    """Narrow integers cover their whole range; wide ones, which are mostly indices, come from `integers`."""
    if dtype.kind in "SO":
        return np.array(rng.choice(_WORDS, shape), object)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        return np.asarray(rng.integers(integers.start, integers.stop, shape), dtype)
    is_image = len(shape) == 4 and shape[3] in (1, 3) and min(shape[1:3]) >= _PATCH
    unit = _patchwork(rng, shape) if is_image else rng.random(shape)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(np.rint(limits.min + unit * (limits.max - limits.min)), dtype)
    return np.asarray(unit if is_image else 2 * unit - 1, dtype)


def integer_range(subgraph: Subgraph, index: int) -> range:
    """The values that suit an integer input, judging by the operators that read it."""
    aliases, tables = {index}, []
    for operator in subgraph.operators:
        first, second = (*operator.inputs, -1, -1)[:2]
        if operator.name in _PASS_THROUGH and first in aliases:
            aliases.update(operator.outputs)
        elif operator.name == "Mfcc" and second in aliases:
            return range(_SAMPLE_RATE, _SAMPLE_RATE + 1)
        elif operator.name == "GATHER" and second in aliases and operator.options.axis == 0:
            tables.append(subgraph.tensors[first])
        elif operator.name == "EMBEDDING_LOOKUP" and first in aliases:
            tables.append(subgraph.tensors[second])
    rows = [table.shape[0] for table in tables if table.shape and table.data is not None]
    return range(max(min(rows, default=2), 1))


def _patchwork(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Coloured squares with a little noise. Networks give nearly one answer for all white noise."""
    batch, height, width, channels = shape
    side = max(height, width) // _PATCH
    coarse = rng.random((batch, height // side + 1, width // side + 1, channels))
    patches = coarse[:, np.arange(height) // side][:, :, np.arange(width) // side]
    return np.asarray(0.85 * patches + 0.15 * rng.random(shape))
