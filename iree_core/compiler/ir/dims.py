"""Dimensions: an `int`, or a hash-consed integer expression over symbols.

Sums and products are kept as polynomials in normal form, so `==` finds most equalities (`n * 8 // 8 == n`). It
answers "provably the same", never "equal at run time": for that, build a condition, a dim that is 0 or 1.
"""

from __future__ import annotations

import itertools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

Dim: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Dim, ...]"
Monomial: TypeAlias = "tuple[Expr, ...]"
Polynomial: TypeAlias = "dict[Monomial, int]"
Bounds: TypeAlias = tuple[float, float]

UNBOUNDED: Bounds = (-math.inf, math.inf)
_EVALUATE: dict[str, Callable[[int, int], int]] = {
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "equal": lambda a, b: int(a == b),
    "at_most": lambda a, b: int(a <= b),
}
_MOST_TERMS = 128
_MOST_SUMMANDS = 24
_HIGHEST_DEGREE = 32
_serials = itertools.count()
_interned: weakref.WeakValueDictionary[tuple[str, tuple[Any, ...]], Expr] = weakref.WeakValueDictionary()
_intern_lock = threading.Lock()


class Expr:
    """A `symbol` (args: its name), a `sum` (args: monomial and coefficient pairs) or a function of two dims.

    `hint` is its value for the shapes being compiled for, or None if it depends on tensor data.
    """

    __slots__ = ("__weakref__", "_symbols", "_uses", "args", "bounds", "hint", "kind", "serial")

    def __init__(self, kind: str, args: tuple[Any, ...], bounds: Bounds, hint: int | None, uses: Iterable[Dim]) -> None:
        self.kind, self.args, self.bounds, self.hint = kind, args, bounds, hint
        self.serial = next(_serials)
        self._uses = uses
        self._symbols: frozenset[Expr] | None = None

    @property
    def symbols(self) -> frozenset[Expr]:
        if self._symbols is None:
            self._symbols = frozenset([self]) if self.kind == "symbol" else symbols_of(self._uses)
        return self._symbols

    def __add__(self, other: Dim) -> Dim:
        if type(other) is int and other == 0:
            return self
        terms = _terms(self)
        for monomial, coefficient in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        # Running totals over many symbols, such as offsets, would otherwise take quadratic time.
        return _sealed(_from_terms(terms)) if sum(map(bool, terms.values())) > _MOST_SUMMANDS else _from_terms(terms)

    def __mul__(self, other: Dim) -> Dim:
        if type(other) is int and other == 1:
            return self
        terms: Polynomial = {}
        factors = _terms(self), _terms(other)
        if isinstance(other, Expr) and _is_too_large_to_expand(*factors):
            factors = _terms(_sealed(self)), _terms(_sealed(other))
        for (left, a), (right, b) in itertools.product(factors[0].items(), factors[1].items()):
            monomial = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[monomial] = terms.get(monomial, 0) + a * b
        return _from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self} is not known at compile time: require it or guard on it")

    def __repr__(self) -> str:
        if self.kind == "symbol":
            return str(self.args[0])
        if self.kind != "sum":
            return f"{self.kind}({self.args[0]}, {self.args[1]})"
        products = [[c] * (c != 1 or not monomial) + list(monomial) for monomial, c in self.args]
        return " + ".join("*".join(map(str, factors)) for factors in products)


def symbol(name: str, hint: int | None = None, *, signed: bool = False) -> Expr:
    """A new unknown: an extent, or any integer if `signed`."""
    return Expr("symbol", (name,), UNBOUNDED if signed else (0, math.inf), hint, ())


def symbols_of(dims: Iterable[Dim]) -> frozenset[Expr]:
    return frozenset().union(*(dim.symbols for dim in dims if isinstance(dim, Expr)))


def is_static(*dims: Dim) -> bool:
    return not any(isinstance(dim, Expr) for dim in dims)


def hint(dim: Dim) -> int | None:
    return dim.hint if isinstance(dim, Expr) else dim


def estimate(dim: Dim, default: int = 64) -> int:
    """A typical value, for choices that affect speed only."""
    value = hint(dim)
    return default if value is None else value


def evaluate(dim: Dim, known: dict[Expr, int]) -> int:
    """The value of `dim`. `known` starts with those of its symbols, and gains each one that is worked out."""
    if not isinstance(dim, Expr):
        return dim
    if dim not in known:
        if dim.kind == "sum":
            known[dim] = sum(c * math.prod(evaluate(atom, known) for atom in monomial) for monomial, c in dim.args)
        else:
            known[dim] = _EVALUATE[dim.kind](*(evaluate(argument, known) for argument in dim.args))
    return known[dim]


def bounds(dim: Dim) -> Bounds:
    return dim.bounds if isinstance(dim, Expr) else (dim, dim)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def total(dims: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for dim in dims:
        result = result + dim
    return result


def ceil_div(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def round_up(a: Dim, multiple: int) -> Dim:
    return ceil_div(a, multiple) * multiple


def minimum(a: Dim, b: Dim) -> Dim:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if high <= 0 else b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _apply("min", *_ordered(a, b), (min(a_low, b_low), min(a_high, b_high)))


def maximum(a: Dim, b: Dim) -> Dim:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if low >= 0 else b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _apply("max", *_ordered(a, b), (max(a_low, b_low), max(a_high, b_high)))


def equal(a: Dim, b: Dim) -> Dim:
    low, high = bounds(a - b)
    if low == high or low > 0 or high < 0:
        return int(low == high == 0)
    return _apply("equal", *_ordered(a, b), (0, 1))


def at_most(a: Dim, b: Dim) -> Dim:
    low, high = bounds(b - a)
    if low >= 0 or high < 0:
        return int(low >= 0)
    return _apply("at_most", a, b, (0, 1))


def less(a: Dim, b: Dim) -> Dim:
    return at_most(a + 1, b)


def all_of(*conditions: Dim) -> Dim:
    result: Dim = 1
    for condition in conditions:
        result = minimum(result, condition)
    return result


def any_of(*conditions: Dim) -> Dim:
    result: Dim = 0
    for condition in conditions:
        result = maximum(result, condition)
    return result


def select(condition: Dim, if_true: Dim, if_false: Dim) -> Dim:
    chosen = if_false + condition * (if_true - if_false)
    return chosen if is_static(condition) or chosen == if_false else _sealed(chosen)


def pick(choices: Iterable[Dim], index: Dim) -> Dim:
    """`choices[index]`, or 0 if that is out of range."""
    chosen = total(equal(index, position) * choice for position, choice in enumerate(choices))
    return chosen if is_static(index) else _sealed(chosen)


def _sealed(dim: Dim) -> Dim:
    """The same value as a single factor. Multiplied out, a shape full of choices would have too many terms."""
    return _apply("max", dim, dim, dim.bounds) if isinstance(dim, Expr) and dim.kind == "sum" else dim


def _is_too_large_to_expand(a: Polynomial, b: Polynomial) -> bool:
    has_many_terms = min(len(a), len(b)) > 1 and len(a) * len(b) > _MOST_TERMS
    return has_many_terms or max(map(len, a)) + max(map(len, b)) > _HIGHEST_DEGREE


def _ordered(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    first, second = sorted((a, b), key=lambda dim: dim.serial if isinstance(dim, Expr) else math.inf)
    return first, second


def _intern(kind: str, args: tuple[Any, ...], make: Callable[[], Expr]) -> Expr:
    with _intern_lock:
        found = _interned.get((kind, args))
        if found is None:
            found = _interned[kind, args] = make()
        return found


def _apply(kind: str, a: Dim, b: Dim, limits: Bounds) -> Expr:
    a, b = (dim if isinstance(dim, Expr) else operator.index(dim) for dim in (a, b))
    left, right = hint(a), hint(b)
    value = None if left is None or right is None else _EVALUATE[kind](left, right)
    return _intern(kind, (a, b), lambda: Expr(kind, (a, b), limits, value, (a, b)))


def _terms(dim: Dim) -> Polynomial:
    if not isinstance(dim, Expr):
        return {(): operator.index(dim)}
    return dict(dim.args) if dim.kind == "sum" else {(dim,): 1}


def _from_terms(terms: Polynomial) -> Dim:
    live = [(monomial, coefficient) for monomial, coefficient in terms.items() if coefficient]
    if not any(monomial for monomial, _ in live):
        return terms.get((), 0)
    if len(live) == 1 and live[0][1] == 1 and len(live[0][0]) == 1:
        return live[0][0][0]
    args = tuple(sorted(live, key=lambda term: [atom.serial for atom in term[0]] or [math.inf]))
    return _intern("sum", args, lambda: _new_sum(args))


def _new_sum(terms: tuple[tuple[Monomial, int], ...]) -> Expr:
    atoms = [atom for monomial, _ in terms for atom in monomial]
    value = None
    if all(atom.hint is not None for atom in atoms):
        value = sum(coefficient * math.prod(map(estimate, monomial)) for monomial, coefficient in terms)
    lows, highs = zip(*(_term_bounds(*term) for term in terms), strict=True)
    return Expr("sum", terms, (sum(lows), sum(highs)), value, atoms)


def _term_bounds(monomial: Monomial, coefficient: int) -> Bounds:
    limits: Bounds = (coefficient, coefficient)
    for atom in monomial:
        corners = [a * b if a and b else 0 for a in limits for b in atom.bounds]
        limits = (min(corners), max(corners))
    return limits


def _floordiv(a: Dim, b: Dim) -> Dim:
    """Division by zero gives zero, so rules must require a non-zero divisor where it matters."""
    if isinstance(b, Expr):
        exact = _divide_exactly(a, b)
        if exact is not None:
            return exact
        natural = bounds(a)[0] >= 0 and b.bounds[0] >= 0
        return _apply("floordiv", a, b, (0, bounds(a)[1]) if natural else UNBOUNDED)
    if b <= 0:
        return -a // -b if b else 0
    terms = _terms(a)
    whole = _from_terms({m: c // b for m, c in terms.items() if c % b == 0 or not m})
    rest = a - whole * b
    if not isinstance(rest, Expr):
        return whole
    terms = _terms(rest)
    offset = terms.pop((), 0)
    common = math.gcd(b, *terms.values())
    inner, offset, b = _from_terms({m: c // common for m, c in terms.items()}), offset // common, b // common
    if isinstance(inner, Expr) and inner.kind == "floordiv" and is_static(inner.args[1]):
        numerator, divisor = inner.args
        return whole + _floordiv(numerator + offset * divisor, divisor * b)
    low, high = (limit if math.isinf(limit) else limit // b for limit in bounds(inner + offset))
    return whole + _apply("floordiv", inner + offset, b, (low, high))


def _divide_exactly(a: Dim, b: Expr) -> Dim | None:
    """The quotient, if `a` is a polynomial multiple of `b`."""
    divisor, factor = max(_terms(b).items(), key=_degree)
    quotient: Dim = 0
    while a != 0:
        monomial, coefficient = max(_terms(a).items(), key=_degree)
        remaining = list(monomial)
        for atom in divisor:
            if atom not in remaining:
                return None
            remaining.remove(atom)
        if coefficient % factor:
            return None
        step = _from_terms({tuple(remaining): coefficient // factor})
        quotient, a = quotient + step, a - step * b
    return quotient


def _degree(term: tuple[Monomial, int]) -> tuple[int, list[int]]:
    """A monomial order under which long division ends."""
    return len(term[0]), [atom.serial for atom in reversed(term[0])]
