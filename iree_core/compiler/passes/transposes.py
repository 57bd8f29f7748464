"""Removes transposes: those that move nothing, and pairs that meet, if need be across other operators.

Models from frameworks that put channels first transpose around every convolution, and compute in between.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.movement import Concat, MirrorPad, Pad, Slice, Transpose
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.tuples import NamedTuple

_T = TypeVar("_T")
_COMMUTING = (Elementwise, Pad, MirrorPad, Slice, Concat)
_LOOKAHEAD_NODES = 32


class _Transposed(NamedTuple):
    """A value that is `source`, seen as `shape` and then transposed by `permutation`."""

    source: Value
    shape: Shape
    permutation: tuple[int, ...]


def _permuted(items: Sequence[_T], order: Sequence[int]) -> tuple[_T, ...]:
    return tuple(items[axis] for axis in order)


def _inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(np.argsort(permutation).tolist())


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent != 1]


def _keeps_long_axes(node: Node) -> bool:
    """Whether it is a reshape that only adds or removes axes of extent 1."""
    if not isinstance(node.op, Reshape):
        return False
    old, new = node.operands[0], node.output
    extents = [[extent for extent in value.shape if extent != 1] for value in (old, new)]
    return old.dtype == new.dtype and old.type.quant == new.type.quant and extents[0] == extents[1]


def _moves_nothing(shape: Shape, permutation: Sequence[int]) -> bool:
    return [axis for axis in permutation if shape[axis] != 1] == _long_axes(shape)


def _as_transposed(links: Links, value: Value) -> _Transposed | None:
    node = links.producer(value)
    is_reshaped = node is not None and _keeps_long_axes(node)
    if node is not None and is_reshaped:
        node = links.producer(node.operands[0])
    if node is None or not isinstance(node.op, Transpose):
        return None
    (source,) = node.operands
    if not is_reshaped:
        return _Transposed(source, source.shape, node.op.permutation)
    # The long axes trade places as they did, and the others stay.
    places = _long_axes(value.shape)
    renumbered = dict(zip(_long_axes(source.shape), places, strict=True))
    moved = dict(zip(places, (renumbered[axis] for axis in node.op.permutation if axis in renumbered), strict=True))
    permutation = tuple(moved.get(axis, axis) for axis in range(value.rank))
    return _Transposed(source, _permuted(value.shape, _inverse(permutation)), permutation)


def _transpose(new: Replacement, x: Value, permutation: tuple[int, ...]) -> Value:
    result = x.type.with_shape(_permuted(x.shape, permutation))
    if _moves_nothing(x.shape, permutation):
        return new.reshape(x, result.shape)
    if x.constant is not None:
        return Value(result, np.ascontiguousarray(x.constant.transpose(permutation)))
    return new.add(Transpose(permutation), x)


@rewrite(Transpose)
def merge_transposes(links: Links, node: Node) -> list[Node] | None:
    (x,), op, new = node.operands, node.op, Replacement(node)
    if not isinstance(op, Transpose):
        return None
    if _moves_nothing(x.shape, op.permutation):
        return new.ending_with(x)
    inner = _as_transposed(links, x)
    if inner is None:
        return None
    permutation = _permuted(inner.permutation, op.permutation)
    if _moves_nothing(inner.shape, permutation):
        return new.ending_with(inner.source)
    return new.ending_with(_transpose(new, new.reshape(inner.source, inner.shape), permutation))


@rewrite(*_COMMUTING)
def sink_transpose(links: Links, node: Node) -> list[Node] | None:
    """op(transpose(x)) -> transpose(op(x)), if that leads towards another transpose."""
    result = node.output
    laid_out = node.operands[:1] if isinstance(node.op, Pad) else node.operands
    found = {value: _as_transposed(links, value) for value in laid_out if value.rank == result.rank}
    leader = next((transposed for transposed in found.values() if transposed is not None), None)
    if leader is None or any(value.type.quant and value.type.quant.per_channel for value in (*laid_out, result)):
        return None
    back, new = _inverse(leader.permutation), Replacement(node)
    inputs = []
    for value in laid_out:
        shape = (1,) * (result.rank - value.rank) + value.shape
        inner = found.get(value)
        if inner is not None and inner.source.type.quant == value.type.quant and _undoes(back, inner):
            inputs.append(new.reshape(inner.source, _permuted(shape, back)))
        elif not value.rank:
            inputs.append(value)
        elif value.constant is not None or _moves_nothing(shape, back):
            inputs.append(_transpose(new, new.reshape(value, shape), back))
        else:
            return None
    if not _leads_to_transpose(links, node):
        return None
    operands = [*inputs, *node.operands[len(inputs) :]]
    computed = new.add(_with_axes(node.op, back), *operands, element=result.type.element)
    return new.ending_with(_transpose(new, computed, leader.permutation))


def _undoes(permutation: tuple[int, ...], transposed: _Transposed) -> bool:
    return _moves_nothing(transposed.shape, _permuted(transposed.permutation, permutation))


def _leads_to_transpose(links: Links, node: Node) -> bool:
    reached = [node]
    for current in reached:
        for user in links.users(current.output):
            if isinstance(user.op, Transpose):
                return True
            passes = isinstance(user.op, _COMMUTING) or _keeps_long_axes(user)
            if passes and user not in reached and len(reached) < _LOOKAHEAD_NODES:
                reached.append(user)
    return False


def _with_axes(op: Op, order: tuple[int, ...]) -> Op:
    """The same operator for operands whose axes come in another order."""
    if isinstance(op, Pad | MirrorPad):
        return dataclasses.replace(op, paddings=_permuted(op.paddings, order))
    if isinstance(op, Slice):
        return Slice(*(_permuted(field, order) for field in (op.starts, op.sizes, op.steps)))
    return Concat(order.index(op.axis)) if isinstance(op, Concat) else op
