"""Evaluates nodes at compile time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler import limits
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.fields import symbols_in
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import I32, Array
from iree_core.vmla.call import Call, KernelError, find_kernel, run_kernel
from iree_core.vmla.types import OMITTED, ArrayType

_WIDEST_DEQUANTIZATION = 4


class Folder:
    """Folds constants within a budget. What it leaves is computed at run time instead."""

    def __init__(self) -> None:
        self._spent = 0

    def fold(self, op: Op, inputs: Sequence[Value | None], results: Sequence[TensorType]) -> list[Array] | None:
        operands = [value for value in inputs if value is not None]
        if op.has_effects or any(value.constant is None for value in operands):
            return None
        kernel = find_kernel(op.kernel)
        if kernel is None or symbols_in(op) or not all(result.is_static for result in results):
            return None
        size = sum(dims.estimate(result.nbytes) for result in results)
        given = sum(dims.estimate(value.type.nbytes) for value in operands)
        if size > given * _WIDEST_DEQUANTIZATION + limits.MAX_FOLDED_GROWTH_BYTES:
            return None
        if self._spent + size > limits.MAX_FOLDED_BYTES:
            return None
        self._spent += size
        call = Call([_describe(value.type) if value else OMITTED for value in inputs], [_describe(r) for r in results])
        try:
            return run_kernel(kernel, call, [value and value.constant for value in inputs], op.attributes())
        except KernelError:
            return None  # The node may sit in a branch that never runs.


def fold_symbolic(
    op: Op, inputs: Sequence[Value | None], results: Sequence[TensorType], checker: Checker
) -> Sequence[Array] | None:
    if not results or not all(map(can_be_symbolic, results)):
        return None
    operands = [value and known_dims(value) for value in inputs]
    if any(array is None and value is not None for array, value in zip(operands, inputs, strict=True)):
        return None
    folded = op.fold_symbolic(results, *operands)
    if folded is None or any(_overflows(array, result) for array, result in zip(folded, results, strict=True)):
        return None
    narrow = (array for array, result in zip(folded, results, strict=True) if result.dtype == I32)
    for dim in filter(_is_product, (dim for array in narrow for dim in np.asarray(array, object).flat)):
        checker.guard(dims.at_most(dims.maximum(dim, -dim), np.iinfo(I32).max))
    return folded


def _is_product(dim: dims.Dim) -> bool:
    """Whether input shapes can take it far past their own extents."""
    if not isinstance(dim, dims.Expr) or dim.kind != "sum" or dim.hint is None:
        return False
    return any(len(monomial) > 1 or (monomial and abs(factor) > 1) for monomial, factor in dim.args)


def _overflows(array: Array, tensor: TensorType) -> bool:
    """Dims are exact where kernels wrap around, so what outgrows its type is left to a kernel."""
    symbolic = [dim for dim in np.asarray(array, object).flat if isinstance(dim, dims.Expr)]
    known = [number for dim in symbolic for number in (dims.estimate(dim, 0), *dim.bounds) if abs(number) != math.inf]
    return any(abs(number) > np.iinfo(tensor.dtype).max for number in known)


def can_be_symbolic(tensor: TensorType) -> bool:
    small = tensor.is_static and dims.estimate(tensor.size) <= limits.MAX_SYMBOLIC_ELEMENTS
    return small and tensor.dtype.kind == "i" and tensor.dtype.itemsize >= 4 and tensor.quant is None


def known_dims(value: Value) -> Array | None:
    """The elements of a small integer tensor as an object array of dims, if they are known without running."""
    if value.constant is not None and can_be_symbolic(value.type):
        return np.asarray(value.constant.astype(object), object)
    return value.symbolic


def _describe(tensor: TensorType) -> ArrayType:
    return ArrayType(tensor.dtype, tensor.static_shape, tensor.quant)
