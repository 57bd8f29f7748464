"""The NumPy types in which users give and get tensors."""

from __future__ import annotations

from typing import Any

from iree_core.system import forks
from tflite_shim.file.tensor_types import NUMPY_TYPES

_FROM_ML_DTYPES = ("BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2")


def element_type(type_name: str) -> type[Any]:
    """Where NumPy has none, that of ml_dtypes. Bare bits would be taken for whole numbers."""
    if type_name not in _FROM_ML_DTYPES:
        return NUMPY_TYPES[type_name]
    try:
        with forks.importing:
            import ml_dtypes
    except ImportError:
        raise ValueError(f"NumPy has no type for a {type_name} tensor. Run `pip install ml_dtypes`.") from None
    scalar: type[Any] = getattr(ml_dtypes, type_name.lower())
    return scalar
