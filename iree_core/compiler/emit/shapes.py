"""Lowers symbolic dims and checks to VM integer code."""

from __future__ import annotations

import functools
from collections.abc import Callable

from iree_core.compiler.ir.checks import Check, CompileError
from iree_core.compiler.ir.dims import Dim, Expr, Monomial
from iree_core.vm.builder import FunctionBuilder, GlobalHandle, ModuleBuilder
from iree_core.vm.bytecode import Register
from iree_core.vm.errors import Status, escape
from iree_core.vm.types import I64

Integer = Register | int


class DimGlobals:
    """One global for each symbol of an entry point."""

    def __init__(self, module: ModuleBuilder, prefix: str) -> None:
        self._module, self._prefix = module, prefix
        self._globals: dict[Expr, GlobalHandle] = {}

    def __getitem__(self, symbol: Expr) -> GlobalHandle:
        if symbol not in self._globals:
            name = f"{self._prefix}_dim{len(self._globals)}"
            self._globals[symbol] = self._module.add_global(name, I64, symbol.hint or 0)
        return self._globals[symbol]


class DimEmitter:
    """Computes each dim once. It is good for one stretch of straight-line code in which no symbol changes."""

    def __init__(self, function: FunctionBuilder, symbols: DimGlobals) -> None:
        self._f, self._symbols = function, symbols
        self._known: dict[object, Integer] = {}

    def value(self, dim: Dim) -> Integer:
        if not isinstance(dim, Expr):
            return int(dim)
        if dim not in self._known:
            self._known[dim] = self._compute(dim)
        return self._known[dim]

    def check(self, check: Check, before_failing: Callable[[], object] = lambda: None) -> None:
        status = Status.FAILED_PRECONDITION if check.is_guard else Status.INVALID_ARGUMENT
        with self._f.unless(self._truth(check.condition)):
            before_failing()
            pieces = list(check.message.pieces())
            text = "".join(escape(piece) if isinstance(piece, str) else "{}" for piece in pieces)
            # What is computed in this branch does not exist after it.
            branch = DimEmitter(self._f, self._symbols)
            self._f.fail(status, text, *[branch.value(piece) for piece in pieces if isinstance(piece, Expr)])

    def _truth(self, condition: Expr) -> Integer:
        if condition.kind in ("equal", "at_most"):
            return self._emit("eq" if condition.kind == "equal" else "le", *map(self.value, condition.args))
        return self.value(condition)

    def _compute(self, dim: Expr) -> Integer:
        match dim.kind:
            case "symbol":
                return self._f.load(self._symbols[dim])
            case "sum":
                terms = [self._term(monomial, coefficient) for monomial, coefficient in dim.args]
                return functools.reduce(functools.partial(self._emit, "checked_add"), terms)
            case "floordiv":
                return self._divide(*map(self.value, dim.args))
            case "min" | "max":
                return self._emit(dim.kind, *map(self.value, dim.args))
        return self._emit("cast.i32.i64", self._truth(dim))

    def _term(self, monomial: Monomial, coefficient: int) -> Integer:
        if coefficient.bit_length() >= 64:
            raise CompileError("The model computes a size that does not fit 64 bits.")
        factors = [*map(self.value, monomial), *[coefficient] * (coefficient != 1 or not monomial)]
        return functools.reduce(functools.partial(self._emit, "checked_mul"), factors)

    def _divide(self, a: Integer, b: Integer) -> Integer:
        if isinstance(b, int):
            return self._emit("floor_div", a, b)
        return self._emit("select.i64", b, self._emit("floor_div", a, self._emit("select.i64", b, b, 1)), 0)

    def _emit(self, opcode: str, *inputs: Integer) -> Integer:
        key = (opcode, *inputs)
        if key not in self._known:
            self._known[key] = self._f.emit(opcode, *inputs)
        return self._known[key]
