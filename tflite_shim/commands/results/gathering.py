"""Collects the evidence of one invoke."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.files import Supplied
from tflite_shim.commands.inputs.layout import MODES, Layout, picture_layout
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.results.detectors import post_processed_classes
from tflite_shim.commands.results.evidence import Output, Scene
from tflite_shim.file.metadata.records import Metadata, TensorMetadata


def gather_outputs(ports: Ports, values: Sequence[Array], metadata: Metadata) -> list[Output]:
    """Each has a name of its own."""
    uses = Counter(details["name"] for details in ports.outputs)
    outputs = []
    for position, (details, value) in enumerate(zip(ports.outputs, values, strict=True)):
        name = details["name"]
        distinct = name if name and uses[name] == 1 else f"{name or 'output'}_{position}"
        outputs.append(Output(distinct, details, value, metadata.outputs.get(details["index"], TensorMetadata())))
    return outputs


def gather_scene(ports: Ports, feeds: Sequence[Array], supplied: Supplied, metadata: Metadata) -> Scene:
    position = _picture_input(ports, feeds, supplied, metadata)
    layout = None if position is None else picture_layout(feeds[position].shape)
    if position is None or layout is None:
        batch = len(feeds[0]) if feeds and feeds[0].ndim > 1 else 1
        return Scene(batch, None, None, None, metadata.anchors, post_processed_classes(ports.graph))
    items = _as_pictures(feeds[position], layout)
    picture = supplied.pictures.get(position)
    return Scene(len(items), layout, picture, items[0], metadata.anchors, post_processed_classes(ports.graph))


def _picture_input(ports: Ports, feeds: Sequence[Array], supplied: Supplied, metadata: Metadata) -> int | None:
    if supplied.pictures:
        return min(supplied.pictures)
    for position, (details, feed) in enumerate(zip(ports.inputs, feeds, strict=True)):
        content = metadata.inputs.get(details["index"], TensorMetadata()).content
        layout = picture_layout(feed.shape) if feed.dtype.kind in "fiu" else None
        if layout and (content == "image" or (content is None and feed.ndim == 4 and min(layout[:2]) > max(MODES))):
            return position
    return None


def _as_pictures(feed: Array, layout: Layout) -> Array:
    if layout.channels_first:
        return np.moveaxis(feed.reshape(-1, layout.channels, layout.height, layout.width), 1, -1)
    return feed.reshape(-1, layout.height, layout.width, layout.channels)
