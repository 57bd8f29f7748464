"""Reads a list of class names, as people save one."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tflite_shim.metadata.attachments import LARGEST_READ
from tflite_shim.metadata.text import read_lines

_NUMBERED = re.compile(r"(\d{1,9})(\s*[,;:]\s*|[.)]?\s+)(\S.*)")


class _Numbering(NamedTuple):
    names: dict[int, str]
    has_header: bool
    by_one_space: bool  # As in "10 euro", where the number may be part of the name.


class Labels:
    """Names in the order of their classes. In a user's file, a class number may lead each line instead."""

    def __init__(self, lines: Sequence[str], *, may_be_numbered: bool = False) -> None:
        self._lines = lines
        self._numbering = _numbering(lines) if may_be_numbered else None

    def __len__(self) -> int:
        """The number of classes from the first that has a name to the last."""
        return _span(self._names(None))

    def by_class(self, classes: int | None, offset: int | None = None) -> dict[int, str] | None:
        """The names for an output with that many classes, if they fit. `offset` is the class of the first name."""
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


def read_labels(path: Path) -> Labels:
    with path.open("rb") as stream:
        content = stream.read(LARGEST_READ + 1)
    if len(content) > LARGEST_READ:
        raise ValueError(f"{path} is too large for a list of labels: the limit is {LARGEST_READ:,} bytes")
    lines = [line for line in read_lines(content, str(path)) if line]
    if not lines:
        raise ValueError(f"{path} holds no labels")
    return Labels(lines, may_be_numbered=True)


def _numbering(lines: Sequence[str]) -> _Numbering | None:
    """The lines as a table of class numbers and names, if they can be read so."""
    has_header = not _NUMBERED.fullmatch(lines[0])
    rows = lines[has_header:]
    matches = [match for row in rows if (match := _NUMBERED.fullmatch(row))]
    names = {int(match[1]): _last_field(match[3], match[2].strip()) for match in matches}
    if len(names) != len(rows) or len(rows) <= has_header:
        return None
    by_one_space = all(match[2] == " " for match in matches)
    units = {name.removesuffix("s") for name in names.values()}
    are_quantities = by_one_space and 2 * len(units) <= len(names)  # "1 finger", "2 fingers"
    return None if are_quantities else _Numbering(names, has_header, by_one_space)


def _counts_classes(numbering: _Numbering) -> bool:
    """Whether the numbers are those of classes, although the whole lines would fit the output too."""
    numbers = list(numbering.names)
    if numbering.has_header:
        return not numbering.by_one_space or 0 in numbers
    if numbering.by_one_space and numbers == list(range(1, len(numbers) + 1)):
        return False  # Both readings give each class the same line, and this one loses nothing.
    return min(numbers) <= 1 and _span(numbering.names) == len(numbers)


def _span(names: dict[int, str]) -> int:
    return max(names) - min(names) + 1


def _last_field(text: str, delimiter: str) -> str:
    """In a table such as `index,id,name`, the name comes last. A comma and a space are part of a name."""
    if delimiter not in (",", ";") or (f"{delimiter} " in text and '"' not in text):
        return text
    try:
        return next(csv.reader([text], delimiter=delimiter))[-1]
    except csv.Error:
        return text
