"""Gives the files of a command line to a model's inputs."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim.inputs.audio import read_audio
from tflite_shim.inputs.ports import Ports
from tflite_shim.runtime.details import Details


@dataclass(frozen=True)
class Preprocessing:
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    sample_rate: int = 16000


def read_inputs(
    items: Sequence[str], ports: Ports, preprocessing: Preprocessing, note: Callable[[str], None]
) -> dict[int, Array]:
    """Arrays by input position. An item is FILE, for the next input without a value, or NAME=FILE."""
    named: list[tuple[str | None, Path | Array]] = []
    for item in items:
        name, _, file = item.partition("=") if "=" in item and not Path(item).exists() else (None, None, item)
        named += _contents(name, Path(file), ports)
    arrays = {}
    for position, source in ports.assign(named, "input files").items():
        details = ports.inputs[position]
        arrays[position] = _read_media(source, details, preprocessing, note) if isinstance(source, Path) else source
    return arrays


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


def _read_media(path: Path, details: Details, preprocessing: Preprocessing, note: Callable[[str], None]) -> Array:
    if _head(path)[8:] == b"WAVE":
        return read_audio(path, details, preprocessing.sample_rate, note)
    from tflite_shim.inputs.images import read_image

    return read_image(path, details, preprocessing.mean, preprocessing.std)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(12)
