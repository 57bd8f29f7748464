"""What a model found. The fields that `repr` shows are also the keys of `results` in `run --json`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from iree_core.dtypes import Array


@dataclass(frozen=True)
class Choice:
    """`score` is None where the model gives only the class."""

    index: int
    label: str
    score: float | None


@dataclass(frozen=True)
class Classes:
    kind: ClassVar[str] = "classes"
    outputs: tuple[str, ...]
    rows: list[list[Choice]]
    names: Mapping[int, str] = field(repr=False)


@dataclass(frozen=True)
class Box:
    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True)
class Detection:
    index: int
    label: str
    score: float
    box: Box


@dataclass(frozen=True)
class Detections:
    """Boxes are in pixels of a picture of `width` by `height`. `best_rejected` is the best below the threshold."""

    kind: ClassVar[str] = "detections"
    outputs: tuple[str, ...]
    item: int
    width: int
    height: int
    threshold: float
    detections: list[Detection]
    best_rejected: Detection | None
    names: Mapping[int, str] = field(repr=False)


@dataclass(frozen=True)
class Share:
    index: int
    label: str
    share: float


@dataclass(frozen=True)
class Segmentation:
    kind: ClassVar[str] = "segmentation"
    outputs: tuple[str, ...]
    item: int
    width: int
    height: int
    classes: list[Share]
    class_map: Array = field(repr=False, compare=False)


@dataclass(frozen=True)
class OutputImage:
    kind: ClassVar[str] = "image"
    outputs: tuple[str, ...]
    item: int
    width: int
    height: int
    channels: int
    pixels: Array = field(repr=False, compare=False)


Result: TypeAlias = Classes | Detections | Segmentation | OutputImage
"""All but `Classes` are for one `item` of the batch."""
