"""The VM modules that run operators in Python: `vmla`, and `python` for those that the user has registered."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from iree_core.dtypes import BF16, RESOURCE, Array, DType
from iree_core.hal.device import Device
from iree_core.system import forks
from iree_core.vm.module import NativeFunction, NativeModule
from iree_core.vmla import module as vmla
from iree_core.vmla.call import Call, HostValue, KernelError
from iree_core.vmla.site import CallSite
from tflite_shim.api.python_operators import PythonOperator, registered
from tflite_shim.runtime.element_types import element_type


def host_modules(device: Device) -> list[NativeModule]:
    modules = vmla.create_module(), NativeModule("python", _find_python_operator)
    return [
        NativeModule(each.name, functools.partial(_find_timed, each.lookup, device), each.ref_types) for each in modules
    ]


def _find_timed(lookup: Callable[[str], NativeFunction | None], device: Device, name: str) -> NativeFunction | None:
    found = lookup(name)
    if found is None or found[0] != vmla.KERNEL_CONVENTION:
        return found
    return found[0], functools.partial(_call_timed, found[1], device)


def _call_timed(kernel: Callable[..., None], device: Device, site: CallSite, *arguments: Any) -> None:
    profile = device.active_profile
    if profile is None:
        return kernel(site, *arguments)
    start = profile.now_ns()
    kernel(site, *arguments)
    profile.add_host_call(site, site.label, start, profile.now_ns() - start)


def _find_python_operator(name: str) -> NativeFunction:
    with forks.importing:
        from tflite_shim.file.custom_options import read_custom_options
    found = registered([name]).get(name)
    if found is None:
        raise RuntimeError(f"Encountered unresolved custom op: {name}. Register it with tflite_shim.register_operator.")
    decode = functools.cache(functools.partial(read_custom_options, name))
    return vmla.as_native_function(functools.partial(_compute, found, decode))


def _compute(
    operator: PythonOperator, decode: Callable[[bytes], Any], call: Call, *inputs: Any, name: str, options: bytes
) -> list[Array]:
    try:
        arrays = list(map(_as_argument, inputs))
        returned = operator.compute(arrays, decode(options))
        values = returned if isinstance(returned, list | tuple) else [returned]
        if len(values) != len(call.results):
            raise ValueError(f"expected {len(call.results)} outputs, got {len(values)}")
        return [
            _as_result(value, result.dtype, result.shape) for value, result in zip(values, call.results, strict=True)
        ]
    except Exception as error:
        raise KernelError(f"the Python operator {name} raised {type(error).__name__}: {error}") from error


def _boxed(held: object) -> Array:
    box = np.empty((), object)
    box[()] = held
    return box


def _as_argument(operand: Any) -> Any:
    if isinstance(operand, HostValue):
        return _boxed(operand.value)
    return operand.view(element_type("BFLOAT16")) if operand is not None and operand.dtype == BF16 else operand


def _as_result(value: Any, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype == BF16:
        return np.asarray(value).astype(np.float32, casting="same_kind").astype(element_type("BFLOAT16")).view(BF16)
    if dtype != RESOURCE:
        return np.asarray(value).astype(dtype, casting="same_kind")
    is_boxed = isinstance(value, np.ndarray) and value.dtype == object and value.size == 1
    handle = np.empty(shape, RESOURCE)
    handle["resource"] = _boxed(value.item() if is_boxed else value)
    return handle
