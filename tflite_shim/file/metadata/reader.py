"""Reads the metadata of a model file. Damage gives a note, and costs only the part that it is in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tflite_shim.file.flatbuffer import Flatbuffer
from tflite_shim.file.metadata.attachments import Attachments
from tflite_shim.file.metadata.records import Anchors, Metadata, TensorMetadata
from tflite_shim.file.metadata.storage import stored_metadata
from tflite_shim.file.metadata.tensors import TensorReader, ignoring_damage
from tflite_shim.file.metadata.ultralytics import with_description
from tflite_shim.file.paths import open_model

_IDENTIFIER = b"M001"
_DETECTOR_ENTRY = "DETECTOR_METADATA"  # MediaPipe's object_detector_metadata_schema.fbs.


def read_metadata(path: str, inputs: Sequence[int], outputs: Sequence[int], note: Callable[[str], None]) -> Metadata:
    """`path` names a model or a module, whose main graph has the tensors `inputs` and `outputs`."""
    with open_model(path) as stream:
        attachments, found = Attachments.of(stream, note), Metadata()
        with ignoring_damage("the model's metadata, which is damaged", note):
            if (content := stored_metadata(stream)) is not None:
                found = _Reader(content, attachments, note).read(inputs, outputs)
        with ignoring_damage("the description that is attached to the model", note):
            found = with_description(found, attachments, inputs, outputs)
        return dataclasses.replace(found, files=attachments.sizes)


class _Reader:
    def __init__(self, content: bytes, attachments: Attachments, note: Callable[[str], None]) -> None:
        if content[4:8] != _IDENTIFIER:
            raise ValueError(f"its identifier is {content[4:8]!r}, not {_IDENTIFIER!r}")
        self._file, self._attachments, self._note = Flatbuffer(content), attachments, note

    def read(self, inputs: Sequence[int], outputs: Sequence[int]) -> Metadata:
        file = self._file
        name, description, version, subgraphs, author, license = file.fields(file.root(), 6)
        main = next(iter(file.tables(subgraphs)), None)
        _, _, input_list, output_list, *_, custom_list = file.fields(main, 10) if main else [0] * 10
        return Metadata(
            name=file.string(name),
            description=file.string(description),
            version=file.string(version),
            author=file.string(author),
            license=file.string(license),
            inputs=self._tensors(input_list, inputs, "input"),
            outputs=self._tensors(output_list, outputs, "output"),
            anchors=self._anchors(custom_list),
        )

    def _tensors(self, field: int, indices: Sequence[int], side: str) -> dict[int, TensorMetadata]:
        with ignoring_damage(f"what the model's metadata says of its {side}s", self._note):
            tables = self._file.tables(field)
            if tables and len(tables) != len(indices):
                raise ValueError(f"it describes {len(tables)}, and the model has {len(indices)}")
            return {
                index: TensorReader(self._file, table, self._attachments).read(f"{side} {position}", self._note)
                for position, (index, table) in enumerate(zip(indices, tables, strict=False))
            }
        return {}

    def _anchors(self, field: int) -> Anchors | None:
        with ignoring_damage("the anchors in the model's metadata", self._note):
            for name, content in (self._file.fields(table, 2) for table in self._file.tables(field)):
                if self._file.string(name) == _DETECTOR_ENTRY:
                    return _read_anchors(Flatbuffer(bytes(self._file.view(content))))
        return None


def _read_anchors(file: Flatbuffer) -> Anchors:
    _, anchor_options, decoding = file.fields(file.root(), 3)
    fixed = file.fields(file.table(anchor_options), 1)[0] if anchor_options else 0
    if not fixed or not decoding:
        raise ValueError("they are incomplete")
    tables = file.tables(file.fields(file.table(fixed), 1)[0])
    boxes = np.array([[file.scalar(field, "f") for field in file.fields(table, 4)] for table in tables])
    *_, x_scale, y_scale, w_scale, h_scale, exponential, sigmoid = file.fields(file.table(decoding), 12)
    scales = np.array([file.scalar(field, "f") for field in (x_scale, y_scale, w_scale, h_scale)])
    if not (scales > 0).all():
        raise ValueError(f"their scales are {scales.tolist()}")
    return Anchors(boxes.reshape(-1, 4), scales, bool(file.scalar(exponential, "?")), bool(file.scalar(sigmoid, "?")))
