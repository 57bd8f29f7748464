"""Reads a list of class names, as people save one."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from iree_core.system.paths import LongPath
from tflite_shim.commands.inputs.numbering import Numbering, find_numbering
from tflite_shim.file.metadata.attachments import LARGEST_READ
from tflite_shim.file.metadata.text import read_lines

LabelSource: TypeAlias = str | os.PathLike[str] | Sequence[str]
"""A file, or the names themselves."""


class Labels:
    """Names in the order of their classes. In a user's file, each may come with its class number instead."""

    def __init__(self, lines: Sequence[str], *, may_be_numbered: bool = False) -> None:
        self._lines = lines
        self._fitted: dict[tuple[int | None, int | None], dict[int, str] | None] = {}
        self._numbering = find_numbering(lines) if may_be_numbered else None

    def __len__(self) -> int:
        """The number of classes from the first that has a name to the last."""
        return _span(self._numbering.names) if self._numbering else len(self._lines)

    def by_class(self, classes: int | None, offset: int | None = None) -> dict[int, str] | None:
        """The names for an output with that many classes, if they fit. `offset` is the class of the first name."""
        if (classes, offset) not in self._fitted:
            self._fitted[classes, offset] = self._fit(classes, offset)
        return self._fitted[classes, offset]

    def _fit(self, classes: int | None, offset: int | None) -> dict[int, str] | None:
        names = self._names(classes)
        first, span = min(names), _span(names)
        if offset is None:
            names_some_classes = (first > 0 or span > len(names)) and max(names) < (classes or 0)
            if classes is None or names_some_classes:
                offset = first
            elif span == classes:
                offset = 0
            else:
                return None
        return {number - first + offset: name for number, name in names.items() if name}

    def _names(self, classes: int | None) -> dict[int, str]:
        numbering = self._numbering
        if numbering is None or (classes == len(self._lines) and not _counts_classes(numbering)):
            return dict(enumerate(self._lines))
        return numbering.names


@functools.lru_cache(maxsize=8)
def own_labels(names: tuple[str, ...]) -> Labels:
    """Those of a model's metadata, which each of many samples asks for."""
    return Labels(names)


def labels_from(source: LabelSource | None) -> Labels | None:
    if isinstance(source, str | os.PathLike):
        return read_labels(LongPath(source))
    return None if source is None or not len(source) else Labels([str(name) for name in source])


def read_labels(path: Path) -> Labels:
    with path.open("rb") as stream:
        content = stream.read(LARGEST_READ + 1)
    if len(content) > LARGEST_READ:
        raise ValueError(f"{path} is too large for a list of labels: the limit is {LARGEST_READ:,} bytes")
    lines = [line for line in read_lines(content, str(path)) if line]
    if not lines:
        raise ValueError(f"{path} holds no labels")
    return Labels(lines, may_be_numbered=True)


def _counts_classes(numbering: Numbering) -> bool:
    """Whether the numbers are those of classes, although the whole lines would fit the output too."""
    numbers = list(numbering.names)
    if numbering.by_one_space and numbers == list(range(1, len(numbers) + 1)):
        return False  # Whole lines lose nothing, and without a header each goes to the same class either way.
    return numbering.has_column_titles or (min(numbers) <= 1 and _span(numbering.names) == len(numbers))


def _span(names: dict[int, str]) -> int:
    return max(names) - min(names) + 1
