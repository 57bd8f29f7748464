"""Hash tables that may change. They are plain dicts, and empty at first."""

from __future__ import annotations

from typing import Any

import numpy as np

from iree_core.dtypes import I64, STRING, Array
from iree_core.vmla.call import Call, HostValue, KernelError, kernel


def _entries(table: HostValue) -> dict[Any, Any]:
    if table.value is None:
        table.value = {}
    if not isinstance(table.value, dict):
        raise KernelError("the resource is no hash table")
    return table.value


@kernel
def insert(call: Call, table: HostValue, keys: Array, values: Array, *, replaces_all: bool) -> None:
    entries = _entries(table)
    if replaces_all:
        entries.clear()
    entries.update(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))


@kernel
def remove(call: Call, table: HostValue, keys: Array) -> None:
    entries = _entries(table)
    for key in keys.ravel().tolist():
        entries.pop(key, None)


@kernel
def find(call: Call, table: HostValue, keys: Array, defaults: Array) -> Array:
    entries = _entries(table)
    if entries and isinstance(next(iter(entries.values())), bytes) != (defaults.dtype == STRING):
        raise KernelError("the default differs in type from the values of the hash table")
    found = list(map(entries.get, keys.ravel().tolist(), defaults.ravel().tolist()))
    return np.array(found, STRING if defaults.dtype == STRING else None).astype(defaults.dtype).reshape(keys.shape)


@kernel
def size(call: Call, table: HostValue) -> Array:
    return np.array(len(_entries(table)), I64)
