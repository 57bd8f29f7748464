"""A bundle as a tree of files, each of which is read only when it is asked for. docs/limits.md states the limits."""

from __future__ import annotations

import contextlib
import functools
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, cast

from iree_core.vm.module_format import is_module_file
from tflite_shim.file import heads
from tflite_shim.file.bundles.sections import Damage, Entry, Kind, Section, expand

__all__ = ["Kind", "Member"]

MOST_FILES = 4096
DEEPEST = 8
LEAST_EXPANSION, EXPANSION_RATIO, MOST_EXPANSION = 64 << 20, 32, 2 << 30
_MOST_LISTED = 32


@dataclass
class _Allowance:
    """What is left for a bundle and for all those in it."""

    expansion_limit: int
    expanded: int = 0
    files: int = 0


class Member:
    """A file in a bundle, or the outermost bundle. Its `path` leads to it."""

    def __init__(self, entry: Entry, container: Section, path: str, depth: int, allowance: _Allowance) -> None:
        self.name, self.size, self.path = entry.name, entry.size, path
        self._entry, self._container, self._depth, self._allowance = entry, container, depth, allowance

    @classmethod
    def outermost(cls, stream: IO[bytes], path: str) -> Member:
        """The path is empty for a bundle in memory."""
        size = stream.seek(0, io.SEEK_END)
        allowance = _Allowance(min(max(LEAST_EXPANSION, EXPANSION_RATIO * size), MOST_EXPANSION))
        return cls(Entry("", Kind.BUNDLE, 0, size, size), Section(stream, 0, size, path), path, 0, allowance)

    @functools.cached_property
    def kind(self) -> Kind:
        if self._entry.kind:
            return self._entry.kind
        head = self._head()
        if heads.is_model(head) or is_module_file(head):
            return Kind.MODEL
        return Kind.BUNDLE if heads.is_bundle(head) else Kind.DATA

    @functools.cached_property
    def members(self) -> dict[str, Member]:
        """Those of a bundle, by name."""
        content, found = self._content(), dict[str, Member]()
        with self._naming_damage():
            if self._depth == DEEPEST:
                raise Damage(f"it lies in {DEEPEST} other bundles, which is past the limit")
            for entry in _read_entries(content):
                self._allowance.files += 1
                if self._allowance.files > MOST_FILES:
                    raise Damage(f"the bundle holds more than the limit of {MOST_FILES:,} files")
                if entry.name in found:
                    raise Damage(f"it holds two files named {entry.name!r}")
                if (missing := entry.start + entry.stored_size - content.size) > 0:
                    raise Damage(f"it is cut short: {entry.name!r} lacks {missing:,} bytes")
                path = f"{self.path}/{entry.name}" if self.path else entry.name
                found[entry.name] = Member(entry, content, path, self._depth + 1, self._allowance)
        return found

    def walk(self) -> Iterator[Member]:
        """All that is in a bundle, and in the bundles in it."""
        for member in self.members.values():
            yield member
            if member.kind is Kind.BUNDLE:
                yield from member.walk()

    def models(self) -> list[Member]:
        return [member for member in self.walk() if member.kind is Kind.MODEL]

    def path_to(self, member: Member) -> str:
        return member.path[len(self.path) :].removeprefix("/")

    def find(self, names: Sequence[str]) -> Member:
        """A file in an archive may have folders in its own name."""
        if not (names := [name for name in names if name not in ("", os.curdir)]):
            return self
        if self.kind is not Kind.BUNDLE:
            raise ValueError(f"Could not open {'/'.join(names)!r} in '{self.path}', which is not a bundle.")
        for count in range(len(names), 0, -1):
            if member := self.members.get("/".join(names[:count])):
                return member.find(names[count:])
        raise ValueError(f"Could not open {'/'.join(names)!r} in '{self.path}'. {self._contents()}")

    def only_model(self) -> Member:
        """The one in a bundle. Any other file stands for itself."""
        if self.kind is not Kind.BUNDLE:
            return self
        models = self.models()
        if len(models) == 1:
            return models[0]
        subject = f"'{self.path}'" if self.path else "The content"
        if not models:
            raise ValueError(f"{subject} is a bundle or a zip archive without a .tflite model. {self._contents()}")
        example = f"{self.path or 'BUNDLE'}/{self.path_to(models[0])}"
        raise ValueError(
            f"{subject} is a bundle of {len(models)} models: {self._listed(models)}. "
            f"Choose one by its path, as in '{example}'."
        )

    def open(self, owner: IO[bytes] | None = None) -> IO[bytes]:
        """A stored file is read where it lies, and a compressed one expands in memory. `owner` is closed with it."""
        content = self._content()
        content.owner = owner
        return cast("IO[bytes]", content)

    def read(self, limit: int) -> bytes:
        if self.size > limit:
            raise ValueError(f"'{self.path}' has {self.size:,} bytes, past the limit of {limit:,}.")
        return self._content().read()

    def _content(self) -> Section:
        entry = self._entry
        with self._naming_damage():
            if not entry.window_bits:
                return self._stored(entry.checksum)
            self._allowance.expanded += entry.size
            if self._allowance.expanded > (limit := self._allowance.expansion_limit):
                raise Damage(f"it expands to {entry.size:,} bytes, which takes the bundle past its limit of {limit:,}")
            expanded = expand(self._stored(), entry.window_bits, entry.size)
            return Section(expanded, 0, entry.size, self.path, entry.checksum)

    def _head(self) -> bytes:
        size = min(heads.HEAD_SIZE, self.size)
        with self._naming_damage():
            if self._entry.window_bits:
                return expand(self._stored(), self._entry.window_bits, size).getvalue()
            return self._stored().read(size)

    def _stored(self, checksum: int | None = None) -> Section:
        if self._entry.obstacle:
            raise Damage(self._entry.obstacle)
        return self._container.part(self._entry.start, self._entry.stored_size, self.path, checksum)

    def _contents(self) -> str:
        members = self.models() or list(self.walk())
        return f"It holds {self._listed(members)}." if members else "It is empty."

    def _listed(self, members: Sequence[Member]) -> str:
        rest = len(members) - _MOST_LISTED
        return ", ".join(repr(self.path_to(each)) for each in members[:_MOST_LISTED]) + f" and {rest} more" * (rest > 0)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            subject = f"'{self.path}'" if self.path else "the bundle"
            raise ValueError(f"Could not read {subject}: {damage}.") from None


def _read_entries(bundle: Section) -> Iterator[Entry]:
    if bundle.read(len(heads.LITERTLM_MAGIC)) == heads.LITERTLM_MAGIC:
        from tflite_shim.file.bundles.litertlm import read_entries
    else:
        from tflite_shim.file.bundles.archives import read_entries
    return read_entries(bundle)
