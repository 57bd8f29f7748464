"""`moe`, the mixture of experts."""

from typing import NamedTuple

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from iree_core.dtypes import pack_nibbles
from iree_core.vm.errors import VmError
from tests.support.builder import Blocks, Const, Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import LiteRT, assert_outputs, check
from tests.support.emulation import run_dispatches
from tests.support.modules import Compiled
from tests.support.raw_kernels import EMULATED_TARGETS
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


class Mixture(NamedTuple):
    weights: str = "fp32"  # Or int8, int4, or "int4 in int8".
    blocks: int = 1
    width: int = 48
    hidden: int = 80
    experts: int = 5
    active: int = 2

    def feeds(self, tokens, among=None):
        """Indices may repeat within a token, and count from the end."""
        rng, routes = np.random.default_rng(tokens), (1, tokens, self.active)
        x, shares = rng.normal(size=(1, tokens, self.width)), rng.random(routes)
        indices = rng.choice(among or range(-self.experts, self.experts), routes)
        return [x.astype(np.float32), shares.astype(np.float32), indices.astype(np.int32)]

    def constants(self):
        rng, found = np.random.default_rng(0), []
        for columns, depth in [(self.hidden, self.width)] * 2 + [(self.width, self.hidden)]:
            shape, reach = (columns, self.experts, 1, depth), 128 if self.weights == "int8" else 8
            if self.weights == "fp32":
                found.append(Const((rng.normal(size=shape) / depth**0.5).astype(np.float32)))
                continue
            values = rng.integers(-reach, reach, shape).astype(np.int8)
            is_packed = self.weights == "int4 in int8"
            found.append(Const(pack_nibbles(values).view(np.int8)) if is_packed else Const(values, None, self.weights))
            scales = rng.uniform(1, 3, (*shape[:3], self.blocks)) / reach / depth**0.5
            found.append(Const(scales.astype(np.float32)))
        return [*found, Const(rng.uniform(0.5, 2, (1, 1, 1, self.experts)).astype(np.float32))]

    def build(self, feeds, constants=None, **changes):
        options = {
            "num_experts": self.experts,
            "num_active_experts": self.active,
            "model_dim": self.width,
            "hidden_dim": self.hidden,
            "weight_type": self.weights[:4],
        }
        options = {name: value for name, value in (options | changes).items() if value is not None}
        operands = [*feeds, *(constants or self.constants())]
        return single_op("moe", operands, Out("float32", None, feeds[0].shape), **options)[0]

    def check(self, *rounds, target=None, **options):
        data = self.build(rounds[0], **options)
        return check(data, *rounds, target=target, reference_oracle="AUTO", atol=5e-5)


KINDS = [Mixture(), Mixture("int8"), Mixture("int8", 2), Mixture("int4"), Mixture("int4 in int8", 4)]


@pytest.mark.parametrize("counts", [[1], [9], [2, 1, 30, 150]], ids=str)
@pytest.mark.parametrize("mixture", KINDS, ids=lambda mixture: f"{mixture.weights} {mixture.blocks}")
def test_weight_types(mixture, counts):
    mixture.check(*map(mixture.feeds, counts))


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
def test_one_expert_may_get_every_token(target):
    mixture = Mixture("int4", 2)
    mixture.check(mixture.feeds(70, among=[3]), mixture.feeds(70), target=target)


@pytest.mark.parametrize("target", EMULATED_TARGETS[:1], ids=lambda target: target.name)
@pytest.mark.parametrize("mixture, tokens", [(Mixture("int4", 2), 1), (Mixture("int8", width=21, hidden=10), 20)])
def test_emulated_target(mixture, tokens, target):
    feeds = mixture.feeds(tokens)
    data = mixture.build(feeds)
    assert_outputs(run_dispatches(data, feeds, target), LiteRT(data).run(feeds), atol=5e-5)


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_activations(activation):
    Mixture().check(Mixture().feeds(3), activation=activation, renormalized_top_weights=True)


@pytest.mark.parametrize(
    "mixture",
    [
        Mixture(width=3, hidden=1, experts=1, active=1),
        Mixture("int8", width=7, hidden=3, active=5),
        Mixture("int8", 5, width=17, hidden=4),
        Mixture("int4", 3, width=22, hidden=18),
        Mixture("int4", 2, width=6, hidden=2),
    ],
    ids=str,
)
def test_small_sizes_and_blocks_that_do_not_divide_a_row(mixture):
    mixture.check(mixture.feeds(6))


def test_the_scales_are_those_of_the_operands_whatever_the_weights_declare():
    mixture = Mixture("int4", 2)
    feeds, constants = mixture.feeds(3), mixture.constants()
    constants[0] = constants[0]._replace(quant=Blocks(np.ones((80, 5, 1, 2), np.float16), 24))
    constants[2] = constants[2]._replace(quant=(0.5, 0))
    check(mixture.build(feeds, constants), feeds, reference_oracle="AUTO", atol=5e-5)


def test_int4_rows_of_odd_length():
    """LiteRT starts each row at a whole byte, although the tensor does not."""
    mixture = Mixture("int4", width=7, hidden=5, experts=3)
    feeds, constants = mixture.feeds(4), mixture.constants()
    as_bytes = mixture.build(feeds, [Const(each.value) for each in constants], weight_type="int8")
    assert_outputs(Compiled(mixture.build(feeds)).run(feeds), check(as_bytes, feeds, reference_oracle=None).run(feeds))


def test_experts_that_are_not_chosen_are_not_read():
    mixture = Mixture()
    feeds, constants = mixture.feeds(20, among=[0, 3]), mixture.constants()
    for weights in constants[:3]:
        weights.value[:, [1, 2, 4]] = np.nan
    poisoned = Compiled(mixture.build(feeds, constants)).run(feeds)
    assert_outputs(poisoned, Compiled(mixture.build(feeds)).run(feeds), rtol=0, atol=0)


@pytest.mark.parametrize("weights", ["int8", "int4"])
@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "aarch64"])
def test_weights_keep_their_stored_width(weights, target):
    mixture = Mixture(weights, width=256, hidden=256)
    data = mixture.build(mixture.feeds(1))
    module = compile_module([import_entry(read_model(data), Request())], Target.named(target), lambda *_: b"")
    assert sum(map(len, module.rodata)) < 1.1 * len(data)


def test_threads_do_not_change_the_result():
    mixture = Mixture("int8", width=256, hidden=256)
    feeds = mixture.feeds(40)
    one, several = (Compiled(mixture.build(feeds), threads=threads).run(feeds) for threads in (1, 3))
    assert_outputs(several, one, rtol=0, atol=0)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("index", [5, -6, 2**31 - 1, -(2**31)])
def test_an_index_out_of_range_fails(index, reference):
    feeds = Mixture().feeds(3)
    feeds[2][0, 2, 1] = index
    with pytest.raises(VmError, match=r"expert index is out of range.*moe"):
        Compiled(Mixture().build(feeds), reference=reference).run(feeds)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"hidden_dim": None}, "hidden_dim is missing"),
        ({"weight_type": None}, "weight_type is missing"),
        ({"num_experts": -1}, "num_experts is -1"),
        ({"model_dim": 2**40}, "model_dim is out of range"),
        ({"num_active_experts": 6}, "6 of 5 experts"),
        ({"num_active_experts": 3}, "does not hold 3 routes"),
        ({"model_dim": 50}, "does not divide into rows of 50"),
        ({"hidden_dim": 81}, "the options call for 19440 elements"),
        ({"weight_type": "fp8"}, "weight_type is 'fp8', expected one of fp32, int8, int4"),
        ({"weight_type": "fp32"}, "expected 7 inputs, got 10"),
        ({"weight_type": "int4"}, "the options call for 9600 elements"),
        ({"activation": "relu"}, "activation is 'relu'"),
    ],
)
def test_damaged_options_are_refused(changes, message):
    mixture = Mixture("int8")
    with pytest.raises(CompileError, match=message):
        Compiled(mixture.build(mixture.feeds(3), **changes))


@pytest.mark.parametrize(
    "position, replacement, message",
    [
        (0, np.zeros((80, 5, 1, 48), np.int8), "input 3, the weights, must be a dense constant"),
        (0, Const(np.zeros((80, 5, 1, 48), np.uint8)), "input 3, the weights, has type uint8"),
        (1, Const(np.ones(401, np.float32)), "401 scales, expected a multiple of 400"),
        (6, Const(np.ones(4, np.float32)), "5 experts have 4 scales"),
    ],
)
def test_damaged_constants_are_refused(position, replacement, message):
    mixture = Mixture("int8")
    constants = mixture.constants()
    constants[position] = replacement
    with pytest.raises(CompileError, match=message):
        Compiled(mixture.build(mixture.feeds(3), constants))
