"""The base of the kernel builder: one LLVM function, its constants, and calls of intrinsics."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from iree_core.compiler.codegen.dialect import intrinsic_arguments
from iree_core.compiler.codegen.llvm_text import (
    POINTER,
    VOID,
    Block,
    LlvmValue,
    ModuleText,
    listed,
)
from iree_core.compiler.codegen.llvm_types import llvm_constant, llvm_type, mangled
from iree_core.compiler.codegen.values import Condition, Index, Operand, Vector
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, I32, I64, DType


class Emitter:
    """Appends instructions to a function `i32 symbol(ptr, ptr)`. Generators never touch `ir` or `llvm` attributes."""

    def __init__(self, symbol: str, target: Target) -> None:
        self.target = target
        self.ir = ModuleText(target.triple, symbol, llvm_type(I32), [POINTER, POINTER], target.function_attributes)
        self._constants: dict[tuple[str, DType, int], Vector] = {}
        self._emitted: dict[tuple[Block, str], LlvmValue] = {}

    def once(self, kind: str, instruction: str) -> LlvmValue:
        """Emit a pure instruction unless this block has it already. Generators repeat a sixth of theirs."""
        key = (self.ir.block, instruction)
        if (found := self._emitted.get(key)) is None:
            found = self._emitted[key] = self.ir.compute(kind, instruction)
        return found

    def wrap(self, llvm: LlvmValue, dtype: DType, lanes: int = 1) -> Vector:
        return Vector(self, llvm, dtype, lanes)

    def constant(self, number: float, dtype: DTypeLike, lanes: int = 1) -> Vector:
        """`number` in every lane."""
        dtype = np.dtype(dtype)
        key = (repr(number), dtype, lanes)  # The text tells 0.0 from -0.0.
        if key not in self._constants:
            self._constants[key] = self.wrap(llvm_constant(number, dtype, lanes), dtype, lanes)
        return self._constants[key]

    def vector(self, numbers: ArrayLike, dtype: DTypeLike) -> Vector:
        """A constant with one lane for each number."""
        dtype = np.dtype(dtype)
        elements = [llvm_constant(number, dtype) for number in np.ravel(numbers).tolist()]
        if len(elements) == 1:
            return self.wrap(elements[0], dtype)
        return self.wrap(LlvmValue(llvm_type(dtype, len(elements)), f"<{listed(elements)}>"), dtype, len(elements))

    def iota(self, lanes: int, dtype: DTypeLike = I32) -> Vector:
        """The vector 0, 1, 2, ..."""
        return self.vector(np.arange(lanes), dtype)

    def value(self, operand: Operand) -> Vector:
        """Make a Python bool, int or float a boolean, int64 or float32 scalar."""
        if isinstance(operand, Vector):
            return operand
        if isinstance(operand, bool):
            return self.constant(operand, np.bool_)
        return self.constant(operand, I64 if isinstance(operand, int | np.integer) else F32)

    def broadcast(self, scalar: Vector, lanes: int) -> Vector:
        """Repeat a scalar; a vector that already has `lanes` passes through."""
        if scalar.lanes == lanes:
            return scalar
        if scalar.lanes != 1:
            raise TypeError(f"cannot broadcast {scalar} to {lanes} lanes")
        return self.shuffle(scalar, [0] * lanes)

    def convert(self, value: Vector, dtype: DType) -> Vector:
        """See `Vector.astype`."""
        raise NotImplementedError

    def unify(self, *operands: Operand) -> list[Vector]:
        """Bring operands to one type and number of lanes."""
        values = [operand for operand in operands if isinstance(operand, Vector)]
        if not values:
            values = [self.value(next((n for n in operands if isinstance(n, float)), operands[0]))]
        dtype, lanes = values[0].dtype, 1
        for value in values:
            if value.dtype != dtype:
                raise TypeError(f"operands differ in type: {values}")
            lanes = max(lanes, value.lanes)
        return [
            self.broadcast(operand, lanes) if isinstance(operand, Vector) else self.constant(operand, dtype, lanes)
            for operand in operands
        ]

    def shuffle(self, first: Vector, indices: Sequence[int], second: Vector | None = None) -> Vector:
        """Pick lanes from `first` followed by `second`, which has the same type. Index -1 means any value."""
        if len(indices) == 1:
            source = first if second is None or indices[0] < first.lanes else second
            return self.lane(source, max(indices[0], 0) % first.lanes)
        left = self._as_vector(first)
        right = f"{left.type} poison" if second is None else self._as_vector(second).typed
        instruction = f"shufflevector {left.typed}, {right}, {_shuffle_mask(tuple(indices))}"
        return self.wrap(self.once(llvm_type(first.dtype, len(indices)), instruction), first.dtype, len(indices))

    def _as_vector(self, value: Vector) -> LlvmValue:
        if value.lanes > 1:
            return value.llvm
        kind = f"<1 x {value.llvm.type}>"
        return self.once(kind, f"bitcast {value.llvm.typed} to {kind}")

    def lane(self, vector: Vector, index: Index) -> Vector:
        """One lane, as a scalar."""
        if vector.lanes == 1:
            return vector
        instruction = f"extractelement {vector.llvm.typed}, {self.value(index).llvm.typed}"
        return self.wrap(self.ir.compute(llvm_type(vector.dtype), instruction), vector.dtype)

    @overload
    def select(self, condition: Vector, chosen: Operand, otherwise: Operand) -> Vector: ...
    @overload
    def select(self, condition: Condition, chosen: Vector, otherwise: Vector) -> Vector: ...
    @overload
    def select(self, condition: Condition, chosen: Index, otherwise: Index) -> Index: ...
    def select(self, condition: Condition, chosen: Operand, otherwise: Operand) -> Operand:
        """`chosen` where the condition holds, lane by lane or, for a scalar condition, as a whole."""
        if not isinstance(condition, Vector):
            return chosen if condition else otherwise
        a, b = self.unify(chosen, otherwise)
        if condition.lanes > 1:
            a, b = self.broadcast(a, condition.lanes), self.broadcast(b, condition.lanes)
        return a.like(self.ir.select(condition.llvm, a.llvm, b.llvm))

    def call(self, name: str, result: str, arguments: Sequence[LlvmValue]) -> LlvmValue:
        """Call the intrinsic `llvm.<name>`."""
        return self.ir.compute(result, self._call_text(name, result, arguments))

    def call_for_effect(self, name: str, arguments: Sequence[LlvmValue]) -> None:
        self.ir.perform(self._call_text(name, VOID, arguments))

    def _call_text(self, name: str, result: str, arguments: Sequence[LlvmValue]) -> str:
        arguments = intrinsic_arguments(name, arguments)
        function = self.ir.declare(f"@llvm.{name}", result, (argument.type for argument in arguments))
        return f"call {result} {function.text}({listed(arguments)})"

    def intrinsic(self, name: str, dtype: DType, lanes: int, *arguments: Vector) -> Vector:
        """Call the intrinsic `llvm.<name>`, which returns `lanes` of `dtype`."""
        return self.wrap(self.call(name, llvm_type(dtype, lanes), [value.llvm for value in arguments]), dtype, lanes)

    def lanewise(self, name: str, *operands: Operand) -> Vector:
        """Call an overloaded intrinsic whose operands and result have one type."""
        values = self.unify(*operands)
        first, numbers = values[0], [value.number for value in values]
        suffix = mangled(first.dtype, first.lanes, as_number=True)
        return first.from_number(self.call(f"{name}.{suffix}", numbers[0].type, numbers))


@functools.lru_cache(maxsize=1024)
def _shuffle_mask(indices: tuple[int, ...]) -> str:
    lanes = ", ".join(f"i32 {index:d}" if index >= 0 else "i32 poison" for index in indices)
    return f"{llvm_type(I32, len(indices))} {f'<{lanes}>' if any(indices) else 'zeroinitializer'}"
