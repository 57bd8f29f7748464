"""Features out of serialised `tf.train.Example` messages."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from iree_core.dtypes import F32, I64, STRING, Array, DType, dtype_name
from iree_core.protobuf import Message
from iree_core.vmla.call import Call, KernelError, kernel, require_moderate
from iree_core.vmla.kernels.sparse import row_coordinates

_FEATURES = _ENTRY = _KEY = _VALUES = 1
_FEATURE = 2
_LIST_OF = {STRING: 1, F32: 2, I64: 3}

_Column = list[list[Any] | None]
"""For each example, the values of one feature, or None if it has none."""


def _features(example: bytes, needing_lists: Container[bytes]) -> dict[bytes, bytes]:
    """Of equal keys, the last counts, unless it is among `needing_lists` and has no list at all."""
    entries = (entry for features in Message(example).messages(_FEATURES) for entry in features.messages(_ENTRY))
    pairs = ((entry.string(_KEY), entry.string(_FEATURE)) for entry in entries)
    return {key: stored for key, stored in pairs if stored or key not in needing_lists}


def _values(stored: bytes | None, key: bytes, dtype: DType) -> list[Any] | None:
    if not stored:
        return None
    if _LIST_OF[dtype] not in (feature := Message(stored)):
        raise KernelError(f"the feature {key!r} does not have the type {dtype_name(dtype)}")
    listed = feature.message(_LIST_OF[dtype])
    if dtype == F32:
        return list(listed.fixed(_VALUES, "<f4"))
    return [*listed.strings(_VALUES)] if dtype == STRING else [*listed.integers(_VALUES)]


def _flattened(column: _Column, dtype: DType) -> tuple[Array, list[int]]:
    rows = [row or [] for row in column]
    return np.array(list(itertools.chain(*rows)), dtype), list(map(len, rows))


def _dense(column: _Column, key: bytes, shape: Sequence[int], default: Array) -> Array:
    """With a first extent of -1, the default pads each row to the longest."""
    size = math.prod(shape[1:] if -1 in shape else shape)
    if -1 in shape:
        values, sizes = _flattened(column, default.dtype)
        if any(count % max(size, 1) for count in sizes):
            raise KernelError(f"the number of values of the feature {key!r} is no multiple of {size}")
        longest = max(sizes, default=0)
        require_moderate(len(column) * longest)
        padded = np.full((len(column), longest), default.reshape(()), default.dtype)
        padded[tuple(row_coordinates(sizes).T)] = values
        return padded.reshape(len(column), longest // max(size, 1), *shape[1:])
    rows = [default.ravel().tolist() if row is None else row for row in column]
    if (wrong := next((row for row in rows if len(row) != size), None)) is not None:
        found = f"has {len(wrong)} values, not {size}" if wrong in column else "is required, but an example lacks it"
        raise KernelError(f"the feature {key!r} {found}")
    return np.array(rows, default.dtype).reshape(len(column), *shape)


@kernel
def parse(
    call: Call, serialized: Array, keys: Array, *defaults: Array, sparse: int, dense_shapes: tuple[tuple[int, ...], ...]
) -> list[Array]:
    """The keys name the sparse, the dense and the ragged features. The results are in TensorFlow's order."""
    dense, ragged = len(defaults), len(keys) - sparse - len(defaults)
    dtypes = [result.dtype for result in [*call.results[sparse : 2 * sparse], *call.results[3 * sparse :]]]
    if len(set(keys)) < len(keys):  # TensorFlow would then find no feature at all.
        raise KernelError(f"the feature {Counter(keys).most_common(1)[0][0]!r} is asked for more than once")
    needing_lists = set(keys[sparse : sparse + dense] if serialized.ndim else keys)
    try:
        examples = [_features(example, needing_lists) for example in serialized.flat]
        columns = [
            [_values(each.get(key), key, dtype) for each in examples] for key, dtype in zip(keys, dtypes, strict=False)
        ]
    except ValueError as error:
        raise KernelError(f"could not parse an example: {error}") from None
    groups: list[list[Array]] = [[] for _ in range(6)]
    indices, values, shapes, tensors, ragged_values, splits = groups
    for number, column in enumerate(columns):
        if sparse <= number < sparse + dense:
            rows = _dense(column, keys[number], dense_shapes[number - sparse], defaults[number - sparse])
            tensors.append(rows if serialized.ndim else rows[0, ...])
            continue
        flat, sizes = _flattened(column, dtypes[number])
        if number < sparse:
            indices.append(row_coordinates(sizes)[:, 1 - serialized.ndim :])
            values.append(flat)
            shapes.append(np.array([*serialized.shape, max(sizes, default=0)], I64))
        else:
            ragged_values.append(flat)
            splits.append(np.cumsum([0, *sizes] if serialized.ndim else [], dtype=dtypes[number + ragged]))
    return list(itertools.chain(*groups))
