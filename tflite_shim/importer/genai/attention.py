"""Scaled dot-product attention over [batch, position, head, channel], as the plain pattern that the compiler fuses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.contraction import BatchMatMul
from iree_core.compiler.ops.elementwise import Binary, Unary
from iree_core.compiler.ops.movement import Transpose
from iree_core.compiler.ops.normalization import Softmax
from iree_core.dtypes import F32
from iree_core.tuples import NamedTuple
from tflite_shim.file.flexbuffer import read_flexbuffer
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions

_LARGEST_FLOAT = float(np.finfo(F32).max)

_Requirement = tuple[Dim, tuple[Any, ...]]  # A condition on the shapes, and its message.


class _Operands(NamedTuple):
    queries: Value
    keys: Value
    values: Value
    mask: Value | None


def custom_operator(c: Conversion) -> Value:
    c.expect((3, 4))
    operands, options = _Operands(c.input(0), c.input(1), c.input(2), c.optional(3)), CustomOptions(c)
    scale, cap = (options.real(name) if options.has(name) else None for name in ("scale", "logit_cap"))
    c.require(scale is None or math.isfinite(scale), "the option scale is {}, expected a finite number", scale)
    c.require(cap is None or 0 < abs(cap) < math.inf, "the option logit_cap is {}, expected a positive number", cap)
    _check(c, operands)
    return _attend(c, operands, scale, cap)


def composite(c: Conversion) -> Value | None:
    """Like XNNPACK, goes by the attributes. None leaves the node to its decomposition.

    That is so without a mask, where PyTorch's decomposition is causal although no attribute says it.
    """
    inputs = c.inputs(outputs=None)
    if len(inputs) != len(_Operands._fields) or len(c.operator.outputs) != 1 or c.output_element().dtype != F32:
        return None
    if any(value.dtype != F32 or value.rank != 4 for value in inputs):
        return None
    try:
        attributes = read_flexbuffer(c.options.composite_attributes)
    except ValueError:
        return None
    if not isinstance(attributes, dict) or attributes.keys() - {"scale", "logit_cap"}:
        return None
    if not all(isinstance(number, int | float) and 0 < number < _LARGEST_FLOAT for number in attributes.values()):
        return None
    operands = _Operands(*inputs)
    if not all(c.guard(condition) for condition, _ in _requirements(c, operands)):
        return None
    return _attend(c, operands, attributes.get("scale"), attributes.get("logit_cap"))


def _check(c: Conversion, operands: _Operands) -> None:
    for value, role in zip(operands, ("query", "key", "value", "mask"), strict=True):
        if value is not None:
            c.require_dtype(value.type, F32, role=role)
            c.require_rank(value.type, *(range(5) if role == "mask" else [4]), role=role)
    for condition, problem in _requirements(c, operands):
        c.require(condition, *problem)


def _requirements(c: Conversion, operands: _Operands) -> list[_Requirement]:
    queries, keys, values, mask = (value and value.type for value in operands)
    assert queries and keys and values
    batch, count, heads, depth = queries.shape
    key_batch, key_count, key_heads, key_depth = keys.shape
    is_grouped = c.static(key_heads) > 0 and c.static(heads) % c.static(key_heads) == 0
    is_paired = dims.all_of(*map(dims.equal, keys.shape[:3], values.shape[:3]))
    found: list[_Requirement] = [
        (is_grouped, ("the heads of the key {} do not divide those of the query {}", keys, queries)),
        (dims.equal(depth, key_depth), ("the query {} and the key {} differ in depth", queries, keys)),
        (c.static(depth) > 0, ("the heads of the query {} are empty", queries)),
        (_broadcasts((key_batch,), (batch,)), ("the query {} and the key {} differ in batch", queries, keys)),
        (is_paired, ("the key {} and the value {} may only differ in depth", keys, values)),
    ]
    if mask is not None:
        scores = (batch, heads, count, key_count)
        found.append((_broadcasts(mask.shape, scores), ("the mask {} does not fit scores of {}", mask, scores)))
    return found


def _broadcasts(shape: Shape, whole: Shape) -> Dim:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return dims.all_of(*(dims.any_of(dims.equal(extent, 1), dims.equal(extent, full)) for extent, full in pairs))


def _attend(c: Conversion, operands: _Operands, scale: float | None, cap: float | None) -> Value:
    """The stacks of matrices are [batch, key head, query head of that key head], and keys are never repeated."""
    add, (queries, keys, values, mask) = c.builder.add, operands
    key_heads, depth = c.static(keys.shape[2]), c.static(queries.shape[3])

    def by_head(x: Value) -> Value:
        batch, count, heads, channels = x.shape
        grouped = c.builder.reshape(x, (batch, count, key_heads, c.static(heads) // key_heads, channels))
        return add(Transpose((0, 2, 3, 1, 4)), grouped)

    def with_number(function: str, x: Value, number: float) -> Value:
        return add(Binary(function), x, Value.of(np.array(number, F32)))

    scaled = with_number("mul", by_head(queries), 1 / math.sqrt(depth) if scale is None else scale)
    scores = add(BatchMatMul(transpose_right=True), scaled, by_head(keys))
    if cap is not None:
        scores = with_number("mul", add(Unary("tanh"), with_number("div", scores, abs(cap))), abs(cap))
    if mask is not None:
        batch, heads, *matrix = (1,) * (4 - mask.rank) + mask.shape
        groups = (1, 1) if c.static(heads) == 1 else scores.shape[1:3]
        scores = add(Binary("add"), scores, c.builder.reshape(mask, (batch, *groups, *matrix)))
    attended = add(BatchMatMul(), add(Softmax(), scores), by_head(values))
    return c.builder.reshape(add(Transpose((0, 3, 1, 2, 4)), attended), (*queries.shape[:3], values.shape[3]))
