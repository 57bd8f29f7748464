"""Finds and replaces the dims inside an operator's or a kernel's fields."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from iree_core.compiler.ir.dims import Expr
from iree_core.vmla.types import Quantization

_T = TypeVar("_T")


def replace_leaves(value: _T, kinds: type | tuple[type, ...], replace: Callable[[Any], Any]) -> _T:
    """`value` with each instance of `kinds` replaced, however deep in tuples and dataclasses it lies."""
    if isinstance(value, kinds):
        return cast(_T, replace(value))
    item: Any = value
    if (names := _field_names(item.__class__)) is None:
        return value
    old = [getattr(item, name) for name in names] if names else item
    new = [each if each is None or type(each) is str else replace_leaves(each, kinds, replace) for each in old]
    if all(map(operator.is_, new, old)):
        return value
    if names:
        return _with_fields(value, zip(names, new, strict=True))
    return cast(_T, getattr(item, "_make", tuple)(new))


@functools.cache
def _field_names(kind: type) -> tuple[str, ...] | None:
    """Empty for a tuple, and None for what has nothing inside."""
    if issubclass(kind, tuple):
        return None if issubclass(kind, Quantization) else ()
    return (dataclasses.is_dataclass(kind) and tuple(field.name for field in dataclasses.fields(kind))) or None


def symbols_in(value: object) -> set[Expr]:
    found: set[Expr] = set()

    def note(dim: Expr) -> Expr:
        found.update(dim.symbols)
        return dim

    replace_leaves(value, Expr, note)
    return found


def _with_fields(value: _T, fields: Iterable[tuple[str, Any]]) -> _T:
    """Like `dataclasses.replace`, but without validation that expects real dims, and without cached properties."""
    result = object.__new__(type(value))
    for name, item in fields:
        object.__setattr__(result, name, item)
    return result
