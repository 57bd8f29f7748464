"""One module that uses every opcode, and what its functions must give, for the Python and the C emitter alike."""

import functools
import itertools
import math
import operator
import random
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.errors import Status
from iree_core.vm.opcodes import TABLE
from iree_core.vm.types import F32, I32, I64, REF, Type
from tests.support.vm_programs import Failure, add_programs, add_random_branches

BITS = {I32: 32, I64: 64}
EDGES = {
    I32: [0, 1, -1, 7, -3, 33, 2**30, 2**24 + 1, 2**31 - 1, -(2**31)],
    # 2**60 + 2**36 + 1 rounds to the wrong float32 if it goes through a double.
    I64: [0, 1, -1, 7, -3, 65, 2**30, 2**32, 2**60 + 2**36 + 1, 2**63 - 1, -(2**63)],
    F32: [0.0, -0.0, 1.5, -0.25, float(np.float32(0.1)), 2.0**-149, 2.0**31, -(2.0**127), math.inf, math.nan],
}
SHARED = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge")
    },
    "min": min,
    "max": max,
    "move": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
}
INTEGER = {
    "div": lambda a, b: math.trunc(Fraction(a, b)),
    "rem": lambda a, b: a - b * math.trunc(Fraction(a, b)),
    "floor_div": lambda a, b: math.floor(Fraction(a, b)),
    "floor_mod": lambda a, b: a - b * math.floor(Fraction(a, b)),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
FLOAT = {"div": operator.truediv, "floor": np.floor, "ceil": np.ceil}


class Case(NamedTuple):
    function: str
    arguments: tuple
    expected: object
    """A tuple of results, or a Failure."""


def same_outcome(actual, expected):
    """Compares text, which tells the zeros apart, ints from floats, and holds NaN equal to itself."""
    if isinstance(expected, Failure):
        return isinstance(actual, Failure) and actual.status == expected.status and expected.text in actual.text
    return repr(actual) == repr(expected)


def integer_result(name, bits, *values):
    if name in ("shl", "shr", "shr_u"):
        value, scale = values[0] % 2**bits if name == "shr_u" else values[0], 2 ** (values[1] % bits)
        return value * scale if name == "shl" else value // scale
    return (SHARED | INTEGER)[name](*values)


def cast_result(value, target):
    if target is F32:
        return float(np.array(value, np.int64).astype(np.float32))
    if isinstance(value, int):
        return wrapped(value, target)
    limit = 2 ** (BITS[target] - 1)
    return 0 if math.isnan(value) else int(sorted([-limit, value, limit - 1])[1])


def wrapped(value, type_):
    return int.from_bytes((value % 2 ** BITS[type_]).to_bytes(BITS[type_] // 8, "little"), "little", signed=True)


def expected_outcome(opcode, values):
    name, suffix = opcode.name.split(".")[:2]
    if name == "cast":
        return (cast_result(values[0], opcode.result),)
    if suffix == "f32":
        with np.errstate(all="ignore"):
            result = (SHARED | FLOAT)[name](*map(np.float32, values))
        return (float(result) if opcode.result is F32 else int(result),)
    if name.startswith("checked_"):
        exact = SHARED[name.removeprefix("checked_")](*values)
        return (exact,) if exact == wrapped(exact, I64) else Failure(Status.RESOURCE_EXHAUSTED, "overflows")
    try:
        return (wrapped(int(integer_result(name, int(suffix[1:]), *values)), opcode.result),)
    except ZeroDivisionError:
        return Failure(Status.INVALID_ARGUMENT, "division by zero")


def add_arithmetic(module, rng):
    """Each opcode on numbers, with every combination of edge values in registers and a few as constants."""
    for opcode in TABLE:
        if opcode.result in (None, REF) or opcode.attributes or "r" in opcode.inputs:
            continue
        letters = opcode.inputs.replace("n", "I")
        f = module.add_function(opcode.name, f"{letters}_{opcode.result.value}", exported=True)
        f.return_(f.emit(opcode.name, *f.parameters))
        combinations = list(itertools.product(*(EDGES[Type(letter)] for letter in letters)))
        yield from (Case(opcode.name, values, expected_outcome(opcode, values)) for values in combinations)

        f = module.add_function(f"{opcode.name}.constants", f"I_{opcode.result.value}", exported=True)
        for index, values in enumerate(rng.sample(combinations, 6)):
            with f.if_(f.emit("eq", f.parameters[0], index)):
                f.return_(f.emit(opcode.name, *values))
            yield Case(f.name, (index,), expected_outcome(opcode, values))


@functools.cache
def module_and_cases():
    """The module imports `host.divide` (`II_II`; fails on zero) and `host.pair` (`r_r`; lists its input twice)."""
    module, rng = ModuleBuilder("cases"), random.Random(0)
    programs = [*add_programs(module), *add_random_branches(module, rng, count=40)]
    cases = [*add_arithmetic(module, rng), *itertools.starmap(Case, programs)]
    return module.build(), cases
