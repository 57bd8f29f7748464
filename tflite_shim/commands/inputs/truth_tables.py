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


class _Files:
    """Finds the samples that a cell names: by the end of their paths, with or without the file's ending."""

    def __init__(self, dataset: Dataset) -> None:
        self._by_name: defaultdict[str, list[tuple[int, list[str], int]]] = defaultdict(list)
        for number in range(len(dataset)):
            short = dataset.short_name(number)
            *folders, name = _parts(os.path.abspath(dataset.files[number]) if dataset.files else short)
            for key in {name, os.path.splitext(name)[0]}:
                self._by_name[key].append((number, folders[::-1], short.count(os.sep)))

    def named(self, cell: str) -> Iterator[tuple[int, int]]:
        """Each sample's number, and how well the cell fits it."""
        *folders, name = _parts(cell)
        for number, own, depth in self._by_name.get(name, ()):
            shared = sum(itertools.takewhile(bool, map(str.__eq__, reversed(folders), own)))
            if shared >= min(len(folders), depth):
                yield number, 2 * shared + (len(folders) == depth)


def read_truth_table(path: Path, dataset: Dataset, is_class: Callable[[str], bool]) -> list[str | None]:
    """The label of each sample. Samples that are no files may also have a row each, in order."""
    if path.stat().st_size > _LARGEST_TABLE:
        raise ValueError(f"{path} is too large for a table of labels: the limit is {_LARGEST_TABLE:,} bytes")
    files, tables = _Files(dataset), list(_readings(read_text(path.read_bytes(), str(path))))
    columns = [
        (rows, column)
        for rows in tables
        for column in range(max(map(len, rows), default=0))
        if any(row[1:] for row in rows)
    ]

    columns = [(rows, column) for rows, column in columns if dataset.files or column == 0]

    def samples_named(choice: tuple[_Rows, int]) -> int:
        rows, column = choice
        return len({number for row in rows if len(row) > max(column, 1) for number, _ in files.named(row[column])})

    best = max(columns, key=samples_named, default=None)
    if best and samples_named(best) >= (1 if dataset.files else len(dataset)):
        rows, names = best
        body = [place for place, row in enumerate(rows) if len(row) > max(names, 1) and any(files.named(row[names]))]
        labels = _label_column(path, rows[: body[0]], [rows[place] for place in body], names, is_class)
        return by_file_name([(rows[place][names], _cell(rows[place], labels)) for place in body], dataset, files)
    if dataset.files:
        raise ValueError(
            f"{path} needs file names and labels, but no row names a sample such as {dataset.short_name(0)}"
        )
    rows = max(tables, key=lambda rows: sum(any(map(is_class, row)) for row in rows))
    titles = next((place for place, row in enumerate(rows[:_MOST_TITLE_ROWS]) if any(map(is_class, row))), None)
    titles = int(len(rows) == len(dataset) + 1) if titles is None else titles
    if len(rows) - titles != len(dataset):
        raise ValueError(f"{path} has {len(rows) - titles:,} labels for {len(dataset):,} samples")
    labels = _label_column(path, rows[:titles], rows[titles:], None, is_class)
    return [_cell(row, labels) or None for row in rows[titles:]]


def by_file_name(pairs: Iterable[tuple[str, str]], dataset: Dataset, files: _Files | None = None) -> list[str | None]:
    """Each sample takes the label of the name that fits it best."""
    files, found = files or _Files(dataset), dict[int, tuple[int, str]]()
    for name, label in pairs:
        fits = list(files.named(name)) if label else []
        closest = [(number, fit) for number, fit in fits if fit == max(fit for _, fit in fits)]
        if len(closest) > 1:
            first, second = (dataset.short_name(number) for number, _ in closest[:2])
            raise ValueError(f"the truth's {name!r} may be {first} or {second}; give its whole path inside the folder")
        for number, fit in closest:
            earlier_fit, earlier = found.get(number, (-1, label))
            if fit == earlier_fit and label != earlier:
                raise ValueError(f"the truth gives {dataset.short_name(number)} two labels: {earlier!r} and {label!r}")
            if fit > earlier_fit:
                found[number] = fit, label
    return [found[number][1] if number in found else None for number in range(len(dataset))]


def _readings(text: str) -> Iterator[_Rows]:
    """The rows that are not empty, for each way to split them. The last two split at a space, as in `a b.jpg 3`."""
    lines = text.splitlines(keepends=True)
    readers: list[Iterable[list[str]]] = [
        csv.reader(lines, delimiter=each, skipinitialspace=True) for each in _DELIMITERS if each in text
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


def _parts(name: str) -> list[str]:
    """As Windows and macOS take them: in either case, and however accents are composed."""
    return [part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", name).casefold()) if part != "."] or [""]
