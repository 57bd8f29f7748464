"""What a .tflite file holds. Every tensor and subgraph index outside operator options is in range."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from iree_core.tuples import NamedTuple

OMITTED = -1
"""The tensor index of an optional operand that is left out."""


class Blockwise(NamedTuple):
    """Scales and zero points held by other tensors, one for each block."""

    scales_tensor: int
    zero_points_tensor: int  # OMITTED when the quantisation is symmetric.
    block_size: int  # Along the last dimension.


class Quantization(NamedTuple):
    """One scale and zero point, or one for each index of `dimension`, or none and `blockwise`."""

    scales: np.ndarray[Any, np.dtype[np.float32]]
    zero_points: np.ndarray[Any, np.dtype[np.int64]]
    dimension: int
    blockwise: Blockwise | None
    block_shape: tuple[int, ...] = ()  # If given, blocks have these extents, and the last along an axis may be short.


class SparseLevel(NamedTuple):
    """One traversed dimension: dense, or compressed rows if it has segments and indices."""

    dense_size: int
    segments: np.ndarray[Any, np.dtype[np.integer[Any]]] | None
    indices: np.ndarray[Any, np.dtype[np.integer[Any]]] | None


class Sparsity(NamedTuple):
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    levels: tuple[SparseLevel, ...]


class StoredTensor(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...] | None
    quantization: Quantization | None
    sparsity: Sparsity | None
    is_variable: bool
    data: memoryview | None


class Options(SimpleNamespace):
    """An operator's options under the schema's field names: enums as names, vectors as tuples or bytes.

    Without a table of the right type `present` is false and every field is zero, as in LiteRT, where the zero of a
    padding, a mirror mode or a tensor type is "UNKNOWN".
    """

    present: bool


class Operator(NamedTuple):
    name: str  # The builtin's name or the custom code.
    is_custom: bool
    version: int
    inputs: tuple[int, ...]  # May hold OMITTED.
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Options
    custom_options: bytes

    @property
    def flex_name(self) -> str:
        """Its name as a Flex operator. With `allow_custom_ops`, the converter leaves the prefix out."""
        return "Flex" + self.name.removeprefix("Flex") if self.is_custom else self.name


class Subgraph(NamedTuple):
    name: str
    tensors: tuple[StoredTensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Model(NamedTuple):
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...]
    description: str
    metadata: dict[str, memoryview]
