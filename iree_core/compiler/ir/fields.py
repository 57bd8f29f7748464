"""Finds and replaces the dims inside an operator's or a kernel's fields."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, cast

from iree_core.compiler.ir.dims import Expr
from iree_core.vmla.types import Quantization

_T = TypeVar("_T")


def replace_leaves(value: _T, kinds: type | tuple[type, ...], replace: Callable[[Any], Any]) -> _T:
    """`value` with each instance of `kinds` replaced, however deep in tuples and dataclasses it lies."""
    result: Any = value
    if isinstance(value, kinds):
        result = replace(value)
    elif isinstance(value, tuple) and not isinstance(value, Quantization):
        items = [replace_leaves(item, kinds, replace) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            result = getattr(value, "_make", tuple)(items)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        new = {name: replace_leaves(item, kinds, replace) for name, item in old.items()}
        if any(new[name] is not item for name, item in old.items()):
            result = _with_fields(value, new)
    return cast(_T, result)


def symbols_in(value: object) -> set[Expr]:
    found: set[Expr] = set()

    def note(dim: Expr) -> Expr:
        found.update(dim.symbols)
        return dim

    replace_leaves(value, Expr, note)
    return found


def _with_fields(value: _T, fields: dict[str, Any]) -> _T:
    """Like `dataclasses.replace`, but without validation that expects real dims, and without cached properties."""
    result = copy.copy(value)
    getattr(result, "__dict__", {}).clear()
    for name, item in fields.items():
        object.__setattr__(result, name, item)
    return result
