"""The `vmla` VM module, through which compiled code calls NumPy kernels."""

from __future__ import annotations

import functools
import math

import numpy as np

from iree_core.dtypes import Array
from iree_core.hal.buffers import Buffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.lists import VmList
from iree_core.vm.module import NativeFunction, NativeModule
from iree_core.vmla.call import HostValue, Kernel, KernelError, find_kernel, run_kernel
from iree_core.vmla.site import CallSite
from iree_core.vmla.types import ArrayType

KERNEL_CONVENTION = "rrrr_v"
"""The site, the dims (the last of which receive those that the kernel reveals), the operands and the results."""


def create_module() -> NativeModule:
    return NativeModule("vmla", _resolve, {"vmla.host_value": HostValue, "vmla.site": CallSite})


def as_native_function(kernel: Kernel) -> NativeFunction:
    return KERNEL_CONVENTION, functools.partial(_call, kernel)


_SUPPORT: dict[str, NativeFunction] = {
    "site.create": ("r_r", lambda rodata: CallSite(bytes(rodata.data))),
    "host_value.create": ("v_r", HostValue),
    "host_value.clear": ("r_v", lambda holder: setattr(holder, "value", None)),
}


def _resolve(name: str) -> NativeFunction | None:
    if name in _SUPPORT:
        return _SUPPORT[name]
    kernel = find_kernel(name)
    if kernel is not None and name == "core.unpack_strings":
        return KERNEL_CONVENTION, functools.partial(_call_once, kernel)
    return None if kernel is None else as_native_function(kernel)


def _call(kernel: Kernel, site: CallSite, dims: VmList, operand_refs: VmList, result_refs: VmList) -> None:
    given = len(dims.items) - len(site.reveals)
    try:
        call, offsets, attributes = site.resolve(dims.items[:given].tolist())
        values = list(map(_read, operand_refs.items, call.operands, offsets))
        arrays = run_kernel(kernel, call, values, attributes)
    except KernelError as error:
        raise VmError(Status.INVALID_ARGUMENT, f"{str(error).rstrip('.')}. {site.failure}".strip()) from error.__cause__
    for ref, array in zip(result_refs.items, arrays, strict=True):
        _write(ref, array)
    for number, (result, axis) in enumerate(site.reveals, given):
        dims[number] = arrays[result].shape[axis]


def _call_once(kernel: Kernel, site: CallSite, dims: VmList, operand_refs: VmList, result_refs: VmList) -> None:
    """For a kernel that makes one constant on the host."""
    (holder,) = result_refs.items
    if site.constant is None:
        _call(kernel, site, dims, operand_refs, result_refs)
        site.constant = holder.value
    holder.value = site.constant


def _read(ref: Buffer | HostValue | None, tensor: ArrayType, offset: int) -> Array | HostValue | None:
    if isinstance(ref, Buffer):
        array = ref.array(tensor.dtype, tensor.shape, offset)
        array.setflags(write=False)
        return array
    if ref is None or tensor.dtype.names:  # Of the types on the host, only RESOURCE has a field.
        return ref
    strings: Array | None = ref.value
    if strings is not None and strings.shape == tensor.shape:
        return strings
    if strings is None or strings.size != math.prod(tensor.shape):  # An input that has not been set.
        return np.full(tensor.shape, b"", object)
    return strings.reshape(tensor.shape)


def _write(ref: Buffer | HostValue, array: Array) -> None:
    if isinstance(ref, Buffer):
        ref.resize(array.nbytes)
        ref.array(array.dtype, array.shape)[...] = array
    else:
        ref.value = array["resource"].flat[0] if array.dtype.names else array
