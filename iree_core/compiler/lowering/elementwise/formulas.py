"""The term of each elementwise node, on floats and plain integers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.epilogue import working_dtype
from iree_core.compiler.lowering.elementwise import quantized
from iree_core.compiler.lowering.elementwise.terms import Term, apply, constant, literal, select
from iree_core.compiler.ops import elementwise as ops
from iree_core.compiler.ops.failures import failure_of
from iree_core.dtypes import BOOL, C64, F32, F64, I64, U64, DType

_HIGHEST_UNROLLED_POWER = 4
_FLOAT32_ONLY = ("pow", "atan2", "floor_mod")


def is_compilable(node: Node) -> bool:
    """Whether an elementwise node has a formula. The rest is rare, and left to NumPy."""
    dtypes = [value.dtype for value in (*node.operands, node.output)]
    if isinstance(node.op, ops.Unary) and dtypes[0] == C64:
        return node.operands[0].constant is None
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        return False
    if not isinstance(node.op, ops.Binary):
        return not isinstance(node.op, ops.Unary) or F64 not in dtypes
    if U64 in dtypes and node.op.function in ("div", "floor_div", "floor_mod"):
        return False
    return node.op.function not in _FLOAT32_ONLY or F64 not in dtypes


def formula(node: Node, *terms: Term) -> Term:
    """Terms hold working lanes, whose values always fit the stored type."""
    checked = failure_of(node) is not None
    if (result := quantized.formula(node, terms, checked)) is not None:
        return result
    dtype, x = node.output.dtype, terms[0]
    match node.op:
        case ops.Unary(function):
            result = _unary(function, x)
        case ops.Binary(function, bounds):
            result = _binary(function, x, terms[1], dtype, checked)
            if dtype.kind == "f":
                result = result.clamp(*bounds)
            elif dtype.kind in "iu":
                lowest = np.iinfo(dtype.name).min
                result = _stored(result, dtype).clamp(*(b if math.isinf(b) else max(int(b), lowest) for b in bounds))
        case ops.Clamp(bounds):
            result = x.clamp(*bounds)
        case ops.LeakyRelu(alpha):
            result = select(x > 0, x, x * constant(alpha, x.dtype))
        case ops.Compare(predicate):
            result = apply(f"exactly_{predicate}" if _may_tie_as_zeros(terms) else predicate, *terms, dtype=BOOL)
        case ops.Select():
            result = select(*terms)
        case ops.FakeQuantize(low, high, step):
            origin, inverse = constant(low, F32), constant(np.float32(1) / np.float32(step), F32)
            steps = apply("round_away", (x.clamp(origin, constant(high, F32)) - origin) * inverse)
            result = steps * constant(step, F32) + origin
        case _:
            result = _converted_float(x, dtype) if x.dtype.kind == "f" else x
    return _stored(result, dtype)


def _stored(term: Term, dtype: DType) -> Term:
    return term.astype(dtype).astype(working_dtype(dtype))


def _may_tie_as_zeros(terms: Sequence[Term]) -> bool:
    """Whether both may be subnormal or zero, which float instructions do not tell apart."""
    return all(
        term.dtype.kind == "f" and (term.known is None or (abs(term.known) < np.finfo(term.dtype).tiny).any())
        for term in terms
    )


def _converted_float(x: Term, dtype: DType) -> Term:
    if dtype.kind in "iu":
        return _saturated(x, dtype)
    primitive = {BOOL: "is_nonzero", F64: "to_double", F32: "to_single"}.get(dtype)
    return x if primitive is None or dtype == x.dtype else apply(primitive, x, dtype=dtype)


def _saturated(x: Term, dtype: DType) -> Term:
    limits = np.iinfo(dtype.name)
    fits = x < float(limits.max + 1)
    inside = select(fits, x.clamp(float(limits.min), math.inf), literal(0, x.dtype))
    return select(fits, inside.astype(working_dtype(dtype)), literal(limits.max, working_dtype(dtype)))


def _unary(function: str, x: Term) -> Term:
    match function:
        case "square":
            return x * x
        case "real" | "imag" | "magnitude":
            return apply(function, x, dtype=F32)
        case "sign" if x.dtype.kind != "f":
            return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)
    return apply(function, x)


def _binary(function: str, a: Term, b: Term, dtype: DType, checked: bool) -> Term:
    if checked:
        a = a.requiring(b >= 0 if function == "pow" else apply("is_nonzero", b, dtype=BOOL))
    top_bit = 8 * dtype.itemsize - 1
    match function:
        case "add" | "maximum" | "mul" | "minimum" if dtype == BOOL:
            return apply("or" if function in ("add", "maximum") else "and", a, b)
        case "mul" if _is_logistic_of(a, b) or _is_logistic_of(b, a):
            return apply("swish", b if _is_logistic_of(a, b) else a)
        case "maximum" | "minimum":
            return select(a > b if function == "maximum" else a < b, a, b)
        case "squared_difference":
            difference = a - b
            return difference * difference
        case "prelu":
            return select(a < 0, a * b, a)
        case "div" | "floor_div" if dtype == I64:
            return apply(f"long_{function}", a, b)
        case "div" if dtype.kind != "f":
            return (a.astype(F64) / b.astype(F64)).astype(I64)
        case "floor_div":
            quotient = apply("floor", _as_double(a) / _as_double(b))
            return quotient if dtype.kind == "f" else quotient.astype(I64)
        case "floor_mod":
            return apply("float_modulo" if dtype.kind == "f" else "integer_modulo", a, b)
        case "pow":
            return _float_power(a, b) if dtype.kind == "f" else apply("integer_power", a, b)
        case "shift_right":
            return a >> b.clamp(0, top_bit)
        case "shift_left":
            return select(b.clamp(0, top_bit).differs_from(b), literal(0, a.dtype), a << b.clamp(0, top_bit))
    return apply(function, a, b)


def _as_double(x: Term) -> Term:
    return _converted_float(x, F64) if x.dtype.kind == "f" else x.astype(F64)


def _is_logistic_of(term: Term, x: Term) -> bool:
    return term.kind == "logistic" and term.arguments[0] is x


def _float_power(base: Term, exponent: Term) -> Term:
    power = exponent.known.item() if exponent.known is not None and not exponent.known.ndim else None
    if power == 0.5:
        return select(base.differs_from(-math.inf), apply("sqrt", base + 0.0), literal(math.inf, base.dtype))
    if power is not None and power in range(1, _HIGHEST_UNROLLED_POWER + 1):
        return functools.reduce(operator.mul, [base] * int(power))
    return apply("pow", base, exponent)
