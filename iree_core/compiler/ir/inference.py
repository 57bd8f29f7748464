"""What a shape rule may ask for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NoReturn

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import Assumptions, BrokenCheck, Check, CompileError, Message, Origin
from iree_core.compiler.ir.dims import Dim, Expr, Shape
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.dtypes import DType, dtype_name


class Checker:
    """States requirements over dims. Static ones fail now; the rest become checks in the module."""

    def __init__(self, assumptions: Assumptions, late_checks: list[Check], origin: Origin | None) -> None:
        self._assumptions, self._late_checks, self.origin = assumptions, late_checks, origin

    def fail(self, template: str, *arguments: object) -> NoReturn:
        raise BrokenCheck(Message(template, arguments, self.origin))

    def reject(self, template: str, *arguments: object) -> NoReturn:
        """Like `fail`, for a fault of the whole model, even if it lies in a branch that is never taken."""
        raise CompileError(str(Message(template, arguments, self.origin)))

    def require(self, condition: Dim, template: str, *arguments: object) -> None:
        """`condition` is a bool or comes from `dims.equal` and its kin. Each `{}` takes one argument."""
        if isinstance(condition, Expr):
            check = Check(condition, Message(template, arguments, self.origin))
            if condition.hint == 0:
                raise BrokenCheck(check.message, check)
            (self._late_checks.append if condition.hint is None else self._assumptions.add)(check)
        elif not condition:
            self.fail(template, *arguments)

    def require_dtype(self, tensor: TensorType | Element, *allowed: DType, role: str = "input") -> None:
        if tensor.dtype not in allowed:
            names = ", ".join(map(dtype_name, allowed))
            self.fail("the {} has type {}, expected one of {}", role, dtype_name(tensor.dtype), names)

    def require_rank(self, tensor: TensorType, *allowed: int, role: str = "input") -> None:
        if tensor.rank not in allowed:
            self.fail("the {} is {}, expected rank {}", role, tensor, " or ".join(map(str, allowed)))

    def same(self, a: Dim, b: Dim, template: str, *arguments: object) -> Dim:
        """Requires two dims to be equal, and gives the one that is known best."""
        self.require(dims.equal(a, b), template, *arguments)
        return min(a, b, key=lambda dim: (isinstance(dim, Expr), dims.hint(dim) is None))

    def same_shape(self, a: Shape, b: Shape, template: str, *arguments: object) -> Shape:
        self.require(len(a) == len(b), template, *arguments)
        return tuple(self.same(x, y, template, *arguments) for x, y in zip(a, b, strict=True))

    def axis(self, axis: int, rank: int) -> int:
        """`axis`, checked and counted from the front."""
        self.require(-rank <= axis < rank, "axis {} is out of range for rank {}", axis, rank)
        return axis % rank

    def guard(self, condition: Dim) -> bool:
        """Decides by the present shapes; shapes that decide otherwise compile again. So use it sparingly."""
        return self._assumptions.guard(condition, self.origin)

    def static(self, dim: Dim) -> int:
        return self._assumptions.static(dim, self.origin)

    def broadcast(self, *shapes: Shape) -> Shape:
        """NumPy's broadcasting. A symbolic dim that is not the result's own may be 1 or equal to it at run time."""
        rank = max(map(len, shapes))
        result: list[Dim] = [1] * rank
        for shape in shapes:
            for axis, dim in enumerate(shape, rank - len(shape)):
                result[axis] = self._broadcast(result[axis], dim, shapes)
        return tuple(result)

    def _broadcast(self, a: Dim, b: Dim, shapes: Sequence[Shape]) -> Dim:
        if a == b or 1 in (a, b):
            return b if a == 1 else a
        a_is_one, b_is_one, alike = dims.equal(a, 1), dims.equal(b, 1), dims.equal(a, b)
        self.require(dims.any_of(alike, a_is_one, b_is_one), "the shapes {} are not broadcastable", shapes)
        if dims.is_static(a) or dims.is_static(b):
            return a if dims.is_static(a) else b
        if dims.hint(alike) is None:
            return dims.select(a_is_one, b, a)
        return a if self.guard(alike) or not self.guard(a_is_one) else b


class Inference(Checker):
    """A `Checker` for one node, which also makes its result types."""

    def __init__(
        self, assumptions: Assumptions, late_checks: list[Check], origin: Origin | None, elements: Sequence[Element]
    ) -> None:
        super().__init__(assumptions, late_checks, origin)
        self.elements = elements
        self.symbols: list[Expr] = []

    def result(self, shape: Iterable[Dim], index: int = 0) -> TensorType:
        """A result of the element type that the caller asked for, or else of the first operand's."""
        dtype, quant = self.elements[min(index, len(self.elements) - 1)]
        return TensorType(dtype, tuple(shape), quant)

    def data_dependent(self) -> Expr:
        """An extent that only running the operator reveals. It must appear, as it is, in a result's shape."""
        self.symbols.append(dims.symbol("size"))
        return self.symbols[-1]
