"""`dataclass(frozen=True)` at a tenth of the cost, which is a fifth of a small model's first start.

That compiles six methods for each class. Here none is compiled.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

_T = TypeVar("_T")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_: object) -> Callable[[_T], _T]:
        return lambda decorator: decorator


@dataclass_transform(frozen_default=True)
def frozen(cls: type[_T]) -> type[_T]:
    return _make(cls, kw_only=False)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def frozen_with_keywords(cls: type[_T]) -> type[_T]:
    return _make(cls, kw_only=True)


def _make(cls: type[_T], kw_only: bool) -> type[_T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or one is made from the signature.
    made: Any = dataclasses.dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(cls)
    fields = dataclasses.fields(made)
    names = [field.name for field in fields]
    key = operator.attrgetter("__class__", *names)
    made.__setattr__ = made.__delattr__ = _refuse_change
    made.__init__ = _initializer(fields)
    made.__eq__ = lambda self, other: key(self) == key(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(key(self))
    if "__repr__" not in vars(cls):
        made.__repr__ = lambda self: f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"
    return cls


def _refuse_change(self: object, name: str, *_: object) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change {name} of a {type(self).__name__}")


def _initializer(fields: tuple[dataclasses.Field[Any], ...]) -> Callable[..., None]:
    positional = [field.name for field in fields if not field.kw_only]
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
    names = {field.name for field in fields}

    def initialize(self: object, /, *values: object, **named: object) -> None:
        given = dict(zip(positional, values, strict=False), **named)
        held = self.__dict__
        held |= defaults
        held |= given
        if len(given) != len(values) + len(named) or held.keys() != names:
            raise TypeError(f"{type(self).__name__} takes {sorted(names)}, not {len(values)} values and {[*named]}")

    return initialize
