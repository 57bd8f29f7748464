"""The models to compare on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tests.support.builder import single_op
from tests.support.layers import FORMATS, random_layer
from tests.support.operator_examples import EXAMPLES, Example
from tests.support.random_graphs import random_case
from tests.support.random_idioms import OPERATORS
from tflite_shim.importer.registry import converters

_RANDOM_GRAPHS = 24
_WINDOW = {"stride_w": 1, "stride_h": 1, "padding": "SAME"}
# The operator, the shapes of its input and its weights, the axis of their channels, and its options.
_LAYERS = {
    "one row": ("FULLY_CONNECTED", (1, 512), (200, 512), 0, {}),
    "many rows": ("FULLY_CONNECTED", (70, 256), (136, 256), 0, {}),
    "few columns": ("FULLY_CONNECTED", (30, 96), (2, 96), 0, {}),
    "convolution": ("CONV_2D", (1, 20, 20, 32), (48, 3, 3, 32), 0, _WINDOW),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 14, 14, 40), (1, 3, 3, 40), 3, {**_WINDOW, "depth_multiplier": 1}),
}


def built() -> Iterator[tuple[str, bytes]]:
    """Each operator in floats and in bytes, layers in each arithmetic, and random graphs."""
    for name in EXAMPLES:
        types = converters()[name].types or ["float32"]
        for dtype in (each for each in ("float32", "int8") if each in types):
            yield f"{name} {dtype}", Example(name, dtype).build()[0]
    for arithmetic in FORMATS:
        for name, (operator, image, weights, axis, options) in _LAYERS.items():
            *operands, result = random_layer(np.random.default_rng(0), arithmetic, image, weights, axis)
            yield f"{name} {arithmetic}", single_op(operator, operands, result, **options)[0]
    for seed in range(_RANDOM_GRAPHS):
        yield f"random graph {seed}", random_case(seed, OPERATORS).model


def named(path: Path) -> list[Path]:
    """A model, those of a folder, or those that a text file lists, relative to itself."""
    if path.is_dir():
        return sorted(path.rglob("*.tflite"))
    if path.suffix == ".txt":
        return [path.parent / line for line in path.read_text("utf-8").splitlines() if line.strip()]
    return [path]
