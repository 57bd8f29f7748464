import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iree_core.compiler.emit.shapes import DimEmitter, DimGlobals
from iree_core.compiler.ir import dims
from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.context import Context
from iree_core.vm.instance import Instance

OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (lambda a, b: a // b if b != 0 else 0, lambda a, b: a // b if b else 0),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "==": (dims.equal, operator.eq),
    "<=": (dims.at_most, operator.le),
}
trees = st.recursive(
    st.sampled_from("abc") | st.integers(-6, 8),
    lambda inner: st.tuples(st.sampled_from(list(OPERATIONS)), inner, inner),
    max_leaves=10,
)


def evaluate(tree, leaves, side):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][side](evaluate(tree[1], leaves, side), evaluate(tree[2], leaves, side))
    return leaves.get(tree, tree)


def run_on_vm(dim):
    module = ModuleBuilder("test")
    f = module.add_function("value", "v_I", exported=True)
    f.return_(DimEmitter(f, DimGlobals(module, "test")).value(dim))
    return Context(Instance(), [module.build()]).function("value")()


def divides_by_zero(tree, values):
    if not isinstance(tree, tuple):
        return False
    here = tree[0] == "//" and evaluate(tree[2], values, 1) == 0
    return here or divides_by_zero(tree[1], values) or divides_by_zero(tree[2], values)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(trees, st.integers(0, 40), st.integers(0, 40), st.integers(-40, 40))
def test_simplified_expressions_keep_their_value(tree, a, b, c):
    values = {"a": a, "b": b, "c": c}
    if divides_by_zero(tree, values):
        return
    symbols = {name: dims.symbol(name, value, signed=name == "c") for name, value in values.items()}
    dim, expected = evaluate(tree, symbols, 0), evaluate(tree, values, 1)
    low, high = dims.bounds(dim)
    assert dims.hint(dim) == run_on_vm(dim) == expected
    assert low <= expected <= high


def test_equal_polynomials_are_one_object():
    n, m = dims.symbol("n"), dims.symbol("m")
    assert (n + 1) * (m + 2) is n * m + m + 2 * n + 2
    assert n * 8 // 8 is n
    assert n * m * 6 // (m * 3) is 2 * n
    assert dims.ceil_div(dims.ceil_div(n, 2), 2) is dims.ceil_div(n, 4)
    assert n + 1 + (m - n - 1) is m


def test_a_symbolic_condition_has_no_truth_value():
    with pytest.raises(TypeError, match="not known at compile time"):
        bool(dims.equal(dims.symbol("n", 1), 1))


def test_dividing_by_a_zero_extent_gives_zero():
    assert run_on_vm(dims.symbol("n", 5) // dims.symbol("m", 0)) == 0
