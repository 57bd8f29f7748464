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


def _blocks(space: Array, batch: Array) -> Array:
    return np.asarray(-(-space[1:-1] // np.maximum(batch[1:-1], 1)))


def _overhang(space: Array, batch: Array) -> Array:
    return _paddings(space[1:-1], batch[1:-1] * _blocks(space, batch))


def _reduced_axes(source: Array, result: Array) -> list[int]:
    """Those that are missing from the result, or are 1 in it, come first."""
    left, kept = result.tolist(), []
    for axis, extent in enumerate(source.tolist()):
        if left and (left[0] == extent or len(result) == len(source)):
            kept += [axis] if left.pop(0) == extent else []
    return sorted(range(len(source)), key=kept.__contains__)


_REDUCTIONS = ("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
_FLEX_REDUCTIONS = ("ALL", "ANY", "MAX", "MIN", "PROD")
_RULES: dict[tuple[str, int], _Rule] = {
    **{(name, 1): _reduced_axes for name in _REDUCTIONS + _FLEX_REDUCTIONS},
    ("BATCH_TO_SPACE_ND", 1): lambda source, result: _blocks(result, source),
    ("BATCH_TO_SPACE_ND", 2): lambda source, result: _overhang(result, source),
    ("BROADCAST_TO", 1): lambda source, result: np.maximum(result, [*[1] * (len(result) - len(source)), *source]),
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
    ("SPACE_TO_BATCH_ND", 1): _blocks,
    ("SPACE_TO_BATCH_ND", 2): _overhang,
    ("SPARSE_TO_DENSE", 1): _result,
    ("STRIDED_SLICE", 1): _zeros,
    ("STRIDED_SLICE", 2): lambda source, result: result if len(result) == len(source) else source,
    ("STRIDED_SLICE", 3): _ones,
    ("TILE", 1): lambda source, result: np.maximum(result // np.maximum(source, 1), 1),
    ("TOPK_V2", 1): lambda source, result: result[-1:],
    ("TRANSPOSE", 1): _permutation,
    ("TRANSPOSE_CONV", 0): _result,
    ("CONV_2D_BACKPROP_INPUT", 0): _result,
    ("CONV_3D_BACKPROP_INPUT_V2", 0): _result,
}
# Flex operators have the same names, in another style.
_BY_LETTERS = {(name.replace("_", ""), operand): rule for (name, operand), rule in _RULES.items()}


def shape_operand(graph: Subgraph, operator: Operator, operand: int) -> Array | None:
    """None if that operand is none of these."""
    name = operator.name.removeprefix("Flex").replace("_", "").upper()
    if (rule := _BY_LETTERS.get((name, operand))) is None or not operator.outputs:
        return None
    source, result = (np.array(graph.tensors[each[0]].shape, np.int64) for each in (operator.inputs, operator.outputs))
    shape = graph.tensors[operator.inputs[operand]].shape
    if name == "RESHAPE" and source.prod() != result.prod():  # The file does not know the result's shape.
        result = np.array([*[1] * (math.prod(shape) - 1), -1])
    try:
        is_known = result.prod() > 1 and -1 not in (graph.tensors[operator.outputs[0]].shape_signature or ())
        if operator.name in ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE") and not is_known:
            result = _transposed_shape(graph, operator)
        value = np.ravel(rule(source, result))
    except (ValueError, IndexError):  # Nor even its rank.
        value = np.empty(0)
    return np.resize(value, shape) if value.size else np.ones(shape, np.int64)


def _transposed_shape(graph: Subgraph, operator: Operator) -> Array:
    """The smallest result of a transposed convolution with VALID padding, and the largest with SAME."""
    weights, (batch, *space, _) = (graph.tensors[each].shape for each in operator.inputs[1:3])
    options, strides = operator.options, tuple[int, ...]()
    if operator.name == "TRANSPOSE_CONV":
        strides, window, channels = (options.stride_h, options.stride_w), weights[1:3], weights[0]
    else:
        strides, window, channels = (options.stride_d, options.stride_h, options.stride_w), weights[:3], weights[3]
    extents = np.multiply(space, strides) + (np.subtract(window, strides) if options.padding == "VALID" else 0)
    return np.array([batch, *extents, channels])
