"""What emitted Python calls: the slow paths and the operations that Python has no operator for."""

from __future__ import annotations

import math
from array import array
from typing import TYPE_CHECKING, Any

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.errors import Status, VmError, fill_placeholders
from iree_core.vm.lists import ElementType, VmList
from iree_core.vm.types import F32, I32, I64, INTEGER_RANGES, REF, RefType, Type

if TYPE_CHECKING:
    from iree_core.vm.instance import Instance

_F32_PRECISION = 24


def wrap(value: int, type_: Type) -> int:
    half = INTEGER_RANGES[type_].stop
    return (value + half) % (2 * half) - half


def check_overflow(value: int, type_: Type) -> int:
    if value not in INTEGER_RANGES[type_]:
        raise VmError(Status.RESOURCE_EXHAUSTED, "a size overflows 64 bits")
    return value


def truncating_div(a: int, b: int) -> int:
    if b == 0:
        raise VmError(Status.INVALID_ARGUMENT, "integer division by zero")
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def truncating_rem(a: int, b: int) -> int:
    return a - truncating_div(a, b) * b


def round_f32(value: float) -> float:
    return array("f", (value,))[0]


def divide_f32(a: float, b: float) -> float:
    return round_f32(a / b) if b else a * math.copysign(math.inf, b)


def floor_f32(value: float) -> float:
    return math.copysign(math.floor(value), value) if math.isfinite(value) else value


def integer_to_f32(value: int) -> float:
    # Going through a double would round twice. Folding the lowest bits into one sticky bit first makes that exact.
    magnitude = abs(value)
    excess = max(magnitude.bit_length() - 2 * _F32_PRECISION, 0)
    sticky = magnitude % (1 << excess) != 0
    return round_f32(math.copysign((magnitude >> excess | sticky) << excess, value))


def saturate(value: float, type_: Type) -> int:
    limits = INTEGER_RANGES[type_]
    return 0 if math.isnan(value) else int(min(max(value, limits.start), limits.stop - 1))


def new_list(element_type: ElementType, size: int) -> VmList:
    result = VmList(element_type)
    result.resize(size)
    return result


def ref_type(instance: Instance, name: str) -> RefType:
    descriptor = instance.lookup_type(name)
    if descriptor is None:
        raise VmError(Status.NOT_FOUND, f"ref type {name!r} is not registered")
    return descriptor


def buffer_length(buffer: object) -> int:
    if not isinstance(buffer, VmBuffer):
        raise VmError(Status.INVALID_ARGUMENT, "expected a vm.buffer")
    return len(buffer)


def convert(value: Any, type_: Type) -> Any:
    """`value` as a register of `type_` holds it."""
    if type_ is REF:
        if not isinstance(value, (int, float)):
            return value
    elif type_ is F32:
        if hasattr(value, "__float__"):
            return round_f32(float(value))
    elif hasattr(value, "__index__") and value.__index__() in INTEGER_RANGES[type_]:
        return int(value)
    raise VmError(Status.INVALID_ARGUMENT, f"expected a value of type {type_}, got {value!r}")


def failure(status: int, message: str, *values: int) -> VmError:
    return VmError(Status(status), fill_placeholders(message, values))


def translate(error: Exception) -> None:
    """Turn an error of emitted code itself, which leaves its checks to Python, into the VM's. A callee's is kept."""
    if error.__traceback__ is None or error.__traceback__.tb_next is not None:
        return
    if isinstance(error, IndexError):
        raise VmError(Status.OUT_OF_RANGE, "list index out of range") from None
    if isinstance(error, ZeroDivisionError):
        raise VmError(Status.INVALID_ARGUMENT, "integer division by zero") from None
    raise VmError(Status.INVALID_ARGUMENT, "expected a vm.list") from None


_FUNCTIONS = (
    *(wrap, check_overflow, truncating_div, truncating_rem, round_f32, divide_f32, floor_f32, integer_to_f32),
    *(saturate, new_list, ref_type, buffer_length, convert, failure, translate),
)
NAMESPACE: dict[str, Any] = {
    **{function.__name__: function for function in _FUNCTIONS},
    **{type_.name: type_ for type_ in (I32, I64, F32, REF)},
    "NUMBERS": frozenset((int, float, bool)),
    "inf": math.inf,
    "nan": math.nan,
}
"""The names that emitted code can use, besides those of its own module."""
