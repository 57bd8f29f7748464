import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.vm.errors import VmError
from tests.support.api_models import run
from tests.support.builder import ModelBuilder
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled
from tflite_shim import Interpreter


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def count(n):
    return np.array(n, np.int32)


def binary(g, name, a, b, dtype="float32", shape=()):
    return g.op(name, [a, b], g.tensor(shape, dtype))


def add_loop(b, g, trips, values, step, shape=(2, 3)):
    """Adds to `g` a loop that applies `step(body, values)` to float tensors `trips` times."""
    condition, body = b.subgraph(), b.subgraph()
    i, n = condition.input((), "int32"), condition.input((), "int32")
    for _ in values:
        condition.input(shape)
    condition.output(binary(condition, "LESS", i, n, "bool"))
    i, n = body.input((), "int32"), body.input((), "int32")
    results = step(body, [body.input(shape) for _ in values])
    body.output(binary(body, "ADD", i, body.constant(1), "int32"), n, *results)
    outputs = [g.tensor((), "int32"), g.tensor((), "int32"), *(g.tensor(shape) for _ in values)]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return g.op("WHILE", [g.constant(0), trips, *values], outputs, **options)[2:]


def loop_model(step, carried=1):
    b = ModelBuilder()
    trips = b.input((), "int32")
    b.output(*add_loop(b, b, trips, [b.input((2, 3)) for _ in range(carried)], lambda *args: step(b, *args)))
    return b.build()


def stays_in_one_command_buffer(model):
    return model.call("_steady_commands") is not None


def test_a_loop_with_fixed_shapes_stays_in_the_command_buffer():
    data = loop_model(lambda b, g, xs: [binary(g, "MUL", xs[0], g.constant(1.5))])
    model = check(data, *([count(n), floats(rows, 3)] for n, rows in [(3, 2), (0, 2), (7, 5), (1, 1)]))
    assert stays_in_one_command_buffer(model)


def test_carried_values_are_assigned_at_once():
    data = loop_model(lambda b, g, xs: [xs[1], binary(g, "ADD", xs[0], xs[1])], carried=2)
    for reference in (False, True):
        model, x, y = Compiled(data, reference=reference), floats(2, 3), floats(2, 3) + 1
        results = model.run([count(4), x, y])
        for _ in range(4):
            x, y = y, x + y
        np.testing.assert_array_equal(results, [x, y])


def grow(b, g, xs):
    return [g.op("CONCATENATION", [xs[0], g.constant(floats(1, 3))], g.tensor((3, 3)), axis=0)]


def test_a_tensor_grows_around_a_loop():
    check(loop_model(grow), *([count(n), floats(2, 3)] for n in (3, 0, 40, 1)), oracle=BUILTIN)


@pytest.mark.parametrize("inner", [grow, lambda b, g, xs: [binary(g, "ADD", xs[0], xs[0])]])
def test_nested_loops(inner):
    data = loop_model(lambda b, g, xs: add_loop(b, g, g.constant(3), xs, lambda *args: inner(b, *args)))
    check(data, *([count(n), floats(2, 3)] for n in (2, 0, 3)), oracle=BUILTIN)


def branching(name, selector_type, bodies, **indices):
    b = ModelBuilder()
    for body in bodies:
        g = b.subgraph()
        g.output(*body(b, g, [g.input((2, 3))]))
    b.output(b.op(name, [b.input((), selector_type), b.input((2, 3))], b.tensor((2, 3)), **indices))
    return b.build()


def scale(factor):
    return lambda b, g, xs: [binary(g, "MUL", xs[0], g.constant(factor), shape=(2, 3))]


@pytest.mark.parametrize("otherwise, in_c", [(scale(3.0), True), (lambda b, g, xs: xs, True), (grow, False)])
def test_if(otherwise, in_c):
    data = branching("IF", "bool", [scale(2.0), otherwise], then_subgraph_index=1, else_subgraph_index=2)
    model = check(data, *([np.array(flag), floats(2, 3)] for flag in (True, False, True)), oracle=BUILTIN)
    assert stays_in_one_command_buffer(model) == in_c


def test_case_takes_the_last_branch_for_any_other_index():
    data = branching("STABLEHLO_CASE", "int32", map(scale, (2.0, 3.0, 4.0)), branch_subgraph_indices=[1, 2, 3])
    check(data, *([count(index), floats(2, 3)] for index in (0, 1, 2, 3, -1)), reference_oracle=BUILTIN)


def test_a_composite_runs_its_decomposition():
    b = ModelBuilder()
    g = b.subgraph()
    g.output(*scale(2.0)(b, g, [g.input((2, 3))]))
    b.output(
        b.op(
            "STABLEHLO_COMPOSITE",
            [b.input((2, 3))],
            b.tensor((2, 3)),
            name="own",
            decomposition_subgraph_index=1,
            composite_attributes={},
        )
    )
    check(b.build(), [floats(2, 3)], reference_oracle=BUILTIN)


@pytest.mark.parametrize("index, message", [(0, "subgraph 0 calls itself"), (9, "there is no subgraph 9")])
def test_a_bad_subgraph_index_is_refused(index, message):
    data = branching("IF", "bool", [scale(2.0)], then_subgraph_index=1, else_subgraph_index=index)
    with pytest.raises(CompileError, match=message):
        Compiled(data)


def accumulator(update, signature=None, initialised=True):
    """Outputs the variable before and after `update`."""
    b = ModelBuilder()

    def handle(g):
        return g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="total")

    if initialised:
        start = b.subgraph()
        start.op("ASSIGN_VARIABLE", [handle(start), start.constant(floats(2, 3))], [])
        b.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    variable, x = handle(b), b.input((2, 3))
    old = b.op("READ_VARIABLE", [variable], b.tensor((2, 3), signature=signature))
    b.op("ASSIGN_VARIABLE", [variable, b.op(update, [old, x], b.tensor((2, 3), signature=signature))], [])
    b.output(old, b.op("READ_VARIABLE", [variable], b.tensor((2, 3), signature=signature)))
    return b.build()


def test_a_resource_variable_keeps_its_value_until_it_is_reset():
    feeds = [floats(2, 3)]
    model = check(accumulator("ADD"), feeds, feeds, feeds, oracle=BUILTIN)
    assert stays_in_one_command_buffer(model)
    model.call("_reset_variables", model.state)
    np.testing.assert_array_equal(model.run(feeds)[0], floats(2, 3))


def test_a_resource_variable_can_grow():
    model, x = Compiled(accumulator("CONCATENATION", (-1, 3))), floats(2, 3)
    for rounds in (1, 2, 3):
        old, new = model.run([x])
        np.testing.assert_array_equal(old, np.tile(x, (rounds, 1)))
        np.testing.assert_array_equal(new, np.tile(x, (rounds + 1, 1)))
    model.call("_reset_variables", model.state)
    np.testing.assert_array_equal(model.run([x])[0], x)


def test_reading_an_unassigned_variable_of_unknown_shape_fails():
    model = Compiled(accumulator("ADD", (-1, 3), initialised=False))
    with pytest.raises(VmError, match=r"read before it is assigned. Node number 1 \(READ_VARIABLE\)"):
        model.run([floats(2, 3)])


def accumulate(b, g, xs):
    return [binary(g, "ADD", xs[0], xs[1], shape=(2, 3)), xs[1]]


def test_a_loop_may_change_the_rank_of_a_value():
    b = ModelBuilder()
    trips, x = b.input((), "int32"), b.input((2, 3))
    b.output(add_loop(b, b, trips, [b.constant(0.5), x], lambda *args: accumulate(b, *args))[0])
    check(b.build(), *([count(n), floats(2, 3)] for n in (3, 0, 1)), oracle=BUILTIN)


def add_axis(b, g, xs):
    return [g.op("EXPAND_DIMS", [xs[0], g.constant(0)], g.tensor())]


def sum_or_stack(b, g, xs):
    """Takes a matrix to a vector, and a vector to a matrix."""
    is_matrix = binary(g, "EQUAL", g.op("RANK", xs, g.tensor((), "int32")), g.constant(2), "bool")
    return [add_if(b, g, is_matrix, xs[0], summed, lambda b, g, xs: [g.op("PACK", xs * 2, g.tensor(), values_count=2)])]


def summed(b, g, xs):
    return [g.op("SUM", [xs[0], g.constant([0])], g.tensor())]


def add_if(b, g, condition, x, then, otherwise):
    indices = []
    for body in (then, otherwise):
        branch = b.subgraph()
        branch.output(*body(b, branch, [branch.input((2, 3))]))
        indices.append(branch.index)
    return g.op("IF", [condition, x], g.tensor(), then_subgraph_index=indices[0], else_subgraph_index=indices[1])


@pytest.mark.parametrize("reference", [False, True])
def test_a_rank_may_change_in_every_round(reference):
    x = floats(2, 3)
    growing, alternating = (Compiled(loop_model(step), reference=reference) for step in (add_axis, sum_or_stack))
    for rounds in (5, 0, 1, 2):
        np.testing.assert_array_equal(growing.run([count(rounds), x])[0], x.reshape(*[1] * rounds, 2, 3), strict=True)
    expected = x
    for rounds in range(5):
        np.testing.assert_array_equal(alternating.run([count(rounds), x])[0], expected, strict=True)
        expected = expected.sum(axis=0) if expected.ndim == 2 else np.stack([expected] * 2)


def test_operators_take_whichever_rank_a_branch_gives():
    b = ModelBuilder()
    y = add_if(b, b, b.input((), "bool"), b.input((2, 3)), summed, scale(2.0))
    shape = b.op("SHAPE", [y], b.tensor((2,), "int32"), out_type="int32")
    ones = b.op("FILL", [shape, b.constant(1.0)], b.tensor())
    b.output(y, shape, binary(b, "ADD", y, ones), b.op("RESHAPE", [y, b.constant([-1])], b.tensor()))
    check(b.build(), *([np.array(flag), floats(rows, 3)] for flag in (True, False) for rows in (2, 5)), oracle=BUILTIN)


def test_an_operator_fails_only_for_the_rank_that_it_does_not_take():
    b = ModelBuilder()
    y = add_if(b, b, b.input((), "bool"), b.input((2, 3)), summed, scale(1.0))
    b.output(b.op("TRANSPOSE", [y, b.constant([1, 0])], b.tensor()))
    model = Compiled(b.build())
    with pytest.raises(VmError, match=r"permutation.*Node number 1 \(TRANSPOSE\)"):
        model.run([np.array(True), floats(2, 3)])
    np.testing.assert_array_equal(model.run([np.array(False), floats(2, 3)])[0], floats(2, 3).T)


def three_rows(b, g, xs):
    return [g.op("SLICE", [xs[0], g.constant([0, 0]), g.constant([3, 3])], g.tensor((3, 3)))]


@pytest.mark.parametrize("sizes", [(2, 4, 1, 3), (4, 3, 2, 5)])
@pytest.mark.parametrize("name", ["IF", "WHILE"])
def test_what_does_not_suit_the_shapes_fails_only_if_it_runs(name, sizes):
    if name == "IF":
        data = branching("IF", "bool", [three_rows, scale(1.0)], then_subgraph_index=1, else_subgraph_index=2)
    else:
        data = loop_model(three_rows)
    interpreter, (skip, take) = Interpreter(model_content=data), np.array([0, 1], bool if name == "IF" else np.int32)
    for rows in sizes:
        x = floats(rows, 3)
        if rows < 3:
            with pytest.raises(RuntimeError, match=rf"from float32\[{rows}, 3\]. Node number 0 \(SLICE\)"):
                run(interpreter, take, x)
        else:
            np.testing.assert_array_equal(run(interpreter, take, x), x[:3], strict=True)
        np.testing.assert_array_equal(run(interpreter, skip, x), x, strict=True)


def test_a_division_that_can_fail_stays_in_its_loop():
    def add_quotient(b, g, xs):
        return [binary(g, "ADD", xs[0], binary(g, "FLOOR_DIV", g.constant(7.0), xs[1])), xs[1]]

    x = floats(2, 3)
    check(loop_model(add_quotient, carried=2), [count(2), x, x], [count(0), x, 0 * x], oracle=BUILTIN)


def variable_model(update, initial):
    """Outputs the variable after `update(b, handle, x)`. The file says nothing of its rank."""
    b = ModelBuilder()
    start = b.subgraph()
    handles = [g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="v") for g in (start, b)]
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant(initial)], [])
    b.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    update(b, handles[1], b.input((2,)))
    b.output(b.op("READ_VARIABLE", [handles[1]], b.tensor()))
    return b.build()


def update_by(name, **details):
    def update(g, handle, x):
        old = g.op("READ_VARIABLE", [handle], g.tensor())
        g.op("ASSIGN_VARIABLE", [handle, g.op(name, [old, x], g.tensor(**details))], [])

    return update


def append_in_a_branch(b, handle, x):
    branch = b.subgraph()
    update_by("CONCATENATION")(branch, branch.input((), "resource"), branch.input((2,)))
    b.op("IF", [b.constant(True), handle, x], [], then_subgraph_index=branch.index, else_subgraph_index=branch.index)


@pytest.mark.parametrize(
    "update, initial, combine",
    [
        (update_by("CONCATENATION", shape=(2,), signature=(-1,)), [5.0], np.append),
        (update_by("CONCATENATION"), [5.0], np.append),
        (append_in_a_branch, [5.0], np.append),
        (update_by("ADD"), 5.0, np.add),
    ],
)
def test_a_variable_of_unknown_rank_takes_what_it_is_assigned(update, initial, combine):
    model, expected = Compiled(variable_model(update, initial)), np.float32(initial)
    for _ in range(3):
        expected = combine(expected, floats(2))
        np.testing.assert_array_equal(model.run([floats(2)])[0], expected, strict=True)


def test_a_variable_grows_although_the_file_gives_it_one_shape():
    model, x = Compiled(accumulator("CONCATENATION")), floats(2, 3)
    for rounds in (2, 3, 4):
        np.testing.assert_array_equal(model.run([x])[1], np.tile(x, (rounds, 1)))


def test_a_variable_follows_a_resized_input_and_keeps_its_value():
    interpreter, expected = Interpreter(model_content=accumulator("ADD")), floats(2, 3)
    for x in (floats(2, 3), floats(2, 3), floats(3), floats(2, 3)):
        np.testing.assert_array_equal(run(interpreter, x), expected, strict=True)
        expected = expected + x
    interpreter, expected = Interpreter(model_content=accumulator("CONCATENATION")), floats(2, 3)
    for rows in (1, 3, 2):
        np.testing.assert_array_equal(run(interpreter, floats(rows, 3)), expected, strict=True)
        expected = np.concatenate([expected, floats(rows, 3)])


def test_shapes_may_choose_between_branches_of_two_ranks():
    b = ModelBuilder()
    squeezing, keeping = b.subgraph(), b.subgraph()
    squeezing.output(squeezing.op("SQUEEZE", [squeezing.input((1, 3))], squeezing.tensor((3,)), squeeze_dims=[0]))
    keeping.output(keeping.op("NEG", [keeping.input((1, 3))], keeping.tensor((1, 3))))
    x = b.input((1, 3), signature=(-1, 3))
    rows = b.op("GATHER", [b.op("SHAPE", [x], b.tensor((2,), "int32")), b.constant(0)], b.tensor((), "int32"))
    options = {"then_subgraph_index": squeezing.index, "else_subgraph_index": keeping.index}
    b.output(b.op("IF", [binary(b, "EQUAL", rows, b.constant(1), "bool"), x], b.tensor(), **options))
    interpreter = Interpreter(model_content=b.build())
    for size in (1, 2, 4, 1, 2):
        interpreter.resize_tensor_input(x, (size, 3))
        interpreter.allocate_tensors()
        expected = floats(1, 3)[0] if size == 1 else -floats(size, 3)
        np.testing.assert_array_equal(run(interpreter, floats(size, 3)), expected, strict=True)


def appending_loop(axis, is_limit_fed, looks_back=False):
    """Appends x + i for each i from 2 up to a limit. If it `looks_back`, the sum of all so far takes the place of x."""
    b = ModelBuilder()
    condition, body = b.subgraph(), b.subgraph()
    x = b.input((2, 3), signature=(-1, 3))
    limit = b.input((), "int32") if is_limit_fed else b.constant(6)
    types = ["int32", "int32", "float32", "float32"]
    (left, right, _, _), (i, n, item, held) = ([g.input((), dtype) for dtype in types] for g in (condition, body))
    condition.output(condition.op("LESS", [left, right], condition.tensor((), "bool")))
    term = body.op("SUM", [held, body.constant([axis])], body.tensor(), keep_dims=True) if looks_back else item
    part = body.op("ADD", [term, body.op("CAST", [i], body.tensor())], body.tensor())
    longer = body.op("CONCATENATION", [held, part], body.tensor(), axis=axis)
    body.output(body.op("ADD", [i, body.constant(1)], body.tensor((), "int32")), n, item, longer)
    results = [b.tensor((), dtype) for dtype in types]
    b.op(
        "WHILE",
        [b.constant(2), limit, x, x],
        results,
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    b.output(results[3])
    return b.build()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_limit_fed, looks_back", [(False, False), (True, False), (True, True)])
def test_a_counted_loop_appends_into_place_unless_it_looks_back(axis, is_limit_fed, looks_back):
    rounds = [
        [np.arange(rows * 3, dtype=np.float32).reshape(rows, 3), *[np.array(limit, np.int32)] * is_limit_fed]
        for rows, limit in ((2, 5), (1, 0), (4, 3), (2, 2))
    ]
    model = check(appending_loop(axis, is_limit_fed, looks_back), *rounds)
    (loop,) = (node for node in model.entry.graph.nodes if type(node.op).__name__ == "While")
    assert bool(loop.symbols) == looks_back
