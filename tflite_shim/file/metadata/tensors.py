"""Reads what the metadata says of one input or output. Fields are unpacked in the order of metadata_schema.fbs."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from tflite_shim.file.flatbuffer import Flatbuffer
from tflite_shim.file.metadata.attachments import Attachments
from tflite_shim.file.metadata.records import (
    BoxFormat,
    BoxLayout,
    Calibration,
    Content,
    Normalization,
    ScoreTransform,
    TensorMetadata,
)
from tflite_shim.file.metadata.text import read_lines

_CONTENTS: dict[int, Content] = {1: "features", 2: "image", 3: "boxes", 4: "audio"}
_BOX_LAYOUTS: dict[int, BoxLayout] = {1: "corners", 2: "corner and size", 3: "centre and size"}
_TRANSFORMS: dict[int, ScoreTransform] = {0: "identity", 1: "log", 2: "inverse logistic"}
_AXIS_LABELS, _VALUE_LABELS, _CALIBRATION_FILE = 2, 3, 4
_NORMALIZATION, _CALIBRATION, _THRESHOLD = 1, 2, 3
_PIXEL_COORDINATES = 1
_HIGHEST_SAMPLE_RATE = 768_000

_T = TypeVar("_T")
_Fields = dict[str, Any]


@contextlib.contextmanager
def ignoring_damage(part: str, note: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except (ValueError, struct.error) as error:
        fault = error if isinstance(error, ValueError) else "an offset points past its end"
        note(f"ignoring {part}: {fault}")


class TensorReader:
    """A damaged part, such as the labels, costs only itself."""

    def __init__(self, file: Flatbuffer, table: int, attachments: Attachments) -> None:
        self._file, self._attachments = file, attachments
        self._name, self._description, _, self._content, self._units, self._stats, self._files = file.fields(table, 7)

    def read(self, place: str, note: Callable[[str], None]) -> TensorMetadata:
        found = TensorMetadata(self._file.string(self._name), self._file.string(self._description))
        parts = {
            "content type": self._read_content,
            "normalisation": self._read_normalization,
            "value range": self._read_range,
            "labels": self._read_labels,
            "score calibration": self._read_calibration,
            "score threshold": self._read_threshold,
        }
        for part, read in parts.items():
            with ignoring_damage(f"the {part} of {place} in the model's metadata", note):
                found = dataclasses.replace(found, **read())
        return found

    def _read_content(self) -> _Fields:
        file = self._file
        tag, properties = file.fields(file.table(self._content), 2) if self._content else (0, 0)
        content = _CONTENTS.get(file.scalar(tag, "B"))
        if content == "audio" and properties:
            rate, channels = (file.scalar(field, "I") for field in file.fields(file.table(properties), 2))
            if rate > _HIGHEST_SAMPLE_RATE:
                raise ValueError(f"{rate} Hz is no sample rate")
            return {"content": content, "sample_rate": rate or None, "channels": channels or None}
        if content == "boxes" and properties:
            return {"content": content, "box_format": self._read_box_format(file.table(properties))}
        return {"content": content}

    def _read_box_format(self, table: int) -> BoxFormat | None:
        file = self._file
        index, layout, coordinates = file.fields(table, 3)
        order = file.numbers(index, "I") or (0, 1, 2, 3)
        if sorted(order) != [0, 1, 2, 3]:
            raise ValueError(f"{list(order[:8])} is no order of a box's four numbers")
        if not (number := file.scalar(layout, "b")):
            return None
        in_pixels = file.scalar(coordinates, "b") == _PIXEL_COORDINATES
        return BoxFormat(_known(_BOX_LAYOUTS, number, "box type"), order, in_pixels)

    def _read_normalization(self) -> _Fields:
        if not (unit := self._unit(_NORMALIZATION)):
            return {}
        mean, std = (self._floats(field) for field in self._file.fields(unit, 2))
        if not mean or not std or 0 in std or not all(map(math.isfinite, mean + std)):
            raise ValueError(f"a mean of {list(mean[:4])} and a std of {list(std[:4])} scale nothing")
        return {"normalization": Normalization(mean, std)}

    def _read_range(self) -> _Fields:
        if not self._stats:
            return {}
        highest, lowest = (self._floats(field) for field in self._file.fields(self._file.table(self._stats), 2))
        is_range = highest and lowest and 0 < max(highest) - min(lowest) < math.inf
        return {"value_range": (min(lowest), max(highest))} if is_range else {}

    def _read_labels(self) -> _Fields:
        files = self._associated(_AXIS_LABELS, _VALUE_LABELS)
        if not files:
            return {}
        # Where there are several, the first may hold identifiers, and the others translations.
        name, kind, _ = next((each for each in files if each[2].partition("-")[0] == "en"), files[0])
        labels = read_lines(self._attachments.read(name), repr(name))
        if not labels:
            raise ValueError(f"{name!r} is empty")
        return {"labels": tuple(labels), "labels_name_values": kind == _VALUE_LABELS}

    def _read_calibration(self) -> _Fields:
        if not (unit := self._unit(_CALIBRATION)):
            return {}
        if not (files := self._associated(_CALIBRATION_FILE)):
            raise ValueError("it names no file of parameters")
        name = files[0][0]
        curves = np.array([_curve(line) for line in read_lines(self._attachments.read(name), repr(name))])
        transform, default = self._file.fields(unit, 2)
        known = _known(_TRANSFORMS, self._file.scalar(transform, "b"), "score transformation")
        return {"calibration": Calibration(known, self._float(default), curves.reshape(-1, 4))}

    def _read_threshold(self) -> _Fields:
        unit = self._unit(_THRESHOLD)
        return {"threshold": self._float(self._file.fields(unit, 1)[0])} if unit else {}

    def _unit(self, wanted: int) -> int:
        """The options of the first process unit of a kind, or 0."""
        file = self._file
        units = (file.fields(table, 2) for table in file.tables(self._units))
        return next((file.table(options) for tag, options in units if options and file.scalar(tag, "B") == wanted), 0)

    def _associated(self, *kinds: int) -> list[tuple[str, int, str]]:
        """The name, kind and locale of each file of those kinds."""
        file = self._file
        entries = (file.fields(table, 4) for table in file.tables(self._files))
        found = ((file.string(name), file.scalar(kind, "b"), file.string(locale)) for name, _, kind, locale in entries)
        return [each for each in found if each[1] in kinds]

    def _floats(self, field: int) -> tuple[float, ...]:
        return tuple(map(_as_written, self._file.numbers(field, "f")))

    def _float(self, field: int) -> float:
        if not math.isfinite(number := self._file.scalar(field, "f")):
            raise ValueError(f"it holds {number}")
        return _as_written(number)


def _as_written(number: float) -> float:
    """The shortest decimal that gives this float32, so that 0.1 is the 0.1 of a command line."""
    return float(str(np.float32(number)))


def _known(names: dict[int, _T], number: int, what: str) -> _T:
    if number not in names:
        raise ValueError(f"{number} is no known {what}")
    return names[number]


def _curve(line: str) -> tuple[float, ...]:
    if not line:
        return (math.nan,) * 4
    numbers = [float(piece) for piece in line.split(",")]
    if len(numbers) not in (3, 4):
        raise ValueError(f"a line has {len(numbers)} numbers, not 3 or 4")
    return (*numbers, -math.inf)[:4]
