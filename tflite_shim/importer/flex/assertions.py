"""Checks and messages. What a model prints is dropped."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor


@converts("NoOp PrintV2", "any*")
def nothing(op: FlexOp, *operands: Tensor) -> Sequence[Tensor]:
    return ()


@converts("Print", "any any*", widens=False)
def print_(op: FlexOp, x: Tensor, *printed: Tensor) -> Tensor:
    return x


@converts("Assert", "bool any*")
def assert_(op: FlexOp, condition: Tensor, *details: Tensor) -> Sequence[Tensor]:
    shown = op.integer("summarize", 3)
    if condition.value.constant is not None and condition.value.constant.all():
        return ()
    return op.on_numpy("assertions.require", [condition, *details], effects=True, shown=shown)


@converts("CheckNumerics CheckNumericsV2", "float")
def check_numerics(op: FlexOp, x: Tensor) -> Tensor:
    op.on_numpy("assertions.require_finite", [x], effects=True, message=op.text("message", b""))
    return x
