"""Writes TFLite's model metadata. A table is a dict from each field's position in metadata_schema.fbs to its value."""

import io
import zipfile
from typing import NamedTuple

import flatbuffers
import numpy as np

from tests.support.builder import ModelBuilder

AXIS_LABELS, VALUE_LABELS, CALIBRATION = 2, 3, 4
FEATURES, IMAGE = {0: np.uint8(1), 1: {}}, {0: np.uint8(2), 1: {}}


def boxes(order=(), layout=1, in_pixels=False):
    return {0: np.uint8(3), 1: {0: np.uint32(order), 1: np.int8(layout), 2: np.int8(in_pixels)}}


def audio(rate, channels=1):
    return {0: np.uint8(4), 1: {0: np.uint32(rate), 1: np.uint32(channels)}}


def normalization(mean, std):
    return {0: np.uint8(1), 1: {0: np.float32(mean), 1: np.float32(std)}}


def calibration(transform, default):
    return {0: np.uint8(2), 1: {0: np.int8(transform), 1: np.float32(default)}}


def threshold(score):
    return {0: np.uint8(3), 1: {0: np.float32(score)}}


def attached(name, kind=AXIS_LABELS, locale=None):
    return {0: name, 2: np.int8(kind), 3: locale}


def tensor(name="", content=None, units=(), files=(), value_range=None):
    stats = value_range and {0: np.float32(value_range[1:]), 1: np.float32(value_range[:1])}
    return {0: name, 3: content, 4: list(units), 5: stats, 6: list(files)}


def anchors(rows, scales, sigmoid=False):
    """MediaPipe's custom entry. Each row and the scales are x, y, width and height."""
    fixed = [dict(enumerate(np.float32(row))) for row in rows]
    decoding = {**dict(enumerate(np.float32(scales), 6)), 10: np.uint8(True), 11: np.uint8(sigmoid)}
    return {0: "DETECTOR_METADATA", 1: np.frombuffer(serialized({1: {0: {0: fixed}}, 2: decoding}, b"V001"), np.uint8)}


def metadata(inputs=(), outputs=(), custom=(), name="Example"):
    main = {2: list(inputs), 3: list(outputs), 9: list(custom)}
    return serialized({0: name, 1: "Finds things.", 2: "v2", 3: [main], 4: "The project", 5: "Apache-2.0"}, b"M001")


def serialized(table, identifier):
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, table), identifier)
    return bytes(builder.Output())


def _write(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    present = {slot: item for slot, item in value.items() if item is not None}
    offsets = {slot: _write(builder, item) for slot, item in present.items() if not isinstance(item, np.generic)}
    builder.StartObject(max(present, default=-1) + 1)
    for slot, item in present.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"Prepend{item.dtype.name.title()}Slot")(slot, item.item(), 0)
    return builder.EndObject()


def packed(b, content=None, files=None, compression=zipfile.ZIP_STORED):
    """The bytes of a builder's model, with metadata and attached files."""
    if content is not None:
        b.metadata("TFLITE_METADATA", content)
    stream = io.BytesIO(b.build())
    if files is not None:
        with zipfile.ZipFile(stream, "a", compression) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return stream.getvalue()


class Quantized(NamedTuple):
    values: np.ndarray
    quant: tuple


def answering(*answers, picture=(1, 8, 8, 3)):
    """A builder of a model that takes a picture and always gives `answers`, as outputs named y0, y1 and so on."""
    b = ModelBuilder()
    b.input(picture, name="x")
    for position, answer in enumerate(answers):
        values, quant = answer if isinstance(answer, Quantized) else (answer, None)
        b.output(b.constant(values, quant=quant, name=f"y{position}"))
    return b
