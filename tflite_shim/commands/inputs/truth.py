"""The right class of each sample, from the names of its folders or from a table."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from iree_core.dtypes import Array
from iree_core.system.paths import LongPath
from tflite_shim.commands.inputs.datasets import Dataset
from tflite_shim.commands.inputs.files import read_arrays
from tflite_shim.commands.inputs.truth_tables import by_file_name, read_truth_table

TruthSource: TypeAlias = "str | os.PathLike[str] | Mapping[Any, Any] | Sequence[Any] | Array"
"""A table's file; labels or class numbers by file name; or one for each sample, in order."""

_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0+)?")
_CODE = re.compile(r"(n\d{8})\W+(.*)")  # ImageNet names its folders so.
_MOST_NAMED = 5


class _Classes:
    """Finds the classes that a text names, however it is spelt. A name may be that of several."""

    def __init__(self, names: Mapping[int, str], count: int | None) -> None:
        self._count = count
        self._by_spelling: list[defaultdict[str, set[int]]] = [defaultdict(set) for _ in range(3)]
        exact, loose, by_part = self._by_spelling
        for index, name in names.items():
            exact[name].add(index)
            loose[_loosely(name)].add(index)
            code = _CODE.fullmatch(name)
            for part in (*code.groups(), *code[2].split(",")) if code else name.split(","):
                by_part[_loosely(part)].add(index)

    def named(self, text: str) -> set[int]:
        for spellings, key in zip(self._by_spelling, (text, _loosely(text), _loosely(text)), strict=True):
            if key and key in spellings:
                return spellings[key]
        number = _NUMBER.fullmatch(text)
        return {int(number[1])} if number and (self._count is None or int(number[1]) < self._count) else set()


@dataclass(frozen=True)
class Truth:
    """`labels` has each sample's, or None."""

    labels: Sequence[str | None] = ()
    meanings: Mapping[str | None, set[int]] = field(default_factory=dict)

    def label(self, number: int) -> str | None:
        return self.labels[number] if self.labels and self.classes(number) else None

    def classes(self, number: int) -> set[int] | None:
        return self.meanings.get(self.labels[number]) if self.labels else None


def has_folder_truth(dataset: Dataset) -> bool:
    """The one folder that holds all samples says nothing of them."""
    return dataset.is_many and any(os.sep in dataset.short_name(number) for number in range(len(dataset.files)))


def find_truth(
    given: TruthSource | None,
    dataset: Dataset,
    names: Mapping[int, str],
    class_count: int | None,
    note: Callable[[str], None],
) -> Truth:
    """`names` are those of the model's classes, if it has any."""
    classes = _Classes(names, class_count)
    is_class = functools.cache(lambda text: bool(classes.named(text)))
    source = dataset.truth if given is None else given
    if source is not None:
        labels = _given_labels(source, dataset, is_class)
    elif has_folder_truth(dataset):
        labels = [_folder_label(dataset.short_name(number), is_class) for number in range(len(dataset))]
    else:
        return Truth()
    distinct = sorted(filter(None, set(labels)))
    meanings: dict[str | None, set[int]] = {label: classes.named(label) for label in distinct}
    if not names and len(distinct) == class_count and not any(map(_NUMBER.fullmatch, distinct)):
        note(f"without --labels, the classes are taken to be in the order of their names: {_some(distinct)}")
        meanings = {label: {index} for index, label in enumerate(distinct)}
    unknown = [label for label in distinct if not meanings[label]]
    advice = (
        f"; the model's are {_some(names.values())}" if names else "; --labels gives the model's classes their names"
    )
    if given is not None and len(unknown) == len(distinct):
        raise ValueError(f"the truth names none of the model's classes: it has {_some(unknown)}{advice}")
    if unknown:
        count = sum(label is not None and not meanings[label] for label in labels)
        note(f"{count:,} sample(s) are left out of the accuracy, since no class is called {_some(unknown)}{advice}")
    if missing := [dataset.short_name(number) for number, label in enumerate(labels) if label is None]:
        note(f"{len(missing):,} sample(s) are left out of the accuracy, since they have no label: {_some(missing)}")
    return Truth(labels, meanings)


def _given_labels(source: TruthSource, dataset: Dataset, is_class: Callable[[str], bool]) -> list[str | None]:
    if isinstance(source, str | os.PathLike):
        arrays = read_arrays(LongPath(source))
        if arrays is None:
            return read_truth_table(LongPath(source), dataset, is_class)
        if len(arrays) > 1:
            raise ValueError(f"{source} holds {len(arrays)} arrays, so it is not clear which is the truth")
        (source,) = arrays.values()
    if isinstance(source, Mapping):
        return by_file_name([(str(name), str(label)) for name, label in source.items()], dataset)
    values = np.asarray(source)
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":  # One-hot, as for training.
        values = values.argmax(axis=1)
    if values.size != len(dataset):
        raise ValueError(f"the truth has {values.size:,} labels for {len(dataset):,} samples")
    return [str(label) for label in values.astype(np.int64 if values.dtype.kind == "b" else str).ravel()]


def _folder_label(name: str, is_class: Callable[[str], bool]) -> str | None:
    """The nearest folder that names a class, or else the nearest."""
    folders = name.split(os.sep)[-2::-1]
    return next(filter(is_class, folders), folders[0] if folders else None)


def _loosely(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", unicodedata.normalize("NFKC", text).casefold())).strip(" .")


def _some(texts: Iterable[str]) -> str:
    listed = list(texts)
    return ", ".join(map(repr, listed[:_MOST_NAMED])) + (", ..." if listed[_MOST_NAMED:] else "")
