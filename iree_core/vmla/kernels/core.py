"""Kernels behind views, dims and values that live on the host."""

from __future__ import annotations

import itertools

import numpy as np

from iree_core.vmla.call import Call, HostValue, KernelError, kernel
from iree_core.vmla.types import Array


@kernel
def reshape(call: Call, x: Array, *, shape: tuple[int, ...]) -> Array:
    if x.dtype != call.result.dtype:
        x = np.ascontiguousarray(x).reshape(-1).view(call.result.dtype)
    return x.reshape(shape)


@kernel
def from_dims(call: Call, *, values: tuple[int, ...]) -> Array:
    return np.array(values, np.int64).astype(call.result.dtype).reshape(call.result.shape)


@kernel
def unpack_strings(call: Call, text: Array, offsets: Array) -> Array:
    data = text.tobytes()
    strings = [data[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]
    return np.array(strings, object).reshape(call.result.shape)


@kernel
def read_resource(call: Call, resource: HostValue, *, rank: int) -> Array:
    if not isinstance(resource.value, np.ndarray):
        raise KernelError("the variable is read before it is assigned")
    return resource.value


@kernel
def assign_resource(call: Call, resource: HostValue, x: Array) -> None:
    resource.value = x.copy()


@kernel
def assign_if_unset(call: Call, resource: HostValue, x: Array) -> None:
    if resource.value is None:
        resource.value = x.copy()
