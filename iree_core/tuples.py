"""`typing.NamedTuple` at a fifth of the cost, since a start makes up to a hundred such classes.

That one compiles each field's annotation, which nothing here reads, and a constructor, which many starts never call.
"""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    _Field = collections._tuplegetter  # What `namedtuple` uses. A property is read at half the speed.

    class _Record(tuple):
        __slots__ = ()
        _make = classmethod(tuple.__new__)

        def __new__(cls, /, *values, **named):
            names = ", ".join(cls._fields)
            new = eval(f"lambda _cls, {names}: _new(_cls, ({names},))", {"_new": tuple.__new__})
            new.__defaults__, new.__qualname__ = tuple(cls._field_defaults.values()), cls.__qualname__
            cls.__new__ = staticmethod(new)
            return new(cls, *values, **named)

        def _replace(self, /, **changes):
            changed = self._make(map(changes.pop, self._fields, self))
            if changes:
                raise ValueError(f"{type(self).__name__} has no fields {list(changes)}")
            return changed

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(map('{}={!r}'.format, self._fields, self))})"

        def __getnewargs__(self):
            return tuple(self)

    class _Maker(type):
        def __new__(cls, name, bases, body):
            made = type(name, (_Record,), {**body, "__slots__": ()})
            made._fields = made.__match_args__ = tuple(made.__annotations__)
            made._field_defaults = {field: body[field] for field in made._fields if field in body}
            for position, field in enumerate(made._fields):
                setattr(made, field, _Field(position, None))
            return made

    NamedTuple = type.__new__(_Maker, "NamedTuple", (), {})
