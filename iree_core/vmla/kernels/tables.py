"""Hash tables, which are plain dicts, and other lookups by key."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from iree_core.dtypes import F32, I64, STRING, U8, Array
from iree_core.vmla.call import Call, HostValue, KernelError, kernel
from iree_core.vmla.kernels.scatter import flat_positions


def _entries(table: HostValue) -> dict[Any, Any]:
    if not isinstance(table.value, dict):
        raise KernelError("the hash table needs to be initialized before it is used")
    return table.value


@kernel
def import_table(call: Call, table: HostValue, keys: Array, values: Array) -> None:
    if table.value is None:
        # Backwards, so that the first of equal keys wins.
        table.value = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True))


@kernel
def find_in_table(call: Call, table: HostValue, keys: Array, default: Array) -> Array:
    entries = _entries(table)
    if entries and isinstance(next(iter(entries)), bytes) != (keys.dtype == STRING):
        raise KernelError("the keys differ in type from those of the hash table")
    found = map(entries.get, keys.ravel().tolist(), itertools.repeat(default.item(0)))
    return np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)


@kernel
def table_size(call: Call, table: HostValue) -> Array:
    return np.array([0 if table.value is None else len(_entries(table))], I64)


@kernel
def sorted_lookup(call: Call, wanted: Array, keys: Array, values: Array) -> tuple[Array, Array]:
    rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    found, hits = values[rows], keys[rows] == wanted
    found[~hits] = b"" if values.dtype == STRING else np.zeros((), values.dtype)
    return found, hits.astype(U8)


@kernel
def sparse_embedding(
    call: Call, ids: Array, indices: Array, weights: Array, table: Array, *, bags: tuple[int, ...], normalization: str
) -> Array:
    rows = table.reshape(len(table), math.prod(table.shape[1:]))[flat_positions(ids[:, None], table.shape[:1])]
    targets = flat_positions(indices[:, :-1], bags)
    sums = np.zeros((math.prod(bags), rows.shape[1]), F32)
    # LiteRT normalises a bag at the end of each run of its entries.
    for start, stop in itertools.pairwise([*np.flatnonzero(np.diff(targets, prepend=-1)), len(targets)]):
        run, bag = weights[start:stop], sums[targets[start]]
        bag += run @ rows[start:stop]
        if normalization != "sum":
            bag /= run.sum() if normalization == "mean" else np.sqrt(run @ run)
    return sums.reshape(call.result.shape)
