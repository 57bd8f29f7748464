"""Finds the class numbers in a list of labels: before each name, or in a column of a table."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

from iree_core.tuples import NamedTuple

_NUMBERED = re.compile(r"(\d{1,9})(\s*:\s*|[.)]?\s+)(\S.*)")
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:\.0+)?")
_DELIMITERS = "\t;,"
_NAME_TITLES = ("display_name", "name", "class_name", "label", "class", "category")
_MOST_HEADER_ROWS = 5


class Numbering(NamedTuple):
    names: dict[int, str]
    has_column_titles: bool = False
    by_one_space: bool = False  # As in "10 euro", where the number may be part of the name.


def find_numbering(lines: Sequence[str]) -> Numbering | None:
    tables = (_table(lines, delimiter) for delimiter in _DELIMITERS if delimiter in lines[-1])
    return next(filter(None, tables), None) or _numbered_lines(lines)


def _numbered_lines(lines: Sequence[str]) -> Numbering | None:
    has_header = not _NUMBERED.fullmatch(lines[0])
    rows = lines[has_header:]
    matches = [match for row in rows if (match := _NUMBERED.fullmatch(row))]
    names = {int(match[1]): match[3] for match in matches}
    if len(names) != len(rows) or len(rows) <= has_header:
        return None
    by_one_space = all(match[2] == " " for match in matches)
    units = {name.removesuffix("s") for name in names.values()}
    are_quantities = by_one_space and 2 * len(units) <= len(names)  # "1 finger", "2 fingers"
    return None if are_quantities else Numbering(names, by_one_space=by_one_space)


def _table(lines: Sequence[str], delimiter: str) -> Numbering | None:
    try:
        cells = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return None
    rows = [row for row in map(_trimmed, cells) if row]
    last = rows[-1] if rows else []
    column = next((position for position, cell in enumerate(last) if _number(cell) is not None), None)
    if column is None or len(last) < 2:
        return None
    numbers = [_number(row[column]) if column < len(row) else None for row in rows]
    start = next(position for position, number in enumerate(numbers) if number is not None)
    body, titles = rows[start:], rows[start - 1] if start else []
    by_number = {number: row for number, row in zip(numbers, rows, strict=True) if number is not None}
    if len(by_number) < len(body) or start > min(_MOST_HEADER_ROWS, 2 * (len(body) - 1)):
        return None
    places = _name_columns(body, titles, column)
    names = {number: f"{delimiter} ".join(row[places]) for number, row in by_number.items()}
    return Numbering(names, has_column_titles=len(titles) > 1)


def _name_columns(body: Sequence[Sequence[str]], titles: Sequence[str], numbers: int) -> slice:
    """The column with a name's title, or else the last. In ragged rows, the delimiters are part of the names."""
    widths = {len(row) for row in body}
    if numbers == 0 and len(titles) <= 2 and (len(widths) > 1 or len(titles) == 2):
        return slice(1, None)
    by_title = {title.lower().replace(" ", "_"): place for place, title in enumerate(titles) if place != numbers}
    last = max(place for place in range(max(widths)) if place != numbers)
    place = next((by_title[title] for title in _NAME_TITLES if title in by_title), last)
    return slice(place, place + 1)


def _trimmed(row: Sequence[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> int | None:
    return int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(cell)) else None
