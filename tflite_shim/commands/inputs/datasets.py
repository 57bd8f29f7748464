"""Sorts what a user gives into samples, each of which is one invoke. No sample is read before its turn."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from iree_core.dtypes import Array
from iree_core.system.files import reachable
from iree_core.system.paths import LongPath
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs import files
from tflite_shim.commands.inputs.audio import is_waveform
from tflite_shim.commands.inputs.files import Name, Source
from tflite_shim.commands.inputs.folders import visible_files
from tflite_shim.commands.inputs.ports import Ports, named_values
from tflite_shim.commands.inputs.stacks import stack_items, stacked_inputs
from tflite_shim.runtime.details import Details

Given: TypeAlias = "str | os.PathLike[str] | Image.Image | Array"
Inputs: TypeAlias = "Given | Iterable[Any] | Mapping[Any, Any]"
"""A folder, a file, an array or a picture; or several, in order or by the names of their inputs."""

_TRUTH_KEYS = ("labels", "label", "y")


class _Kind(NamedTuple):
    endings: tuple[str, ...]
    suits: Callable[[Details], bool]


_PICTURE_ENDINGS = ".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .avif .heic .jp2 .pbm .pgm .ppm .pnm .tga"
_SOUNDS = _Kind((".wav",), lambda details: files.takes_media(details) and is_waveform(details))
_PICTURES = _Kind(tuple(_PICTURE_ENDINGS.split()), files.takes_pictures)
_ARRAYS = _Kind((".npy", ".npz"), lambda details: True)


class Sample(NamedTuple):
    number: int
    name: str
    sources: list[tuple[Name, Source]]


class _Series(NamedTuple):
    """One input's value for each sample. `files` are their paths, all inside `root`, if they are files."""

    length: int
    items: Callable[[], Iterable[Source]]
    title: str = "sample"
    files: Sequence[str] = ()
    root: str = ""


@dataclass(frozen=True)
class Dataset:
    """Each input has a value for each sample, or one for all.

    If the samples come from stacks, `arrays` are all that were given, by input position. `truth` is what an archive
    held beside them.
    """

    slots: Sequence[tuple[Name, Source | _Series]]
    truth: Array | None = None
    arrays: Mapping[int, Array] | None = None

    def __post_init__(self) -> None:
        if len(lengths := {series.length for series in self._series}) > 1:
            raise ValueError(f"the inputs have different numbers of samples: {' and '.join(map(str, sorted(lengths)))}")

    @functools.cached_property
    def _series(self) -> list[_Series]:
        return [value for _, value in self.slots if isinstance(value, _Series)]

    @property
    def is_many(self) -> bool:
        """A folder is, even with one file in it."""
        return bool(self._series)

    @property
    def has_media(self) -> bool:
        """Whether the one sample has a picture or a sound."""
        return any(not isinstance(value, _Series) and _kind_of(value) is not _ARRAYS for _, value in self.slots)

    @property
    def files(self) -> Sequence[str]:
        """The path of each sample, or none if they are no files."""
        if self._series:
            return self._series[0].files
        return [str(value) for _, value in self.slots if isinstance(value, Path)][:1]

    def short_name(self, number: int) -> str:
        """A sample's path inside the folder that holds all, or else its number."""
        if not self.files:
            return str(number)
        return os.path.relpath(self.files[number], self._series[0].root) if self._series else Path(self.files[0]).name

    def __len__(self) -> int:
        return self._series[0].length if self._series else 1

    def __iter__(self) -> Iterator[Sample]:
        columns = [iter(value.items()) if isinstance(value, _Series) else value for _, value in self.slots]
        paths, title = self.files, self._series[0].title if self._series else "sample"
        for number in range(len(self)):
            values = (next(column) if isinstance(column, Iterator) else column for column in columns)
            sources = [(name, value) for (name, _), value in zip(self.slots, values, strict=True)]
            yield Sample(number, paths[number] if paths else f"{title}[{number}]", sources)


def gather(inputs: Inputs, ports: Ports, *, split_batches: bool = True) -> Dataset:
    """Folders, stacks, and more values than there are inputs to take them, are many samples."""
    slots: list[tuple[Name, Source | _Series]] = []
    for name, group in _groups(list(_sources(inputs, ports)), ports):
        is_one = len(group) == 1 and not _is_folder(group[0])
        slots.append((name, group[0] if is_one else _series(group, ports)))
    dataset = Dataset(slots)
    return dataset if dataset.is_many else _unstacked(dataset, ports, split_batches)


def is_sample_file(path: str) -> bool:
    return path.lower().endswith(_SOUNDS.endings + _PICTURES.endings + _ARRAYS.endings)


def _sources(inputs: Inputs, ports: Ports) -> Iterator[tuple[Name, Source]]:
    takes_text = any(np.dtype(details["dtype"]).kind == "S" for details in ports.inputs)

    def is_source(value: object) -> bool:
        is_path = isinstance(value, str) and (not takes_text or os.path.exists(reachable(value)))
        return is_path or isinstance(value, os.PathLike | Image.Image)

    for name, value in named_values(
        [inputs] if isinstance(inputs, str | os.PathLike | Image.Image | np.ndarray) else inputs
    ):
        several = value if isinstance(value, list | tuple) and value and all(map(is_source, value)) else [value]
        for each in several:
            if isinstance(each, str | os.PathLike) and is_source(each):
                yield name, LongPath(each)
            else:
                yield name, each if isinstance(each, Image.Image) else np.asanyarray(each)


def _groups(sources: Sequence[tuple[Name, Source]], ports: Ports) -> list[tuple[Name, list[Source]]]:
    """The values of each input, in the order in which they were given."""
    taken = ports.assign({name: None for name, _ in sources if name is not None}.items(), "inputs")
    free = [details for position, details in enumerate(ports.inputs) if position not in taken]
    kinds = [_ARRAYS if len(free) == 1 else _kind_of(source) for _, source in sources]
    counts = Counter(kind for kind, (name, _) in zip(kinds, sources, strict=True) if name is None)
    room = {kind: sum(map(kind.suits, free)) for kind in counts}
    groups: dict[object, tuple[Name, list[Source]]] = {}
    for place, (kind, (name, source)) in enumerate(zip(kinds, sources, strict=True)):
        is_archive = isinstance(source, Path) and source.suffix == ".npz"  # It may hold every input.
        is_sample = name is None and counts[kind] > room[kind] and (room[kind] == 1 or is_archive)
        key = (name,) if name is not None else kind if is_sample else place
        groups.setdefault(key, (name, []))[1].append(source)
    return list(groups.values())


def _kind_of(source: Source) -> _Kind:
    if not isinstance(source, Path):
        return _ARRAYS if isinstance(source, np.ndarray) else _PICTURES
    return next((kind for kind in (_SOUNDS, _ARRAYS) if source.suffix.lower() in kind.endings), _PICTURES)


def _is_folder(source: Source) -> bool:
    return isinstance(source, Path) and source.is_dir()


def _series(group: Sequence[Source], ports: Ports) -> _Series:
    paths = [source for source in group if isinstance(source, Path)]
    if len(paths) < len(group):
        return _Series(len(group), lambda: group)
    found = [file for path in paths for file in (_listing(path, ports) if path.is_dir() else [str(path)])]
    if not found:
        raise ValueError(f"{paths[0]} holds no pictures, .wav files or NumPy arrays that this model can take")
    root = os.path.commonpath({os.path.abspath(str(path if path.is_dir() else path.parent)) for path in paths})
    return _Series(len(found), lambda: map(LongPath, found), files=found, root=root)


def _listing(folder: Path, ports: Ports) -> list[str]:
    """The files of the first kind that the model can take."""
    everything = list(visible_files(str(folder)))
    for kind in _SOUNDS, _PICTURES, _ARRAYS:
        if any(map(kind.suits, ports.inputs)) and (
            found := [each for each in everything if each.lower().endswith(kind.endings)]
        ):
            return found
    return []


def _unstacked(dataset: Dataset, ports: Ports, split_batches: bool) -> Dataset:
    named, truth, title = list[tuple[Name, Array]](), None, "sample"
    for name, source in dataset.slots:
        if isinstance(source, np.ndarray):
            named.append((name, source))
        elif isinstance(source, Path) and (arrays := files.read_arrays(source)):
            key = next((key for key in _TRUTH_KEYS if key in arrays and not ports.has_input(key)), None)
            truth, title = arrays.pop(key) if key and len(arrays) > 1 else truth, str(source)
            named += files.name_arrays(name, source, arrays, ports)
        else:
            return dataset
    by_position = ports.assign(named, "input files")
    stacked = stacked_inputs(by_position, ports, split_batches=split_batches or truth is not None)
    if not stacked:
        return dataset
    slots: dict[Name, Source | _Series] = dict(by_position.items())
    for position in stacked:
        items = functools.partial(stack_items, by_position[position], ports.inputs[position])
        slots[position] = _Series(len(by_position[position]), items, title)
    return Dataset(list(slots.items()), truth, by_position)
