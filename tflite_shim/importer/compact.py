"""Large quantised matrices that go into the graph as the file stores them.

Other constants are unpacked to a byte for each element, and dequantised to floats, as they are imported. That would
take up to eight times the memory for the weights of a language model.
"""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.dtypes import F16, F32, I8, NIBBLES, Array
from iree_core.tuples import NamedTuple
from tflite_shim.file.constants import constant_array
from tflite_shim.file.records import OMITTED, Operator, StoredTensor, Subgraph
from tflite_shim.importer.tensors import element_of

_FEWEST_ELEMENTS = 1 << 15
_BLOCK_MULTIPLE = 8


class CompactMatrix(NamedTuple):
    """Signed integers. Their scales are those of `values`, for all or for each row, or else `block_scales`."""

    values: Value
    block_scales: Value | None

    @property
    def scales(self) -> Value:
        """[row][block], or one for all."""
        quant = self.values.type.quant
        return self.block_scales or Value.of(np.array(quant.scales if quant else (), F32).reshape(-1, 1))

    @property
    def zero_points(self) -> Array:
        quant = self.values.type.quant
        return np.array(quant.zero_points if quant else (0,), F32)


def compact_matrix(subgraph: Subgraph, index: int) -> CompactMatrix | None:
    """None unless the tensor is such a matrix, and plainly a valid one."""
    tensor = subgraph.tensors[index]
    stored, shape = tensor.quantization, tensor.shape
    if stored is None or tensor.data is None or tensor.type not in ("INT8", "INT4") or len(shape) != 2:
        return None
    if math.prod(shape) < _FEWEST_ELEMENTS or tensor.sparsity or tensor.is_variable or index in subgraph.inputs:
        return None
    is_packed = tensor.type == "INT4"
    if is_packed and shape[1] % 2:
        return None
    row_bytes = shape[1] // 2 if is_packed else shape[1]
    values = np.frombuffer(tensor.data, NIBBLES if is_packed else I8, shape[0] * row_bytes).reshape(shape[0], row_bytes)
    if stored.blockwise is not None:
        scales = _block_scales(subgraph, tensor)
        return None if scales is None else CompactMatrix(Value.of(values), Value.of(scales))
    is_by_row = len(stored.scales) == 1 or (stored.dimension == 0 and len(stored.scales) == shape[0])
    has_plain_scales = is_by_row and np.all((stored.scales > 0) & np.isfinite(stored.scales))
    lowest, highest = (0, 0) if is_packed else (np.iinfo(I8).min, np.iinfo(I8).max)
    if not has_plain_scales or np.any((stored.zero_points < lowest) | (stored.zero_points > highest)):
        return None
    return CompactMatrix(Value.of(values, element_of(tensor).quant), None)


def dequantized_matrix(subgraph: Subgraph, operator: Operator) -> CompactMatrix | None:
    """What the operator turns into float32, if it is a DEQUANTIZE of such a matrix."""
    if operator.name != "DEQUANTIZE" or operator.is_custom or (len(operator.inputs), len(operator.outputs)) != (1, 1):
        return None
    result = subgraph.tensors[operator.outputs[0]]
    is_plain = operator.inputs[0] != OMITTED and result.type == "FLOAT32" and not result.is_variable
    return compact_matrix(subgraph, operator.inputs[0]) if is_plain else None


def _block_scales(subgraph: Subgraph, tensor: StoredTensor) -> Array | None:
    assert tensor.quantization is not None and tensor.quantization.blockwise is not None
    (rows, depth), (scales_tensor, zero_points_tensor, size) = tensor.shape, tensor.quantization.blockwise
    if tensor.quantization.block_shape or zero_points_tensor != OMITTED or size % _BLOCK_MULTIPLE or depth % size:
        return None
    scales = constant_array(subgraph.tensors[scales_tensor])
    if scales is None or scales.dtype not in (F16, F32) or scales.size != rows * depth // size:
        return None
    return scales.reshape(rows, depth // size)
