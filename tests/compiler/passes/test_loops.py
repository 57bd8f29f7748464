import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.core import While
from iree_core.compiler.schedule.commands import Copy, Label
from iree_core.compiler.schedule.scheduler import schedule_entry
from iree_core.vm.errors import VmError
from tests.support.builder import ModelBuilder
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled

BATCH, DEPTH, UNITS = 2, 5, 7
WHOLE = object()


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32) / 2


def op(g, name, *inputs, dtype="float32", shape=(BATCH, UNITS), **options):
    return g.op(name, inputs, g.tensor(shape, dtype), **options)


def scalar(g, name, *inputs, dtype="int32"):
    return op(g, name, *inputs, dtype=dtype, shape=())


def product(g, x, depth=DEPTH):
    return op(g, "FULLY_CONNECTED", x, g.constant(floats(UNITS, depth)), g.constant(floats(UNITS)))


def gathered(g, x, i):
    return op(g, "GATHER", x, i, shape=(BATCH, DEPTH))


def sliced(g, x, i):
    begin = op(g, "PACK", i, g.constant(0), g.constant(0), dtype="int32", shape=(3,), values_count=3)
    step = op(g, "SLICE", x, begin, g.constant([1, BATCH, DEPTH]), shape=(1, BATCH, DEPTH))
    return op(g, "RESHAPE", step, g.constant([BATCH, DEPTH]), shape=(BATCH, DEPTH))


def masked(g, x, i):
    return op(g, "MUL", g.constant(floats(DEPTH)), gathered(g, x, i), shape=(BATCH, DEPTH))


def rnn(term, trips=WHOLE, steps=4):
    """A loop as Keras converts it: h = tanh(term(x, i) + product(h)), with each h written into the result."""
    b = ModelBuilder()
    condition, body = b.subgraph(), b.subgraph()

    def carried(make):
        shapes = [(steps, BATCH, DEPTH), (steps, BATCH, UNITS), (BATCH, UNITS)]
        return [make((), "int32"), make((), "int32"), *map(make, shapes)]

    i, n, *_ = carried(condition.input)
    condition.output(scalar(condition, "LESS", i, n, dtype="bool"))
    i, n, x, outputs, h = carried(body.input)
    h = op(body, "TANH", op(body, "ADD", term(body, x, i), product(body, h, UNITS)))
    start = op(body, "PACK", i, body.constant(0), body.constant(0), dtype="int32", shape=(3,), values_count=3)
    row = op(body, "RESHAPE", h, body.constant([1, BATCH, UNITS]), shape=(1, BATCH, UNITS))
    outputs = op(body, "DYNAMIC_UPDATE_SLICE", outputs, row, start, shape=(steps, BATCH, UNITS))
    body.output(scalar(body, "ADD", i, body.constant(1)), n, x, outputs, h)

    x = b.input((steps, BATCH, DEPTH), signature=(-1, BATCH, DEPTH))
    length = scalar(b, "GATHER", op(b, "SHAPE", x, dtype="int32", shape=(3,), out_type="int32"), b.constant(0))
    size = op(b, "PACK", length, b.constant(BATCH), b.constant(UNITS), dtype="int32", shape=(3,), values_count=3)
    zeros = op(b, "FILL", size, b.constant(0.0), shape=(steps, BATCH, UNITS))
    initial = [
        b.constant(0),
        length if trips is WHOLE else b.constant(trips),
        x,
        zeros,
        b.constant(floats(BATCH, UNITS)),
    ]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    b.output(*b.op("WHILE", initial, carried(b.tensor), **options)[3:])
    return b.build()


def operators_in_loop(model):
    (loop,) = (node for node in model.entry.graph.nodes if isinstance(node.op, While))
    return [
        origin.name for node in loop.regions[1].nodes for origin in node.origins if node.op.kernel != "core.reshape"
    ]


def sequences(*lengths):
    return ([floats(length, BATCH, DEPTH)] for length in lengths)


@pytest.mark.parametrize("pick", [gathered, sliced, masked])
def test_the_product_with_the_input_leaves_the_loop(pick):
    model = check(rnn(lambda g, x, i: product(g, pick(g, x, i))), *sequences(4, 1, 19), oracle=BUILTIN)
    assert operators_in_loop(model).count("FULLY_CONNECTED") == 1
    assert "MUL" not in operators_in_loop(model)
    assert model.call("_steady_commands") is not None


def test_a_loop_over_part_of_a_sequence_keeps_its_product():
    model = check(rnn(lambda g, x, i: product(g, gathered(g, x, i)), trips=2), *sequences(4), oracle=BUILTIN)
    assert operators_in_loop(model).count("FULLY_CONNECTED") == 2


def test_an_index_out_of_range_still_fails():
    data = rnn(lambda g, x, i: product(g, gathered(g, x, scalar(g, "ADD", i, g.constant(1)))))
    with pytest.raises(VmError, match="GATHER"):
        Compiled(data).run(*sequences(4))


def test_no_step_copies_the_whole_result():
    model = Compiled(rnn(lambda g, x, i: product(g, gathered(g, x, i))))
    schedule = schedule_entry(model.entry, Target.host())
    commands = [command for segment in schedule.steps for command in getattr(segment, "commands", ())]
    start = next(position for position, command in enumerate(commands) if isinstance(command, Label))
    end = max(position for position, command in enumerate(commands) if isinstance(command, Label))
    copied = [command.reads[0].length for command in commands[start:end] if isinstance(command, Copy)]
    assert max(copied) == 4 * BATCH * UNITS


def test_invariants_leave_the_loop():
    def term(g, x, i):
        first = op(g, "SLICE", x, g.constant([0, 0, 0]), g.constant([1, BATCH, DEPTH]), shape=(1, BATCH, DEPTH))
        return op(g, "LOGISTIC", product(g, first))

    model = check(rnn(term), *sequences(4, 9), oracle=BUILTIN)
    assert {"SLICE", "LOGISTIC"}.isdisjoint(operators_in_loop(model))


def test_an_invariant_that_would_fail_stays_in_a_loop_of_no_rounds():
    check(rnn(lambda g, x, i: product(g, gathered(g, x, g.constant(9))), trips=0), *sequences(4), oracle=BUILTIN)


@pytest.mark.parametrize("axis, used, products", [(0, 4, 1), (1, 4, 1), (0, 3, 3)])
def test_unrolled_steps_share_one_product(axis, used, products):
    b, shape = ModelBuilder(), (4, 4, DEPTH)
    steps = b.op("UNPACK", [b.input(shape)], [b.tensor(shape[1:]) for _ in range(4)], num=4, axis=axis)
    weights = b.constant(floats(UNITS, DEPTH))
    b.output(*(op(b, "FULLY_CONNECTED", step, weights, None, shape=(4, UNITS)) for step in steps[:used]))
    assert check(b.build(), [floats(*shape)]).ops.count("FullyConnected") == products
