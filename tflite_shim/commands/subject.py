"""A loaded model, with all that is needed to feed it and to read its outputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from iree_core.dtypes import Array
from tflite_shim import interpreter as our_module
from tflite_shim.commands.inputs.feeding import Feed, Feeder, Preprocessing
from tflite_shim.commands.inputs.layout import picture_layout
from tflite_shim.commands.inputs.ports import PerInput, Ports
from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.invocations import invocation_for
from tflite_shim.commands.results.evidence import Output, Scene
from tflite_shim.commands.results.gathering import gather_outputs, gather_scene
from tflite_shim.commands.results.yolo import is_yolo_table
from tflite_shim.file.metadata.reader import read_metadata
from tflite_shim.file.metadata.records import Metadata, Yolo
from tflite_shim.file.metadata.ultralytics import as_yolo
from tflite_shim.interpreter import Interpreter


@dataclass(frozen=True)
class Subject:
    """The main graph or one signature, at the `shapes` that were asked for."""

    path: str
    interpreter: Interpreter
    signature: str | None
    shapes: PerInput[Sequence[int]]
    preprocessing: Preprocessing
    note: Callable[[str], None]
    metadata: Metadata = dataclasses.field(default_factory=Metadata)

    @staticmethod
    def load(
        path: str,
        signature: str | None,
        shapes: PerInput[Sequence[int]],
        preprocessing: Preprocessing,
        note: Callable[[str], None],
        **options: Any,
    ) -> Subject:
        """`options` are those of `Interpreter`."""
        bare = Subject(path, Interpreter(path, **options), signature, shapes, preprocessing, note)
        stated = metadata_for(path, bare.interpreter, bare.ports, note)
        return dataclasses.replace(bare, metadata=_with_evident_yolo(stated, bare.ports, note))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def ports(self) -> Ports:
        return Ports.of(self.interpreter, self.signature).resized(self.shapes)

    @functools.cached_property
    def feeder(self) -> Feeder:
        return Feeder(self.ports, self.metadata.inputs, self.preprocessing, self.note)

    @functools.cached_property
    def driver(self) -> Driver:
        return Driver(our_module, self.interpreter)

    def invocation(self, feed: Feed) -> Invocation:
        """From the model's initial state, so that a sample's answer does not depend on those before it."""
        return invocation_for(self.ports, feed.values)._replace(afresh=self.ports.has_state)

    def evidence(self, feed: Feed, values: Sequence[Array]) -> tuple[list[Output], Scene]:
        return gather_outputs(self.ports, values, self.metadata), gather_scene(self.ports, feed, self.metadata)


def metadata_for(path: str, loaded: Interpreter, ports: Ports, note: Callable[[str], None]) -> Metadata:
    """The model's metadata, which describes the main graph alone."""
    if ports.subgraph != 0:
        return Metadata()
    sides = loaded.get_input_details(), loaded.get_output_details()
    inputs, outputs = ([details["index"] for details in side] for side in sides)
    return read_metadata(path, inputs, outputs, note)


def _with_evident_yolo(stated: Metadata, ports: Ports, note: Callable[[str], None]) -> Metadata:
    """Many published YOLO models have lost their description, or never had one."""
    if stated.inputs or stated.outputs or len(ports.inputs) != 1 or len(ports.outputs) != 1:
        return stated
    (picture,), (table,) = ports.inputs, ports.outputs
    layout = picture_layout(picture["shape"].tolist()) if len(picture["shape"]) == 4 else None
    if layout is None or layout.channels != 3 or not is_yolo_table(table["shape"].tolist(), layout):
        return stated
    note("by its shapes this is a YOLO detector, so pictures are letterboxed and run from 0 to 1")
    return as_yolo(stated, Yolo(), (), [picture["index"]], [table["index"]])
