"""Where tensors live, before any address is chosen."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from iree_core.compiler.ir.contents import Contents
from iree_core.compiler.ir.dims import Dim, at_most
from iree_core.tuples import NamedTuple


class Kind(enum.Enum):
    TRANSIENT = enum.auto()  # In an arena, or in a buffer of its own if it outlives a segment.
    CONSTANT = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    STATE = enum.auto()


@dataclass(eq=False)
class Storage:
    size: Dim
    kind: Kind = Kind.TRANSIENT
    position: int = 0  # In the list of inputs, outputs or state.
    contents: Contents | None = None  # Of a constant.
    on_host: bool = False  # A host value, not a buffer.
    mutable: bool = False  # It is overwritten while in use, as variables and loop-carried values are.
    sized_by_steps: bool = False  # `Resize` steps set its size, as for a tensor that grows around a loop.
    home: View | None = None  # Set once it has been placed inside another storage, which saves a copy.

    @staticmethod
    def of(contents: Contents) -> Storage:
        return Storage(contents.size, Kind.CONSTANT, contents=contents)

    def whole(self) -> View:
        return View(self, 0, self.size)


class View(NamedTuple):
    """A range of bytes."""

    storage: Storage
    offset: Dim
    length: Dim

    def slice(self, offset: Dim, length: Dim) -> View:
        return View(self.storage, self.offset + offset, length)

    def may_overlap(self, other: View) -> bool:
        if self.storage is not other.storage:
            return False
        return all(at_most(a.offset + a.length, b.offset) != 1 for a, b in ((self, other), (other, self)))

    def resolved(self) -> View:
        """The same bytes, in the storage that finally holds them."""
        guests, storage = [], self.storage
        while storage.home is not None:
            guests.append((storage, storage.home))
            storage = storage.home.storage
        offset: Dim = 0
        for guest, home in reversed(guests):  # Each moves straight into the last, so that no chain is walked twice.
            offset = offset + home.offset
            guest.home = View(storage, offset, home.length)
        return View(storage, offset + self.offset, self.length) if guests else self
