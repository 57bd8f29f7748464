"""Plausible random inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array, DType
from tflite_shim.commands.inputs.audio import USUAL_SAMPLE_RATE
from tflite_shim.commands.inputs.uses import Use, input_uses
from tflite_shim.file.records import Subgraph
from tflite_shim.runtime.details import Details

_WORDS = np.array([b"one", b"two", b"three", b"", "na\u00efve".encode()], object)
_PATCH = 8


def with_seeded_inputs(
    rng: np.random.Generator, inputs: Sequence[Details], given: Mapping[int, Array], graph: Subgraph | None
) -> list[Array]:
    """A value for each input: the one `given` for its position, or one that suits the operators that read it."""
    uses = input_uses(graph, inputs) if graph else [Use()] * len(inputs)
    first_position, values = _first_position(inputs, uses, given), []
    for position, (details, use) in enumerate(zip(inputs, uses, strict=True)):
        shape, dtype = tuple(details["shape"].tolist()), np.dtype(details["dtype"])
        if position in given:
            values.append(given[position])
        elif use.is_sample_rate:
            values.append(np.full(shape, USUAL_SAMPLE_RATE, dtype))
        elif use.is_position:
            values.append(np.resize(first_position + np.arange(shape[-1] if shape else 1), shape).astype(dtype))
        elif use.fixed is not None and use.fixed.shape == shape:
            values.append(use.fixed.astype(dtype))
        elif use.is_mask:
            values.append(_causal_mask(shape, dtype, first_position))
        else:
            values.append(seeded_input(rng, shape, dtype, range(use.table_rows or 2)))
    return values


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


def _first_position(inputs: Sequence[Details], uses: Sequence[Use], given: Mapping[int, Array]) -> int:
    """That of a given input. Otherwise one token meets a half-full cache, and several start a text.

    After a random cache, the differences between kernel sets would grow with each token.
    """
    room = []
    for position, (details, use) in enumerate(zip(inputs, uses, strict=True)):
        shape = details["shape"].tolist() or [1]
        if use.is_position and position in given and given[position].size:
            return int(given[position].flat[0])
        if use.is_position:
            room += [limit if shape[-1] == 1 else 0 for limit in (use.cache_length, use.table_rows) if limit]
        elif use.is_mask:
            room.append(shape[-1] if shape[-2] == 1 else 0)
    return min(room, default=0) // 2


def _causal_mask(shape: tuple[int, ...], dtype: DType, first_position: int) -> Array:
    """Each query sees the keys up to its own."""
    *_, queries, keys = shape
    is_visible = np.arange(keys) <= max(first_position, 0) + np.arange(queries)[:, None]
    return np.broadcast_to(np.where(is_visible, 0, -np.inf), shape).astype(dtype, order="C")


def _patchwork(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Coloured squares with a little noise. Networks give nearly one answer for all white noise."""
    batch, height, width, channels = shape
    side = max(height, width) // _PATCH
    coarse = rng.random((batch, height // side + 1, width // side + 1, channels))
    patches = coarse[:, np.arange(height) // side][:, :, np.arange(width) // side]
    return np.asarray(0.85 * patches + 0.15 * rng.random(shape))
