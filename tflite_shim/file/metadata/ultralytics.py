"""Reads the description that Ultralytics attaches to a YOLO model."""

from __future__ import annotations

import ast
import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

from tflite_shim.file.metadata.attachments import MIB, Attachments
from tflite_shim.file.metadata.records import Fit, Metadata, Normalization, TensorMetadata, Yolo

_FILES = ("metadata.json", "TFLITE_ULTRALYTICS_METADATA.json", "temp_meta.txt", "meta.txt")
_TEXTS = ("description", "version", "author", "license")
_MOST_CLASSES = 1 << 16
_MASK_COEFFICIENTS = 32
_THRESHOLD = 0.25  # That of `yolo predict`.


def with_description(
    found: Metadata, attachments: Attachments, inputs: Sequence[int], outputs: Sequence[int]
) -> Metadata:
    """It overrides TFLite's own metadata, in which older exports pass the description off as a list of labels."""
    name = next((name for name in _FILES if name in attachments.sizes), None)
    stated = _parse(name, attachments.read(name, MIB)) if name else None
    if not isinstance(stated, dict) or "names" not in stated or not stated.keys() & {"task", "stride"}:
        return found
    task, names = str(stated.get("task", "detect")), _names(stated["names"])
    description, version, author, license = (str(stated.get(key, "")) for key in _TEXTS)
    found = Metadata(found.name, description, version, author, license)
    if task in ("detect", "segment", "pose", "obb"):
        return as_yolo(found, _detector(stated, task), names, inputs, outputs)
    picture = _picture(fit="crop" if task == "classify" else "letterbox")
    answer = TensorMetadata(labels=names if task in ("classify", "semantic") else ())
    return dataclasses.replace(found, inputs=dict.fromkeys(inputs[:1], picture), outputs=dict.fromkeys(outputs, answer))


def as_yolo(
    found: Metadata, yolo: Yolo, names: tuple[str, ...], inputs: Sequence[int], outputs: Sequence[int]
) -> Metadata:
    answer = TensorMetadata(content="boxes", labels=names, threshold=_THRESHOLD)
    pictures = dict.fromkeys(inputs[:1], _picture(fit="letterbox"))
    return dataclasses.replace(found, inputs=pictures, outputs=dict.fromkeys(outputs, answer), yolo=yolo)


def _picture(fit: Fit) -> TensorMetadata:
    return TensorMetadata(content="image", normalization=Normalization((0.0,), (255.0,)), fit=fit)


def _parse(name: str, content: bytes) -> Any:
    """A Python literal is only parsed, so no code in it can run."""
    try:
        return json.loads(content) if name.endswith(".json") else ast.literal_eval(content.decode(errors="replace"))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{name!r} holds neither JSON nor a Python literal") from None


def _names(stated: object) -> tuple[str, ...]:
    pairs = stated.items() if isinstance(stated, dict) else enumerate(stated) if isinstance(stated, list) else ()
    by_number = {int(number): str(name) for number, name in pairs if str(number).isdecimal()}
    if not by_number or max(by_number) >= _MOST_CLASSES:
        raise ValueError("its names are no list of classes")
    return tuple(by_number.get(number, "") for number in range(max(by_number) + 1))


def _detector(stated: dict[Any, Any], task: str) -> Yolo:
    match task, stated.get("kpt_shape", [17, 3]):
        case "pose", [int(), int()] as points:
            extras = math.prod(points)
        case _:
            extras = {"segment": _MASK_COEFFICIENTS, "obb": 1}.get(task, 0)
    exported_with = stated.get("args")
    suppresses = isinstance(exported_with, dict) and exported_with.get("nms")
    return Yolo(task, extras, bool(stated.get("end2end") or suppresses), stated.get("head") == "RTDETRDecoder")
