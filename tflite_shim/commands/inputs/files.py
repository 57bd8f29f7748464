"""Opens what a user gives for a model's inputs: files, arrays and pictures."""

from __future__ import annotations

import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.images import Decoded, decode
from tflite_shim.commands.inputs.layout import MODES, picture_layout
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.inputs.quantization import is_quantized
from tflite_shim.commands.inputs.wav import Wav
from tflite_shim.runtime.details import Details

Source: TypeAlias = "Path | Image.Image | Array"
Opened: TypeAlias = "Decoded | Wav | Array"
Name: TypeAlias = str | int | None

_NUMPY_MAGIC = (b"\x93NUMPY", b"PK")
_NUMPY_ERRORS = (ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def open_sources(
    sources: Sequence[tuple[Name, Source]], ports: Ports, note: Callable[[str], None]
) -> dict[int, Opened]:
    """By input position. One without a name is for the next input that is left, and can take it."""
    named = [pair for name, source in sources for pair in _open(name, source, ports, note)]
    in_memory = {id(source) for _, source in sources}
    opened = ports.assign(named, "input files", _suits)
    for position, value in opened.items():
        if isinstance(value, np.ndarray) and id(value) in in_memory and _are_pixels(value, ports.inputs[position]):
            opened[position] = decode(Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value), note)
    return opened


def read_arrays(path: Path) -> dict[str, Array] | None:
    """Those of a NumPy file, or None for a file of another kind. A .npy file is mapped, since it may be huge."""
    if not _head(path).startswith(_NUMPY_MAGIC):
        return None
    try:
        loaded = np.load(os.fspath(path), mmap_mode="r", allow_pickle=False)
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except _NUMPY_ERRORS as error:
        raise ValueError(f"{path} cannot be read as NumPy arrays: {error}") from None
    except OSError as error:  # Windows reports a short file as a lack of memory.
        raise ValueError(f"{path} cannot be read as NumPy arrays: it is cut short or too large ({error})") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError(f"{path} is an archive, but not one of NumPy arrays")
    return arrays


def name_arrays(name: Name, path: Path, arrays: dict[str, Array], ports: Ports) -> Iterator[tuple[Name, Array]]:
    """The keys of an archive name inputs."""
    if name is not None and len(arrays) > 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays, so it cannot be the one input {name!r}")
    for key, array in arrays.items():
        unnamed = key.startswith("arr_") or (len(arrays) == 1 and not ports.has_input(key))
        yield name if unnamed or name is not None else key, array


def takes_media(details: Details) -> bool:
    """Not so a mask of booleans, or a sample rate."""
    has_room = math.prod(details["shape"].tolist()) > 1 or -1 in details["shape_signature"].tolist()
    return np.dtype(details["dtype"]).kind in "fiu" and has_room


def takes_pictures(details: Details) -> bool:
    return takes_media(details) and picture_layout(details["shape"].tolist()) is not None


def _open(name: Name, source: Source, ports: Ports, note: Callable[[str], None]) -> Iterable[tuple[Name, Opened]]:
    if isinstance(source, np.ndarray):
        return [(name, source)]
    if isinstance(source, Path):
        head = _head(source)
        if head[8:] == b"WAVE":
            return [(name, Wav(source))]
        if head.startswith(_NUMPY_MAGIC):
            arrays = {key: np.array(array) for key, array in (read_arrays(source) or {}).items()}
            return name_arrays(name, source, arrays, ports)
    return [(name, decode(source, note))]


def _suits(value: Opened, details: Details) -> bool:
    return isinstance(value, np.ndarray) or (takes_media if isinstance(value, Wav) else takes_pictures)(details)


def _are_pixels(array: Array, details: Details) -> bool:
    """Bytes in rows and columns are a picture, unless they are just what the input stores."""
    shape, dtype = details["shape"].tolist(), np.dtype(details["dtype"])
    if array.dtype != np.uint8 or len(shape) < 3 or not takes_pictures(details) or not array.size:
        return False
    is_stored = dtype == np.uint8 and list(array.shape) in (shape, shape[1:])
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in MODES)
    return is_picture and not is_stored and (dtype.kind == "f" or dtype == np.uint8 or is_quantized(details))


def _head(path: Path) -> bytes:
    with path.open("rb", buffering=0) as stream:
        return stream.read(12)
