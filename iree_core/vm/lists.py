"""`vm.list`: a resizable list of values, refs or both, which checks what is stored."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from iree_core.vm.errors import Status, VmError
from iree_core.vm.types import F32, I32, I64, INTEGER_RANGES, REF, RefType, Type

ElementType = Type | RefType | None

MAX_SIZE = 2**28
"""No list grows past this, so that a damaged size fails alike in Python and in C."""

_NUMBERS = (int, float)


class VmList:
    """A typed list.

    `element_type` is `I32`, `I64` or `F32` for values, `REF` for any refs, a `RefType` for refs of that type, or
    None for a variant list, which holds both values and refs. New elements are zero or null.

    `items` is the storage: an `array.array` for values, otherwise a Python list. It is resized in place and must
    never be rebound, because the `*_view` attributes, which emitted code subscripts, alias it wherever an access
    needs no further check.
    """

    __slots__ = ("element_type", "f32_view", "i32_view", "i64_view", "items", "ref_store_view", "ref_view")

    def __init__(self, element_type: ElementType = None, items: Iterable[Any] = ()) -> None:
        self.element_type = element_type
        self.items: Any
        self.i32_view = self.i64_view = self.f32_view = self.ref_view = self.ref_store_view = _MISMATCH
        try:
            if element_type is I64:
                self.items = self.i64_view = array("q", items)
            elif element_type is I32:
                self.items = self.i32_view = array("i", items)
            elif element_type is F32:
                self.items = self.f32_view = array("f", items)
            else:
                self._hold_objects([_checked(element_type, item) for item in items])
        except (TypeError, OverflowError) as error:
            raise VmError(Status.INVALID_ARGUMENT, f"cannot fill a list of {element_type}: {error}") from None

    def _hold_objects(self, items: list[Any]) -> None:
        self.items = items
        if self.element_type is None:
            self.i32_view, self.i64_view, self.f32_view, self.ref_view = (_CheckedView(items, each) for each in Type)
            self.ref_store_view = items
        else:
            self.ref_view = items
            self.ref_store_view = items if self.element_type is REF else _CheckedView(items, self.element_type)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        yield from self.items

    def __repr__(self) -> str:
        return f"<vm.list of {self.element_type or 'variant'} {list(self.items)}>"

    def __getitem__(self, index: int) -> Any:
        return self.items[self._checked_index(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self.items[self._checked_index(index)] = _checked(self.element_type, value)

    def append(self, value: Any) -> None:
        self.items.append(_checked(self.element_type, value))

    def resize(self, size: int) -> None:
        items = self.items
        missing = size - len(items)
        if not missing:
            return
        if not 0 <= size <= MAX_SIZE:
            raise VmError(Status.OUT_OF_RANGE, f"a list cannot have {size} elements")
        if missing < 0:
            del items[size:]
        elif type(items) is list:
            items.extend([None] * missing)
        else:
            items.frombytes(bytes(missing * items.itemsize))

    def _checked_index(self, index: int) -> int:
        if not 0 <= index < len(self.items):
            raise VmError(Status.OUT_OF_RANGE, f"index {index} is outside a list of {len(self.items)} elements")
        return index


def _checked(element_type: ElementType, value: Any) -> Any:
    if element_type is None:
        fits = not isinstance(value, int) or int(value) in INTEGER_RANGES[I64]
    elif element_type is REF:
        fits = not isinstance(value, _NUMBERS)
    elif isinstance(element_type, RefType):
        fits = value is None or isinstance(value, element_type.python_class)
    elif element_type is F32:
        fits = isinstance(value, float)
    else:
        fits = hasattr(value, "__index__") and value.__index__() in INTEGER_RANGES[element_type]
    if not fits:
        raise VmError(Status.INVALID_ARGUMENT, f"expected a list element of type {element_type}, got {value!r}")
    return value


class _CheckedView:
    """Access as one type to storage that could hold others."""

    __slots__ = ("_items", "_type")

    def __init__(self, items: list[Any], element_type: ElementType) -> None:
        self._items = items
        self._type = element_type

    def __getitem__(self, index: int) -> Any:
        if index >= len(self._items):
            raise VmError(Status.OUT_OF_RANGE, "list index out of range")
        return _checked(self._type, self._items[index])

    def __setitem__(self, index: int, value: Any) -> None:
        if index >= len(self._items):
            raise VmError(Status.OUT_OF_RANGE, "list index out of range")
        self._items[index] = _checked(self._type, value)


class _MismatchedView:
    """Access as a type that the list does not hold."""

    def __getitem__(self, index: int) -> Any:
        raise VmError(Status.INVALID_ARGUMENT, "the list holds elements of another type")

    def __setitem__(self, index: int, value: Any) -> None:
        self[index]


_MISMATCH: Any = _MismatchedView()
