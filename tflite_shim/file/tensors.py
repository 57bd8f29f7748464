"""Decoding and checking one tensor with its quantisation and sparsity."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_shim.file.flatbuffer import Flatbuffer
from tflite_shim.file.options import enum_name
from tflite_shim.file.records import OMITTED, Blockwise, Quantization, SparseLevel, Sparsity, StoredTensor
from tflite_shim.file.tensor_types import STORED_BITS, stored_size

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_RANK = 32  # The most dimensions that an array of NumPy 1 can have.

_SCALE = np.dtype("<f4")
_ZERO_POINT = np.dtype("<i8")
_BLOCKWISE_DETAILS, _MULTI_AXIS_DETAILS = 2, 3
_DENSE_LEVEL, _COMPRESSED_LEVEL = 0, 1
_SPARSE_INDEX_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("<i4"), 2: np.dtype("<u2"), 3: np.dtype("u1")}


def read_tensor(file: Flatbuffer, table: int, buffers: list[memoryview | None], tensor_count: int) -> StoredTensor:
    shape, kind, buffer, name, quantization, variable, sparsity, signature, _, _, external = file.fields(table, 11)
    dims = file.numbers(shape)
    if len(dims) > MAX_RANK:
        raise ValueError(f"its rank of {len(dims)} is above the limit of {MAX_RANK}")
    if dims and min(dims) < 0:
        raise ValueError(f"its shape {list(dims)} has a negative dimension")
    if external and file.scalar(external, "I"):
        raise ValueError("its data is in a separate file, which is not supported")
    buffer_index = file.scalar(buffer, "I")
    if buffer_index >= len(buffers):
        raise ValueError(f"it specifies out of range buffer {buffer_index} (only {len(buffers)} buffers)")
    data = buffers[buffer_index]
    tensor = StoredTensor(
        file.string(name),
        enum_name("TensorType", file.scalar(kind, "b")),
        dims,
        file.numbers(signature) or None,
        _read_quantization(file, file.table(quantization), dims, tensor_count) if quantization else None,
        _read_sparsity(file, file.table(sparsity)) if sparsity and data is not None else None,
        file.scalar(variable, "?", False),
        data,
    )
    if data is not None:
        _check_constant(tensor, len(data))
    return tensor


def _check_constant(tensor: StoredTensor, size: int) -> None:
    if tensor.is_variable:
        raise ValueError("it is a variable tensor with a buffer")
    if tensor.sparsity is None and tensor.type in STORED_BITS:
        needed = stored_size(tensor.type, math.prod(tensor.shape))
        if size < needed:
            raise ValueError(f"{tensor.type} {list(tensor.shape)} needs {needed} bytes, but its buffer holds {size}")


def _read_quantization(file: Flatbuffer, table: int, shape: tuple[int, ...], tensor_count: int) -> Quantization | None:
    _, _, scale, zero_point, details_tag, details, axis = file.fields(table, 7)
    dimension = file.scalar(axis, "i")
    if details_tag:
        tag = file.scalar(details_tag, "B")
        if tag == _MULTI_AXIS_DETAILS:
            raise ValueError("multi-axis quantization is not supported")
        if tag == _BLOCKWISE_DETAILS:
            blockwise, block_shape = _read_blockwise(file, details, len(shape), tensor_count)
            return Quantization(np.empty(0, _SCALE), np.empty(0, _ZERO_POINT), dimension, blockwise, block_shape)
        if tag > _MULTI_AXIS_DETAILS:
            raise ValueError(f"its quantization is of the unknown kind {tag}. The model may be newer than this package")
    if not scale or not len(scales := file.array(scale, _SCALE)):
        return None
    zero_points = file.array(zero_point, _ZERO_POINT)
    if len(zero_points) != len(scales):
        raise ValueError(f"its quantization has {len(zero_points)} zero_point values and {len(scales)} scale values")
    if len(shape) == 1 and dimension > 0:
        dimension = 0  # Some converters gave a bias the quantised dimension of its weights.
    if dimension < 0 or (shape and dimension >= len(shape)):
        raise ValueError(f"quantized_dimension must be in range [0, {len(shape)}), but is {dimension}")
    if shape and len(scales) not in (1, shape[dimension]):
        raise ValueError(
            f"its quantization has {len(scales)} scales, but must have one in all or one for each index of its "
            f"quantized_dimension, which is axis {dimension} of {list(shape)}"
        )
    return Quantization(scales, zero_points, dimension, None)


def _read_blockwise(file: Flatbuffer, field: int, rank: int, tensor_count: int) -> tuple[Blockwise, tuple[int, ...]]:
    if not field:
        raise ValueError("its blockwise quantization details are missing")
    *numbers, block_shape_field = file.fields(file.table(field), 4)
    blockwise = Blockwise(*(file.scalar(number, "i") for number in numbers))
    if block_shape := file.numbers(block_shape_field):
        if len(block_shape) != rank or min(block_shape) <= 0:
            raise ValueError(f"its block shape {list(block_shape)} is not {rank} positive extents")
        blockwise = blockwise._replace(block_size=block_shape[-1])
    if not (0 <= blockwise.scales_tensor < tensor_count and OMITTED <= blockwise.zero_points_tensor < tensor_count):
        raise ValueError(f"{blockwise} names a tensor that is not among the subgraph's {tensor_count}")
    if blockwise.block_size <= 0:
        raise ValueError(f"its quantization has a block size of {blockwise.block_size}")
    return blockwise, block_shape


def _read_sparsity(file: Flatbuffer, table: int) -> Sparsity:
    traversal_order, block_map, levels = file.fields(table, 3)
    if not traversal_order or not levels:
        raise ValueError("its sparsity lacks a traversal order or dimension metadata")
    return Sparsity(
        file.numbers(traversal_order),
        file.numbers(block_map),
        tuple(_read_sparse_level(file, level) for level in file.tables(levels)),
    )


def _read_sparse_level(file: Flatbuffer, table: int) -> SparseLevel:
    format_field, dense_size, segments_tag, segments, indices_tag, indices = file.fields(table, 6)
    level_format = file.scalar(format_field, "b")
    if level_format == _DENSE_LEVEL:
        return SparseLevel(file.scalar(dense_size, "i"), None, None)
    if level_format != _COMPRESSED_LEVEL:
        raise ValueError(f"a sparse dimension has the unknown format {level_format}")
    return SparseLevel(0, _read_indices(file, segments_tag, segments), _read_indices(file, indices_tag, indices))


def _read_indices(file: Flatbuffer, tag_field: int, field: int) -> NDArray[Any]:
    dtype = _SPARSE_INDEX_TYPES.get(file.scalar(tag_field, "B"))
    if dtype is None or not field:
        raise ValueError("a sparse dimension lacks its segments or indices")
    (values,) = file.fields(file.table(field), 1)
    return file.array(values, dtype)
