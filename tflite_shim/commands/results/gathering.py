"""Collects the evidence of one invoke."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.inputs.layout import MODES, Layout, picture_layout
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.results.detectors import post_processed_classes
from tflite_shim.commands.results.evidence import Output, Scene
from tflite_shim.file.metadata.records import Metadata, TensorMetadata

_UNSTATED = TensorMetadata()


def gather_outputs(ports: Ports, values: Sequence[Array], metadata: Metadata) -> list[Output]:
    """Each has a name of its own."""
    uses = Counter(details["name"] for details in ports.outputs)
    outputs = []
    for position, (details, value) in enumerate(zip(ports.outputs, values, strict=True)):
        name = details["name"]
        distinct = name if name and uses[name] == 1 else f"{name or 'output'}_{position}"
        stated = metadata.outputs.get(details["index"], _UNSTATED)
        outputs.append(Output(distinct, details, value, stated, ports.makers[position]))
    return outputs


def gather_scene(ports: Ports, feed: Feed, metadata: Metadata) -> Scene:
    values, detector = feed.values, (metadata.anchors, post_processed_classes(ports.graph), metadata.yolo)
    position = min(feed.pictures) if feed.pictures else _picture_input(ports, values, metadata)
    layout = None if position is None else picture_layout(values[position].shape)
    if position is None or layout is None:
        return Scene(len(values[0]) if values and values[0].ndim > 1 else 1, None, None, None, *detector)
    items = _as_pictures(values[position], layout)
    return Scene(len(items), layout, feed.pictures.get(position), items[0], *detector)


def _picture_input(ports: Ports, feeds: Sequence[Array], metadata: Metadata) -> int | None:
    for position, (details, feed) in enumerate(zip(ports.inputs, feeds, strict=True)):
        content = metadata.inputs.get(details["index"], _UNSTATED).content
        layout = picture_layout(feed.shape) if feed.dtype.kind in "fiu" else None
        if layout and (content == "image" or (content is None and feed.ndim == 4 and min(layout[:2]) > max(MODES))):
            return position
    return None


def _as_pictures(feed: Array, layout: Layout) -> Array:
    if layout.channels_first:
        return np.moveaxis(feed.reshape(-1, layout.channels, layout.height, layout.width), 1, -1)
    return feed.reshape(-1, layout.height, layout.width, layout.channels)
