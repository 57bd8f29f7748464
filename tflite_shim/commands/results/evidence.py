"""All that the meaning of an output is read from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.images import Picture
from tflite_shim.commands.inputs.labels import Labels
from tflite_shim.commands.inputs.layout import Layout
from tflite_shim.commands.inputs.quantization import dequantize, is_quantized
from tflite_shim.file.metadata.records import Anchors, TensorMetadata, Yolo
from tflite_shim.runtime.details import Details

KINDS = ("classes", "detections", "segmentation", "image", "values")
LARGEST_CLASS = 2**31

_BACKGROUND_NAMES = frozenset({"background", "bg", "???", "unlabeled", "unlabelled", "void"})


@dataclass(eq=False)
class Output:
    name: str
    details: Details
    stored: Array
    metadata: TensorMetadata
    maker: str | None = None  # The operator that computes it, not counting those that only convert or reshape.

    @functools.cached_property
    def real(self) -> Array:
        return dequantize(self.stored, self.details)

    @property
    def quantization(self) -> tuple[float, int] | tuple[None, None]:
        found: tuple[float, int] = self.details["quantization"]
        return found if is_quantized(self.details) else (None, None)

    @property
    def type_name(self) -> str:
        return "string" if self.stored.dtype.hasobject else self.stored.dtype.name

    @property
    def is_numeric(self) -> bool:
        return self.stored.dtype.kind in "fiub"

    @property
    def holds_indices(self) -> bool:
        """Wide integers without a scale count or point; they are no scores."""
        return self.stored.dtype.kind in "iu" and self.stored.itemsize >= 4 and not is_quantized(self.details)


@dataclass(frozen=True)
class Scene:
    """The model and what it was fed.

    If an input is a picture, `layout` is its form, `picture` the file that was given for it, and `first_item` its
    first value, with the channels last.
    """

    batch: int
    layout: Layout | None
    picture: Picture | None
    first_item: Array | None
    anchors: Anchors | None
    detector_classes: int | None
    yolo: Yolo | None = None


@dataclass(frozen=True)
class Query:
    """What the user asked for. `kind` is one of KINDS, or None to find it."""

    kind: str | None
    labels: Labels | None
    label_offset: int | None
    top: int | None
    threshold: float | None
    wants_picture: bool
    note: Callable[[str], None]

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise ValueError(f"the kind must be one of {', '.join(KINDS)}, not {self.kind!r}")

    def allows(self, kind: str) -> bool:
        return self.kind in (None, kind)


class Candidates(NamedTuple):
    """The objects in one item of the batch."""

    corners: Array
    classes: Array
    scores: Array


class Detector(NamedTuple):
    outputs: list[Output]
    items: list[Candidates]
    of_classes: TensorMetadata
    of_scores: TensorMetadata
    class_count: int | None


def label_of(index: int, names: Mapping[int, str]) -> str:
    return names.get(index, f"class {index}")


def is_background(label: str) -> bool:
    return label.strip("_").lower() in _BACKGROUND_NAMES
