"""Reads a table of file names and labels, as people save one.

Its columns are known by what they hold: the names of the samples, and the names of classes. So the delimiter, titles,
other columns and rows that name no sample need no rules of their own.
"""

from __future__ import annotations

import contextlib
import csv
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tflite_shim.commands.inputs.datasets import Dataset
from tflite_shim.file.metadata.text import read_text

_LARGEST_TABLE = 256 << 20
_DELIMITERS = ",;\t|"
_LABEL_TITLES = ("truth", "ground truth", "true label", "label", "labels", "class", "class name", "category", "target")
_MOST_TITLE_ROWS = 5

_Rows = list[list[str]]
_Parts = tuple[str, ...]


class _Files:
    """Finds the samples that a cell names: by the end of their paths, with or without the file's ending."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._by_path: defaultdict[_Parts, list[int]] = defaultdict(list)
        self._by_end: defaultdict[_Parts, list[int]] = defaultdict(list)
        for number in range(len(dataset)):
            *folders, name = _parts(dataset.short_name(number))
            for path in {(*folders, name), (*folders, os.path.splitext(name)[0])}:
                self._by_path[path].append(number)
                for start in range(1, len(path)):
                    self._by_end[path[start:]].append(number)

    def named(self, cell: str) -> list[int]:
        """Those whose paths inside the folder are the longest end of the cell, or else end in it."""
        parts = _parts(cell)
        ends = (parts[start:] for start in range(len(parts)))
        return (
            self._by_path.get(parts) or self._by_end.get(parts) or next(filter(None, map(self._by_path.get, ends)), [])
        )

    def fit(self, cell: str, number: int) -> int:
        """The number of folders in which the cell agrees with the sample's whole path, less those where it does not."""
        own = _parts(os.path.abspath(self._dataset.files[number]) if self._dataset.files else "")[-2::-1]
        folders = _parts(cell)[-2::-1]
        return 2 * sum(itertools.takewhile(bool, map(str.__eq__, folders, own))) - len(folders)


def read_truth_table(path: Path, dataset: Dataset, is_class: Callable[[str], bool]) -> list[str | None]:
    """The label of each sample. Samples that are no files may also have a row each, in order."""
    if path.stat().st_size > _LARGEST_TABLE:
        raise ValueError(f"{path} is too large for a table of labels: the limit is {_LARGEST_TABLE:,} bytes")
    files, tables = _Files(dataset), list(_readings(read_text(path.read_bytes(), str(path))))

    def merit(choice: tuple[_Rows, int]) -> tuple[int, int]:
        """The samples that a column names. Row numbers may fit as many, but have no endings."""
        rows, column = choice
        cells = {row[column] for row in rows if len(row) > max(column, 1)}
        return len({number for cell in cells for number in files.named(cell)}), sum("." in cell for cell in cells)

    widths = (max(map(len, rows), default=0) if dataset.files else 1 for rows in tables)
    columns = [(rows, column) for rows, width in zip(tables, widths, strict=True) for column in range(width)]
    best = max(columns, key=merit, default=None)
    if best and merit(best)[0] >= (1 if dataset.files else len(dataset)):
        rows, names = best
        body = [place for place, row in enumerate(rows) if len(row) > max(names, 1) and files.named(row[names])]
        labels = _label_column(path, rows[: body[0]], [rows[place] for place in body], names, is_class)
        return by_file_name([(rows[place][names], _cell(rows[place], labels)) for place in body], dataset, files)
    if dataset.files:
        example = dataset.short_name(0)
        raise ValueError(f"{path} needs file names and labels, but no row names a sample such as {example}")
    rows = max(tables, key=lambda rows: sum(any(map(is_class, row)) for row in rows))
    titles = len(rows) - len(dataset)
    if not 0 <= titles <= _MOST_TITLE_ROWS or any(is_class(cell) for row in rows[:titles] for cell in row):
        raise ValueError(f"{path} has {len(rows):,} rows for {len(dataset):,} samples; it needs one for each")
    labels = _label_column(path, rows[:titles], rows[titles:], None, is_class)
    return [_cell(row, labels) or None for row in rows[titles:]]


def by_file_name(pairs: Iterable[tuple[str, str]], dataset: Dataset, files: _Files | None = None) -> list[str | None]:
    """Each sample takes the label of the name that fits it best."""
    files, found = files or _Files(dataset), defaultdict[int, set[tuple[int, str]]](set)
    for name, label in pairs:
        numbers = files.named(name) if label else []
        if len(numbers) > 1:
            first, second = map(dataset.short_name, numbers[:2])
            raise ValueError(f"the truth's {name!r} may be {first} or {second}; give its whole path inside the folder")
        for number in numbers:
            found[number].add((files.fit(name, number), label))
    labels: list[str | None] = [None] * len(dataset)
    for number, choices in found.items():
        *others, (fit, label) = sorted(choices)
        if others and others[-1][0] == fit:
            raise ValueError(
                f"the truth gives {dataset.short_name(number)} two labels: {others[-1][1]!r} and {label!r}"
            )
        labels[number] = label
    return labels


def _readings(text: str) -> Iterator[_Rows]:
    """The rows that are not empty, for each way to split them. The last two split at a space, as in `a b.jpg 3`."""
    lines = text.splitlines(keepends=True)
    readers: list[Iterable[list[str]]] = [
        csv.reader(lines, delimiter=each, skipinitialspace=True) for each in _DELIMITERS if each == "," or each in text
    ]
    for reader in (
        *readers,
        ([line] for line in lines),
        (line.split(None, 1) for line in lines),
        (line.rsplit(None, 1) for line in lines),
    ):
        with contextlib.suppress(csv.Error):
            yield [row for cells in reader if any(row := [cell.strip() for cell in cells])]


def _label_column(path: Path, above: _Rows, body: _Rows, names: int | None, is_class: Callable[[str], bool]) -> int:
    """The one with a label's title, or else the one that names most classes."""
    columns = [each for each in range(max(map(len, body))) if each != names and any(_cell(row, each) for row in body)]
    counts = {column: sum(is_class(_cell(row, column)) for row in body) for column in columns}
    titles = {re.sub(r"[\s_-]+", " ", cell.casefold()): place for row in above for place, cell in enumerate(row)}
    titled = [titles[title] for title in _LABEL_TITLES if titles.get(title) in counts]
    if titled:
        return next((column for column in titled if counts[column]), titled[0])
    likely = [each for each in columns if not _counts_rows(body, each)] or columns
    likely = [column for column in likely if counts[column] == max(counts[each] for each in likely)]
    if len(likely) != 1:
        raise ValueError(f"it is not clear which column of {path} holds the labels; give it the title 'label'")
    return likely[0]


def _counts_rows(body: _Rows, column: int) -> bool:
    cells = [_cell(row, column) for row in body]
    return any(cells == [str(start + place) for place in range(len(cells))] for start in (0, 1))


def _cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _parts(name: str) -> _Parts:
    """As Windows and macOS take them: in either case, and however accents are composed."""
    parts = re.split(r"[\\/]", unicodedata.normalize("NFKC", name).casefold())
    return tuple(part for part in parts if part != ".") or ("",)
