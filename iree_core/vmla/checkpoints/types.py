"""TensorFlow's numbers for element types."""

from __future__ import annotations

from iree_core.dtypes import DType, dtype_name, dtype_named
from iree_core.protobuf import TENSORFLOW_TYPES

_NUMBERS = {name: number for number, name in TENSORFLOW_TYPES.items()}


def type_number(dtype: DType) -> int:
    return _NUMBERS[dtype_name(dtype)]


def stored_type(number: int) -> DType:
    name = TENSORFLOW_TYPES.get(number)
    if name is None or name in ("resource", "variant"):
        raise ValueError(f"a tensor has the type {name or number}, which is not supported")
    return dtype_named(name)
