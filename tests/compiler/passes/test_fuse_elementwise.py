import numpy as np
import pytest

from iree_core.compiler.lowering.elementwise.translation import translate
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.steps import Segment, walk_steps
from tests.support.builder import ModelBuilder
from tests.support.differential import LiteRT, assert_outputs, check
from tests.support.modules import Compiled
from tests.support.raw_kernels import NATIVE_TARGETS

SHAPE = (1, 5, 7, 19)


class Net:
    """Builds a model from float32 or int8 layers with random scales and weights."""

    def __init__(self, dtype="float32", seed=1):
        self.b, self.dtype, self.rng, self.feeds = ModelBuilder(), dtype, np.random.default_rng(seed), []

    def quant(self, scale=0.05):
        return (scale * self.rng.uniform(1, 1.5), int(self.rng.integers(-20, 20))) if self.dtype == "int8" else None

    def random(self, shape):
        values = self.rng.normal(0, 40 if self.dtype == "int8" else 1, shape)
        return np.asarray(np.clip(values, -127, 127)).astype(self.dtype)

    def input(self, shape=SHAPE):
        self.feeds.append(self.random(shape))
        return self.b.input(shape, self.dtype, self.quant())

    def constant(self, shape):
        return self.b.constant(self.random(shape), quant=self.quant(0.02))

    def op(self, name, *inputs, shape=SHAPE, **options):
        quant = (2**-8, -128) if name == "LOGISTIC" and self.dtype == "int8" else self.quant()
        return self.b.op(name, inputs, self.b.tensor(shape, self.dtype, quant), **options)

    def like(self, x, shape):
        stored = self.b.graph.tensors[x].quantization
        return self.b.tensor(shape, self.dtype, (stored.scale[0], stored.zeroPoint[0]) if self.quant() else None)

    def reshape(self, x, shape):
        return self.b.op("RESHAPE", [x, self.b.constant(shape)], self.like(x, shape))

    def conv(self):
        channels, quantized = SHAPE[-1], self.dtype == "int8"
        weights = self.b.constant(self.random((channels, 1, 1, channels)), quant=(0.005, 0) if quantized else None)
        bias = self.b.constant(
            np.zeros(channels, "int32" if quantized else "float32"), quant=self.quant() and (3e-4, 0)
        )
        return self.op("CONV_2D", self.input(), weights, bias, stride_w=1, stride_h=1, padding="SAME")

    def check(self, *outputs, **options):
        self.b.output(*outputs)
        return check(self.b.build(), self.feeds, steps=0, atol=1e-4, **options)


def residual(n, x):
    return n.op("ADD", n.input(), x, fused_activation_function="RELU")


def swish(n, x):
    return n.op("MUL", x, n.op("LOGISTIC", x))


def prelu(n, x):
    return n.op("PRELU", x, n.constant((1, 1, SHAPE[-1])))


def scale_and_shift(n, x):
    return n.op("HARD_SWISH", n.op("SUB", n.op("MUL", x, n.input(SHAPE[-1:])), n.input((1,))))


def through_reshapes(n, x):
    rows = n.op("ADD", n.reshape(x, (35, 19)), n.constant(19), shape=(35, 19))
    return n.op("MUL", n.reshape(rows, (5, 7, 19)), n.input((5, 7, 19)), shape=(5, 7, 19))


@pytest.mark.parametrize("target", NATIVE_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("tail", [residual, swish, prelu, scale_and_shift, through_reshapes])
def test_tails_become_epilogues(tail, dtype, target):
    n = Net(dtype)
    assert n.check(tail(n, n.conv()), target=target).ops == ["WithEpilogue"]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("tail", [swish, scale_and_shift])
def test_chains_and_diamonds_become_one_node(tail, dtype):
    n = Net(dtype)
    assert n.check(tail(n, n.input())).ops == ["Chain"]


def test_a_residual_may_be_padded_in_channels():
    n = Net()
    paddings = n.b.constant([[0, 0], [0, 0], [0, 0], [0, 8]])
    padded = n.op("PAD", n.input((*SHAPE[:3], 11)), paddings)
    assert n.check(n.op("RELU", n.op("ADD", padded, n.conv()))).ops == ["WithEpilogue"]


@pytest.mark.parametrize("bias, fused", [((4, 5), True), ((1, 4, 5), True), ((4, 1, 5), False)])
def test_channels_may_be_split_into_heads(bias, fused):
    n = Net()
    x = n.op("FULLY_CONNECTED", n.input((4, 7)), n.constant((20, 7)), None, shape=(4, 20))
    y = n.op("ADD", n.reshape(x, (4, 4, 5)), n.constant(bias), shape=(4, 4, 5))
    assert (n.check(y).ops == ["WithEpilogue"]) == fused


@pytest.mark.parametrize("batches", [(1, 3), (2, 1)])
@pytest.mark.parametrize("gate_shape, fused", [(SHAPE[1:], True), ((1, 1, 19), False)])
def test_fusion_does_not_depend_on_the_present_batch(batches, gate_shape, fused):
    n = Net()
    x = n.conv()
    gate = n.op(
        "AVERAGE_POOL_2D",
        n.b.graph.inputs[0],
        stride_w=1,
        stride_h=1,
        padding="VALID",
        filter_height=6 - gate_shape[0],
        filter_width=8 - gate_shape[1],
        shape=(1, *gate_shape),
    )
    n.b.output(n.op("MUL", x, gate), gate)
    model = check(n.b.build(), *([n.random((batch, *SHAPE[1:]))] for batch in batches), atol=1e-4)
    assert ("WithEpilogue" in model.ops) == fused


def test_an_epilogue_may_change_the_type():
    n = Net("int8")
    assert n.check(n.b.op("DEQUANTIZE", [n.conv()], n.b.tensor(SHAPE))).ops == ["WithEpilogue"]


def test_values_that_others_need_are_kept():
    n = Net()
    x = n.conv()
    y = n.op("TANH", x)
    assert n.check(x, y, n.op("NEG", y)).ops == ["Conv", "Unary", "Unary"]


def test_work_is_not_repeated_by_a_broadcast():
    n = Net()
    gate = n.op("LOGISTIC", n.input((7, 1)), shape=(7, 1))
    assert sorted(n.check(n.op("MUL", n.conv(), gate)).ops) == ["Binary", "Conv", "Unary"]


def test_a_broadcast_does_not_move_across_a_reshape_of_its_axis():
    n = Net()
    x = n.reshape(n.op("ADD", n.input(), n.constant(19)), (19, 35))
    assert "Chain" not in n.check(n.op("ABS", x, shape=(19, 35))).ops


def test_results_overwrite_only_operands_that_nothing_else_needs():
    n = Net()
    x = n.conv()
    square = n.op("SQUARE", x)
    scaled = n.op("MUL", x, n.input((7, 1)))
    last = [n.op("MAXIMUM", square, scaled), n.op("MINIMUM", square, scaled)]
    n.b.output(*last)
    model = Compiled(n.b.build(), guard_pages=False)
    assert_outputs(model.run(n.feeds), LiteRT(n.b.build()).run(n.feeds), atol=1e-4)
    commands = [command for step in walk_steps(plan(model.entry, Target.host()).steps) for command in _commands(step)]
    overwrites = [any(read.resolved() == c.writes[0].resolved() for read in c.reads) for c in commands]
    assert overwrites == [False, False, True, False, False]


def _commands(step):
    return step.commands if isinstance(step, Segment) else []


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs_keep_their_values(seed):
    n = Net(("float32", "int8")[seed % 2], seed)
    values = [(n.conv(), SHAPE), (n.input(), SHAPE)]
    for _ in range(10):
        x, shape = values[-1 - min(n.rng.geometric(0.7) - 1, len(values) - 1)]
        name = n.rng.choice(["ADD", "SUB", "MUL", "RESHAPE", "RELU6", "LOGISTIC", "HARD_SWISH"])
        if name == "RESHAPE":
            shape = [SHAPE, (35, 19), (19, 35), (665,), (5, 133)][n.rng.integers(5)]
            values.append((n.reshape(x, shape), shape))
            continue
        operands = [x]
        if name in ("ADD", "SUB", "MUL"):
            broadcast = tuple(size if n.rng.random() < 0.5 else 1 for size in shape)
            alike = [value for value, own in values if own == shape]
            fresh = [n.input, n.constant][n.rng.integers(2)]
            operands.insert(n.rng.integers(2), n.rng.choice(alike) if n.rng.random() < 0.5 else fresh(broadcast))
        values.append((n.op(name, *operands, shape=shape), shape))
    n.check(values[-1][0], values[n.rng.integers(2, 11)][0], target=NATIVE_TARGETS[seed // 2 % len(NATIVE_TARGETS)])


def test_long_chains_are_split():
    n = Net()
    x = n.input()
    for _ in range(50):
        x = n.op("ADD", x, n.constant(()))
    assert n.check(x).ops == ["Chain"] * 3


def test_a_function_of_one_byte_becomes_one_table():
    n = Net("int8")
    (chain,) = n.check(n.op("ADD", swish(n, n.input()), n.constant(())), target=Target.host()).entry.graph.nodes
    assert [step.kind for step in translate(chain).recipe.steps if step.kind != "cast"] == ["operand", "lookup"]
