"""The dicts in which TFLite describes tensors and operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_shim.runtime.element_types import element_type
from tflite_shim.runtime.loading.interface import Shape, TensorInfo

if TYPE_CHECKING:
    from tflite_shim.file.records import SparseLevel, Sparsity, Subgraph

Details = dict[str, Any]


def tensor_details(info: TensorInfo, shape: Shape, sparsity: Sparsity | None, compress_zero_points: bool) -> Details:
    zero_points = info.zero_points[:1] if compress_zero_points and len(set(info.zero_points)) == 1 else info.zero_points
    per_tensor = len(info.scales) == 1 and not info.block_size
    return {
        "name": info.name,
        "index": info.number,
        "shape": _int32(shape),
        "shape_signature": _int32(info.shape_signature or shape),
        "dtype": element_type(info.type),
        "quantization": (info.scales[0], info.zero_points[0]) if per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(info.scales, np.float16 if info.block_size else np.float32),
            "zero_points": _int32(zero_points),
            "quantized_dimension": info.quantized_dimension,
            "block_size": info.block_size,
        },
        "sparsity_parameters": {} if sparsity is None else _sparsity_details(sparsity),
    }


def operator_details(subgraph: Subgraph, index: int) -> Details:
    if not 0 <= index < len(subgraph.operators):
        raise ValueError(f"Invalid node index {index}: the model has {len(subgraph.operators)} operators.")
    operator = subgraph.operators[index]
    return {
        "index": index,
        "op_name": operator.name,
        "inputs": _int32(operator.inputs),
        "outputs": _int32(operator.outputs),
        "operand_types": [element_type(subgraph.tensors[i].type) for i in operator.inputs if i >= 0],
        "result_types": [element_type(subgraph.tensors[i].type) for i in operator.outputs],
    }


def _sparsity_details(sparsity: Sparsity) -> Details:
    return {
        "traversal_order": _int32(sparsity.traversal_order),
        **({"block_map": _int32(sparsity.block_map)} if sparsity.block_map else {}),
        "dim_metadata": [_level_details(level) for level in sparsity.levels],
    }


def _level_details(level: SparseLevel) -> Details:
    if level.segments is None:
        return {"format": 0, "dense_size": level.dense_size}
    return {"format": 1, "array_segments": _int32(level.segments), "array_indices": _int32(level.indices)}


def _int32(values: Any) -> np.ndarray[Any, np.dtype[np.int32]]:
    return np.array(values, np.int64).astype(np.int32)
