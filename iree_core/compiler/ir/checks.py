"""Facts about shapes that must hold at run time, and the errors for those that already fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import dtype_name
from iree_core.errors import NeedsStaticShapes, ShapeError
from iree_core.errors import Origin as Origin
from iree_core.tuples import NamedTuple


class CompileError(RuntimeError):
    """The model, or the shapes asked of it, cannot be compiled."""


class DependsOnData(CompileError, NeedsStaticShapes):
    """A fact was needed at compile time that tensor data decides. With static shapes, that data may be constant."""


class BrokenCheck(CompileError, ShapeError):
    """`check` is present if other values of the symbolic dims may pass."""

    def __init__(self, message: Message, check: Check | None = None) -> None:
        super().__init__(str(message), message.origin)
        self.message, self.check = message, check

    def __reduce__(self) -> tuple[type[ShapeError], tuple[object, ...]]:
        return ShapeError, (str(self), self.origin)


class Message(NamedTuple):
    """Text whose `{}`s stand for dims, shapes, tensor types or plain values. It is only built if needed."""

    template: str
    arguments: Sequence[object] = ()
    origin: Origin | None = None

    def pieces(self) -> Iterator[str | Expr]:
        texts = self.template.split("{}") if self.arguments else [self.template]
        for text, argument in zip(texts, [*self.arguments, ""], strict=True):
            yield text
            yield from _pieces(argument)
        if self.origin:
            yield f". {self.origin.failed_to('prepare')}"

    def __str__(self) -> str:
        return "".join(piece if isinstance(piece, str) else _shown(piece) for piece in self.pieces())


class Check(NamedTuple):
    """A broken check is an error in the shapes; a broken guard asks for another variant of the module."""

    condition: Expr
    message: Message
    is_guard: bool = False
    is_waived: bool = False  # A kernel makes it too, so no extent is read back for its sake.


class Assumptions:
    """The checks and guards that depend on input shapes alone, in the order in which they were made."""

    def __init__(self) -> None:
        self.checks: dict[Expr, Check] = {}
        self.is_conditional = False
        """Set within what may not run. Shapes that break a check there are no error, but need another variant."""

    def add(self, check: Check) -> None:
        self.checks.setdefault(check.condition, check._replace(is_guard=check.is_guard or self.is_conditional))

    def guard(self, condition: Dim, origin: Origin | None) -> bool:
        """Whether `condition` holds for the present shapes. The module then serves only shapes that agree."""
        if not isinstance(condition, Expr):
            return bool(condition)
        if condition.hint is None:
            raise DependsOnData(str(Message("an extent that depends on tensor data is not supported here", (), origin)))
        holds = condition if condition.hint else dims.equal(condition, 0)
        if isinstance(holds, Expr):
            self.add(Check(holds, Message("the module was not compiled for these shapes", (), origin), is_guard=True))
        return bool(condition.hint)

    def static(self, dim: Dim, origin: Origin | None) -> int:
        """The present value of `dim`, guarded."""
        value = dims.estimate(dim)
        self.guard(dims.equal(dim, value), origin)
        return value


def _shown(dim: Expr) -> str:
    return "?" if dim.hint is None else str(dim.hint)


def _pieces(argument: object) -> Iterator[str | Expr]:
    if isinstance(argument, TensorType):
        yield dtype_name(argument.dtype)
        argument = argument.shape
    if isinstance(argument, tuple | list):
        yield "["
        for position, item in enumerate(argument):
            yield ", " if position else ""
            yield from _pieces(item)
        yield "]"
    else:
        yield argument if isinstance(argument, Expr) else str(argument)
