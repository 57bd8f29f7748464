"""Kernels behind views, dims and values that live on the host."""

from __future__ import annotations

import itertools

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, HostValue, KernelError, kernel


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
def read_resource_of_any_rank(call: Call, resource: HostValue, *, ranks: tuple[int, ...]) -> tuple[Array, Array]:
    value = read_resource(call, resource, rank=0)
    if value.ndim not in ranks:
        raise KernelError(f"the variable has rank {value.ndim}, but the file gives it the ranks {list(ranks)}")
    return value.reshape(value.shape + (1,) * (max(ranks) - value.ndim)), np.array(value.ndim, np.int32)


@kernel
def assign_resource(call: Call, resource: HostValue, x: Array) -> None:
    resource.value = x.copy()


@kernel
def assign_if_unset(call: Call, resource: HostValue, x: Array) -> None:
    if resource.value is None:
        resource.value = x.copy()


@kernel
def mirror(call: Call, x: Array, *, shape: tuple[int, ...]) -> Array:
    fitted = np.zeros(shape, x.dtype)
    fitted.reshape(-1)[: x.size] = x.reshape(-1)[: fitted.size]
    return fitted


@kernel
def assign_unless_mirrored(call: Call, resource: HostValue, x: Array) -> None:
    if resource.value is None or mirror(call, resource.value, shape=x.shape).tobytes() != x.tobytes():
        resource.value = x.copy()
