"""Scalar and vector values, which behave like NumPy arrays of one type under Python's operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.llvm_text import LlvmValue, vector_type
from iree_core.compiler.codegen.llvm_types import llvm_type
from iree_core.dtypes import BOOL, F16, DType

if TYPE_CHECKING:
    from iree_core.compiler.codegen.emitter import Emitter

Operand: TypeAlias = "Vector | float"
"""A value, or a Python number that takes on the type of the value it meets."""

Index: TypeAlias = "Vector | int"
"""An offset or a count: an int64 scalar, or a Python int where it is known at build time."""

Condition: TypeAlias = "Vector | bool"


class Vector:
    """`lanes` elements of `dtype`; one lane is a scalar.

    Scalars and Python numbers broadcast, but two values must have the same type. Integers wrap, `//` and `%` round
    down as in Python, and comparisons yield boolean values that combine with `&`, `|` and `~`.
    """

    __slots__ = ("dtype", "emitter", "lanes", "llvm")
    __array_ufunc__ = None  # Makes NumPy scalars defer to the reflected operators.
    __hash__ = object.__hash__

    def __init__(self, emitter: Emitter, llvm: LlvmValue, dtype: DType, lanes: int) -> None:
        self.emitter = emitter
        self.llvm = llvm
        self.dtype = dtype
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"<{self.lanes} x {self.dtype}>"

    def __bool__(self) -> bool:
        raise TypeError("this value is only known at run time: use if_ or select")

    def like(self, llvm: LlvmValue) -> Vector:
        """Wrap an LLVM value of the same type as this one."""
        return Vector(self.emitter, llvm, self.dtype, self.lanes)

    def astype(self, dtype: DTypeLike) -> Vector:
        """Convert each lane as C does: integers wrap, and floats, which must fit, round toward zero."""
        return self.emitter.convert(self, np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> Vector:
        """The same bits as another type; the number of lanes changes with the element size."""
        dtype = np.dtype(dtype)
        lanes, rest = divmod(self.lanes * self.dtype.itemsize, dtype.itemsize)
        if rest:
            raise TypeError(f"cannot view {self} as {dtype}")
        return Vector(self.emitter, self.emitter.ir.cast("bitcast", self.llvm, llvm_type(dtype, lanes)), dtype, lanes)

    @property
    def number(self) -> LlvmValue:
        """As arithmetic takes it. `from_number` turns a result back."""
        if self.dtype != F16:
            return self.llvm
        if not self.emitter.target.computes_halves:
            raise TypeError(f"this target has no arithmetic for {self}")
        kind = vector_type("half", self.lanes)
        return self.emitter.once(kind, f"bitcast {self.llvm.typed} to {kind}")

    def from_number(self, number: LlvmValue) -> Vector:
        return self.like(self.emitter.ir.cast("bitcast", number, self.llvm.type))

    def _binary(self, left: Operand, right: Operand, floating: str, signed: str, unsigned: str = "") -> Vector:
        k = self.emitter
        a, b = k.unify(left, right)
        opcode = floating if a.dtype.kind == "f" else signed if a.dtype.kind == "i" else unsigned or signed
        if not opcode:
            raise TypeError(f"this operator does not apply to {a}")
        first = a.number
        return a.from_number(k.once(first.type, f"{opcode} {first.typed}, {b.number.text}"))

    def _compare(self, relation: str, other: Operand) -> Vector:
        a, b = self.emitter.unify(self, other)
        if a.dtype.kind == "f":
            test = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            order = "" if relation in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
            test = f"icmp {order}{relation}"
        result = self.emitter.ir.compute(llvm_type(BOOL, a.lanes), f"{test} {a.number.typed}, {b.number.text}")
        return Vector(self.emitter, result, BOOL, a.lanes)

    def _is_integer(self, other: Operand, number: int) -> bool:
        return isinstance(other, int) and other == number and self.dtype.kind != "f"

    def __add__(self, other: Operand) -> Vector:
        return self if self._is_integer(other, 0) else self._binary(self, other, "fadd", "add")

    def __sub__(self, other: Operand) -> Vector:
        return self if self._is_integer(other, 0) else self._binary(self, other, "fsub", "sub")

    def __rsub__(self, other: float) -> Vector:
        return self._binary(other, self, "fsub", "sub")

    def __mul__(self, other: Operand) -> Vector:
        return self if self._is_integer(other, 1) else self._binary(self, other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Vector:
        return self._binary(self, other, "fdiv", "")

    def __rtruediv__(self, other: float) -> Vector:
        return self._binary(other, self, "fdiv", "")

    def truncated_quotient(self, divisor: Operand) -> Vector:
        """Integer division as in C. It is cheaper than `//`, and the same where nothing is negative."""
        return self._binary(self, divisor, "", "sdiv", "udiv")

    def __divmod__(self, divisor: Operand) -> tuple[Vector, Vector]:
        if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
            return self >> (divisor.bit_length() - 1), self & (divisor - 1)
        quotient = self.truncated_quotient(divisor)
        if self.dtype.kind == "i":
            remainder = self - quotient * divisor
            if isinstance(divisor, int) and divisor > 0:
                quotient -= (remainder < 0).astype(self.dtype)
            else:
                quotient -= ((remainder != 0) & ((remainder ^ divisor) < 0)).astype(self.dtype)
        return quotient, self - quotient * divisor

    def __rdivmod__(self, other: int) -> tuple[Vector, Vector]:
        return divmod(self.emitter.constant(other, self.dtype), self)

    def __floordiv__(self, other: Operand) -> Vector:
        return divmod(self, other)[0]

    def __rfloordiv__(self, other: int) -> Vector:
        return divmod(other, self)[0]

    def __mod__(self, other: Operand) -> Vector:
        return divmod(self, other)[1]

    def __rmod__(self, other: int) -> Vector:
        return divmod(other, self)[1]

    def __lshift__(self, other: Operand) -> Vector:
        return self if self._is_integer(other, 0) else self._binary(self, other, "", "shl")

    def __rlshift__(self, other: int) -> Vector:
        return self._binary(other, self, "", "shl")

    def __rshift__(self, other: Operand) -> Vector:
        return self if self._is_integer(other, 0) else self._binary(self, other, "", "ashr", "lshr")

    def __rrshift__(self, other: int) -> Vector:
        return self._binary(other, self, "", "ashr", "lshr")

    def __and__(self, other: Operand) -> Vector:
        return self._binary(self, other, "", "and")

    def __or__(self, other: Operand) -> Vector:
        return self._binary(self, other, "", "or")

    def __xor__(self, other: Operand) -> Vector:
        return self._binary(self, other, "", "xor")

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __invert__(self) -> Vector:
        return self ^ -1

    def __neg__(self) -> Vector:
        if self.dtype.kind != "f":
            return 0 - self
        number = self.number
        return self.from_number(self.emitter.ir.compute(number.type, f"fneg {number.typed}"))

    def __abs__(self) -> Vector:
        if self.dtype.kind == "f":
            return self.emitter.lanewise("fabs", self)
        return self.emitter.lanewise("smax", self, -self) if self.dtype.kind == "i" else self

    def __lt__(self, other: Operand) -> Vector:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Vector:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Vector:
        return self._compare("gt", other)

    def __ge__(self, other: Operand) -> Vector:
        return self._compare("ge", other)

    def __eq__(self, other: Operand) -> Vector:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Operand) -> Vector:  # type: ignore[override]
        return self._compare("ne", other)
