"""The protocol between NumPy kernels and their callers."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from iree_core.vmla.types import ArrayType

Kernel = Callable[..., Any]
_K = TypeVar("_K", bound=Kernel)
_KERNELS: dict[str, Kernel] = {}
_MOST_ELEMENTS = 2**31 - 1
_PACKAGE = "iree_core.vmla.kernels."


class KernelError(Exception):
    """The data is wrong, as with an index out of range. The caller adds the operator's name."""


class HostValue:
    """Holds what has no place in a buffer: an array of strings, a hash table, a generator's state."""

    __slots__ = ("value",)

    def __init__(self, value: Any = None) -> None:
        self.value = value


class Call(NamedTuple):
    """A kernel's first argument. An omitted operand is described as an empty tensor, and passed as None."""

    operands: Sequence[ArrayType]
    results: Sequence[ArrayType]

    @property
    def result(self) -> ArrayType:
        return self.results[0]

    def require_moderate_results(self) -> None:
        """Data may have decided their shapes."""
        for promised in self.results:
            require_moderate(abs(math.prod(promised.shape)))


def kernel(function: _K) -> _K:
    """Registers `function(call, *operands, **attributes)` as "module.function".

    It returns an array, or a sequence of them, and leaves its operands unchanged. Compiled modules refer to kernels
    by name and keyword, so neither may change without a migration of the module format.
    """
    _KERNELS[f"{function.__module__.removeprefix(_PACKAGE)}.{function.__name__}"] = function
    return function


def registered_kernels() -> Mapping[str, Kernel]:
    """Those of the modules that have been imported."""
    return _KERNELS


def find_kernel(name: str) -> Kernel | None:
    family = name.partition(".")[0]
    if name not in _KERNELS and family.isidentifier():
        try:
            importlib.import_module(_PACKAGE + family)
        except ModuleNotFoundError as error:
            if error.name != _PACKAGE + family:
                raise
    return _KERNELS.get(name)


def require_moderate(count: float) -> None:
    if not count <= _MOST_ELEMENTS:
        raise KernelError(f"the result would have {count} elements, and the limit is {_MOST_ELEMENTS}")


def run_kernel(function: Kernel, call: Call, operands: Sequence[Any], attributes: Mapping[str, Any]) -> list[Array]:
    """Runs a kernel and holds its results to the shapes that were promised."""
    with np.errstate(all="ignore"):
        returned = function(call, *operands, **attributes)
    if type(returned) is np.ndarray and [(returned.dtype, returned.shape, None)] == call.results:
        return [returned]
    values = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
    if len(values) != len(call.results):
        raise KernelError(f"expected {len(call.results)} results, got {len(values)}")
    arrays = [np.asarray(value, object) if isinstance(value, bytes) else np.asarray(value) for value in values]
    for array, promised in zip(arrays, call.results, strict=True):
        fits = (want in (got, -1) for got, want in zip(array.shape, promised.shape, strict=True))
        if array.ndim != len(promised.shape) or not all(fits) or array.dtype != promised.dtype:
            raise KernelError(
                f"expected a result of {promised.dtype}{list(promised.shape)}, got {array.dtype}{list(array.shape)}"
            )
    return arrays
