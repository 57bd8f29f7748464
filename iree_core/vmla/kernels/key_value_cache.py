"""Updates of a language model's cache of keys or values."""

from __future__ import annotations

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, KernelError, kernel


@kernel
def write_entries(call: Call, cache: Array, entries: Array, positions: Array) -> Array:
    result, previous = cache.copy(), -1
    for entry, position in zip(entries[0], positions.tolist(), strict=True):
        if position < previous:
            break
        if not 0 <= position < cache.shape[1]:
            raise KernelError("a position lies outside the cache")
        result[0, position], previous = entry, position
    return result


@kernel
def append_entries(call: Call, cache: Array, entries: Array, positions: Array, origin: Array) -> Array:
    count, capacity = entries.shape[1], cache.shape[1]
    start = int(positions[0]) - int(origin[0])
    if start < 0:
        raise KernelError("cannot specify a position before the cache's first slot")
    dropped = max(start + count - capacity, 0)
    result, kept = cache.copy(), cache[0, dropped:]
    result[0, : len(kept)] = kept
    result[0, start - dropped :][:count] = entries[0]
    return result
