"""Expressions over tensors, from which recipes are made. What is known at compile time is computed then."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.kernels.elementwise.primitives import PRIMITIVES
from iree_core.compiler.kernels.elementwise.recipe import cost_of
from iree_core.dtypes import BOOL, I32, U8, U16, Array, DType
from iree_core.tuples import NamedTuple

Operand: TypeAlias = "Term | float"


class Samples(NamedTuple):
    """A term that depends on nothing but one 8-bit term: its 256 values, and the cost of computing it."""

    source: Term
    values: Array
    cost: int


@dataclass(eq=False)
class Term:
    """A step of a recipe. Python numbers mix in as literals, which become part of the code."""

    kind: str
    dtype: DType
    arguments: tuple[Term, ...] = ()
    data: Array | None = None  # The elements of a literal, a constant or a table.
    tensor: tuple[Value, Shape] | None = None  # What an operand reads.
    samples: Samples | None = None
    as_bytes: Term | None = None  # A cheaper way to the same values, if whole registers of them are only stored.

    @property
    def known(self) -> Array | None:
        return self.data if self.kind in ("literal", "constant") else None

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply("sub", self, other)

    def __mul__(self, other: Operand) -> Term:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Term:
        return apply("div", self, other)

    def __lshift__(self, other: Operand) -> Term:
        return apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Term:
        return apply("shift_right", self, other)

    def __lt__(self, other: Operand) -> Term:
        return apply("less", *_as_stored(self, other), dtype=BOOL)

    def __gt__(self, other: Operand) -> Term:
        return apply("greater", *_as_stored(self, other), dtype=BOOL)

    def __ge__(self, other: Operand) -> Term:
        return apply("greater_equal", self, other, dtype=BOOL)

    def differs_from(self, other: Operand) -> Term:
        return apply("not_equal", self, other, dtype=BOOL)

    def astype(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else _make(Term("cast", dtype, (self,)), lambda x: x.astype(dtype))

    def clamp(self, low: Operand, high: Operand) -> Term:
        raised = self if low == -math.inf else apply("at_least", self, low)
        return raised if high == math.inf else apply("at_most", raised, high)

    def requiring(self, condition: Term) -> Term:
        """The same values, from a kernel that fails wherever `condition` does not hold."""
        if condition.known is not None and condition.known.all():
            return self
        return Term("require", self.dtype, (self, condition))

    def look_up(self, table: Array) -> Term:
        """`table` has an entry for each bit pattern of its own type, which is also the type of this term's values."""
        unsigned = U8 if table.itemsize == 1 else U16
        return _make(Term("lookup", table.dtype, (self.astype(unsigned),), table), table.take).astype(I32)


def literal(number: float, dtype: DType) -> Term:
    return Term("literal", dtype, data=np.array(number, dtype))


def constant(values: Any, dtype: DType) -> Term:
    """Data that stays out of the code. An array broadcasts like an operand."""
    return Term("constant", dtype, data=np.asarray(values).astype(dtype))


def apply(primitive: str, first: Term, *others: Operand, dtype: DType | None = None) -> Term:
    arguments = (first, *(other if isinstance(other, Term) else literal(other, first.dtype) for other in others))
    return _make(Term(primitive, dtype or first.dtype, arguments), PRIMITIVES[primitive].fold)


def select(condition: Term, chosen: Term, otherwise: Term) -> Term:
    first, second = _as_stored(chosen, otherwise)
    return apply("select", condition, first, second, dtype=first.dtype).astype(chosen.dtype)


def _as_stored(a: Term, b: Operand) -> tuple[Term, Operand]:
    """Two operands of one narrow type need no widening to be compared or chosen between."""
    if not isinstance(b, Term) or a is b or not a.kind == b.kind == "cast" or not a.dtype == b.dtype == I32:
        return a, b
    (left,), (right,) = a.arguments, b.arguments
    is_narrow = left.dtype == right.dtype and left.dtype.kind in "iu" and left.dtype.itemsize < I32.itemsize
    return (left, right) if is_narrow and left.kind == right.kind == "operand" else (a, b)


def every_value(dtype: DType) -> Array:
    """All values of an 8-bit or 16-bit type, in the order of a table."""
    return np.arange(1 << 8 * dtype.itemsize).astype(dtype)


def tabulated(term: Term, dtype: DType, lookup_cost: int) -> Term:
    """Notes that `term` holds values of an 8-bit type. A costly function of one such term becomes a lookup."""
    if term.known is not None:
        return term
    if term.samples is None:
        term.samples = Samples(term, every_value(dtype).astype(I32), 0)
    source, values, cost = term.samples
    assert source.samples is not None
    offsets = set((values - source.samples.values).tolist())
    if len(offsets) == 1:
        return source if offsets == {0} else source + offsets.pop()
    return source.look_up(values.astype(dtype)) if cost >= lookup_cost else term


def _make(term: Term, fold: Callable[..., Array] | None) -> Term:
    if fold is None:
        return term
    varying = [argument.samples for argument in term.arguments if argument.known is None]
    sampled = [samples for samples in varying if samples is not None]
    if varying:
        scalars = all(argument.known is None or not argument.known.ndim for argument in term.arguments)
        if not scalars or len(sampled) < len(varying) or len({samples.source for samples in sampled}) > 1:
            return term
    with np.errstate(all="ignore"):
        values = fold(*(argument.samples.values if argument.samples else argument.known for argument in term.arguments))
    if not varying:
        return constant(values, term.dtype)
    term.samples = Samples(sampled[0].source, values, cost_of(term.kind) + max(samples.cost for samples in sampled))
    return term
