"""The parts of TFLite's model metadata that the commands use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple

Content = Literal["features", "image", "boxes", "audio"]
BoxLayout = Literal["corners", "corner and size", "centre and size"]
Fit = Literal["stretch", "letterbox", "crop"]
ScoreTransform = Literal["identity", "log", "inverse logistic"]


class Normalization(NamedTuple):
    """A tensor holds (value - mean) / std. Each has one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in self)
        return f"mean {mean}, std {std}"


class BoxFormat(NamedTuple):
    """`order` says where a row holds the layout's two pairs, each of which has x before y."""

    layout: BoxLayout
    order: tuple[int, ...]
    in_pixels: bool


class Calibration(NamedTuple):
    """`curves` has a scale, slope, offset and least score for each class, or NaNs where `default` stands for all."""

    transform: ScoreTransform
    default: float
    curves: Array


class Anchors(NamedTuple):
    """How to decode a detector that gives an offset from each of a fixed set of boxes. Both arrays are x, y, w, h."""

    boxes: Array
    scales: Array
    exponential_sizes: bool
    scores_are_logits: bool


class Yolo(NamedTuple):
    """How to decode a YOLO detector. `extras` are the numbers after each box's scores, such as its keypoints."""

    task: str = "detect"
    extras: int = 0
    is_finished: bool = False  # It is known to give rows of box, score and class.
    is_transformer: bool = False  # RT-DETR finds each object once, and always gives centres and sizes.


@dataclass(frozen=True)
class TensorMetadata:
    name: str = ""
    description: str = ""
    content: Content | None = None
    normalization: Normalization | None = None
    fit: Fit = "stretch"  # How a picture of other proportions gets the input's.
    value_range: tuple[float, float] | None = None
    sample_rate: int | None = None
    channels: int | None = None
    box_format: BoxFormat | None = None
    labels: tuple[str, ...] = ()
    labels_name_values: bool = False  # Otherwise they name the positions along an axis.
    calibration: Calibration | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Metadata:
    """`inputs` and `outputs` are the main graph's, by tensor index. `files` has the size of each attached file."""

    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    inputs: Mapping[int, TensorMetadata] = field(default_factory=dict)
    outputs: Mapping[int, TensorMetadata] = field(default_factory=dict)
    anchors: Anchors | None = None
    yolo: Yolo | None = None
    files: Mapping[str, int] = field(default_factory=dict)
