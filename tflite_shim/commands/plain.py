"""Turns records and arrays into what JSON can hold."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np


def shown_fields(record: Any) -> dict[str, Any]:
    """Those that its `repr` shows, which leaves out pixels and the like."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.repr}


def plain(value: object) -> Any:
    """JSON has no infinity or NaN, so those become strings that `float` reads."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain(shown_fields(value))
    match value:
        case np.ndarray() if value.dtype.kind in "biuf" and np.isfinite(value).all():
            return value.tolist()
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case bytes():
            return value.decode(errors="backslashreplace")
        case complex():
            return plain([value.real, value.imag])
        case float() if not math.isfinite(value):
            return str(value)
    return value
