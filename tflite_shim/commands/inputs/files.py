"""Gives the files of a command line to a model's inputs."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.audio import read_audio
from tflite_shim.commands.inputs.layout import picture_layout
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.file.metadata.records import TensorMetadata
from tflite_shim.runtime.inspection.details import Details

if TYPE_CHECKING:
    from tflite_shim.commands.inputs.images import Picture


@dataclass(frozen=True)
class Preprocessing:
    """What the user asked for, which overrides the `metadata` of each input, by tensor index."""

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    sample_rate: int | None = None
    metadata: Mapping[int, TensorMetadata] = field(default_factory=dict)


class Supplied(NamedTuple):
    """Both are by input position."""

    arrays: dict[int, Array]
    pictures: dict[int, Picture]


def read_inputs(
    items: Sequence[str], ports: Ports, preprocessing: Preprocessing, note: Callable[[str], None]
) -> Supplied:
    """An item is FILE, for the next input without a value, or NAME=FILE."""
    named = [pair for item in items for pair in _contents(*split_item(item), ports)]
    arrays, pictures = {}, {}
    for position, source in ports.assign(named, "input files", _suits).items():
        details = ports.inputs[position]
        metadata = preprocessing.metadata.get(details["index"], TensorMetadata())
        if not isinstance(source, Path):
            arrays[position] = source
        elif _is_wav(source):
            arrays[position] = read_audio(source, details, metadata, preprocessing.sample_rate, note)
        else:
            from tflite_shim.commands.inputs.images import read_image

            mean, std = preprocessing.mean, preprocessing.std
            arrays[position], pictures[position] = read_image(source, details, metadata, mean, std, note)
    return Supplied(arrays, pictures)


def split_item(item: str) -> tuple[str | None, Path]:
    name, _, file = item.partition("=") if "=" in item and not Path(item).exists() else (None, None, item)
    return name, Path(file)


def _contents(name: str | None, path: Path, ports: Ports) -> Iterator[tuple[str | None, Path | Array]]:
    """The arrays of a NumPy file, or else the path itself: how to read media depends on the input."""
    if not _head(path).startswith((b"\x93NUMPY", b"PK")):
        yield name, path
        return
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as NumPy arrays: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError(f"{path} is an archive, but not one of NumPy arrays")
    if name is not None and len(arrays) > 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays, so it cannot be the one input {name!r}")
    for key, array in arrays.items():
        unnamed = key.startswith("arr_") or (len(arrays) == 1 and not ports.has_input(key))
        yield name or (None if unnamed else key), array


def _suits(source: Path | Array, details: Details) -> bool:
    """A picture or a sound passes over inputs that cannot be one, such as a mask or a sample rate."""
    if not isinstance(source, Path):
        return True
    shape = details["shape"].tolist()
    has_room = math.prod(shape) > 1 or -1 in details["shape_signature"]
    has_form = _is_wav(source) or picture_layout(shape) is not None
    return np.dtype(details["dtype"]).kind in "fiu" and has_room and has_form


def _is_wav(path: Path) -> bool:
    return _head(path)[8:] == b"WAVE"


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(12)
