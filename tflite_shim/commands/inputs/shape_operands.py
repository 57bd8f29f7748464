"""Values for inputs that are shapes, sizes or bounds: those that give the shapes which the file has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.file.records import Operator, Subgraph

_Rule: TypeAlias = "Callable[[Array, Array], Array | Sequence[int] | int]"
"""From the shapes of an operator's first input and first result."""


def _result(source: Array, result: Array) -> Array:
    return result


def _zeros(source: Array, result: Array) -> int:
    return 0


def _ones(source: Array, result: Array) -> int:
    return 1


def _paddings(source: Array, result: Array) -> Array:
    added = np.maximum(result - source, 0)
    return np.stack([added // 2, added - added // 2], axis=1)


def _permutation(source: Array, result: Array) -> Array:
    return np.argsort(source, kind="stable")[np.argsort(np.argsort(result, kind="stable"))]


def _new_axis(source: Array, result: Array) -> int:
    return next((axis for axis, extent in enumerate(source) if extent != result[axis]), len(source))


_RULES: dict[tuple[str, int], _Rule] = {
    ("BROADCAST_TO", 1): _result,
    ("CONV_3D_TRANSPOSE", 0): _result,
    ("EXPAND_DIMS", 1): _new_axis,
    ("FILL", 0): _result,
    ("MIRROR_PAD", 1): _paddings,
    ("MULTINOMIAL", 1): lambda source, result: result[-1:],
    ("ONE_HOT", 1): lambda source, result: max(int(result.prod() // max(source.prod(), 1)), 1),
    ("PAD", 1): _paddings,
    ("PADV2", 1): _paddings,
    ("RANDOM_STANDARD_NORMAL", 0): _result,
    ("RANDOM_UNIFORM", 0): _result,
    ("RANGE", 0): _zeros,
    ("RANGE", 1): _result,
    ("RANGE", 2): _ones,
    ("RESHAPE", 1): _result,
    ("RESIZE_BILINEAR", 1): lambda source, result: result[1:3],
    ("RESIZE_NEAREST_NEIGHBOR", 1): lambda source, result: result[1:3],
    ("SCATTER_ND", 2): _result,
    ("SLICE", 1): _zeros,
    ("SLICE", 2): _result,
    ("SPARSE_TO_DENSE", 1): _result,
    ("STRIDED_SLICE", 1): _zeros,
    ("STRIDED_SLICE", 2): lambda source, result: result if len(result) == len(source) else source,
    ("STRIDED_SLICE", 3): _ones,
    ("TILE", 1): lambda source, result: np.maximum(result // np.maximum(source, 1), 1),
    ("TOPK_V2", 1): lambda source, result: result[-1:],
    ("TRANSPOSE", 1): _permutation,
    ("TRANSPOSE_CONV", 0): _result,
}


def shape_operand(graph: Subgraph, operator: Operator, operand: int) -> Array | None:
    """None if that operand is none of these."""
    if (rule := _RULES.get((operator.name, operand))) is None or not operator.outputs:
        return None
    source, result = (np.array(graph.tensors[each[0]].shape, np.int64) for each in (operator.inputs, operator.outputs))
    shape = graph.tensors[operator.inputs[operand]].shape
    if operator.name == "RESHAPE" and source.prod() != result.prod():  # The file does not know the result's shape.
        result = np.array([*[1] * (math.prod(shape) - 1), -1])
    try:
        return np.broadcast_to(np.squeeze(rule(source, result)), shape)
    except (ValueError, IndexError):  # Nor even its rank.
        return np.ones(shape, np.int64)
