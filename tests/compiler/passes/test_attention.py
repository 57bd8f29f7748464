"""Attention, in the forms that converters spell it."""

import itertools

import numpy as np
import pytest

from iree_core.compiler.backend import kernel_compiler
from iree_core.compiler.kernels.attention import faint, visibility
from tests.support.builder import ModelBuilder
from tests.support.contractions import runnable_targets
from tests.support.differential import LiteRT, assert_outputs, check
from tests.support.emulation import run_dispatches
from tests.support.modules import Compiled
from tests.support.raw_kernels import EMULATED_TARGETS


class Model:
    """Queries, keys and values arrive as [batch, position, head, channel]."""

    def __init__(self, batch=2, queries=37, keys=21, heads=3, depth=20, *, key_heads=None, value_depth=None):
        self.b, self.feeds, self.rng = ModelBuilder(), [], np.random.default_rng([batch, queries, keys, depth])
        self.q = self.input(batch, queries, heads, depth)
        self.k = self.input(batch, keys, key_heads or heads, depth)
        self.v = self.input(batch, keys, key_heads or heads, value_depth or depth)

    def input(self, *shape, dtype="float32"):
        values = self.rng.normal(size=shape)
        self.feeds.append(values > -0.5 if dtype == "bool" else values.astype(dtype))
        return self.b.input(shape, dtype)

    def op(self, name, *operands, **options):
        def tensor(operand):
            if isinstance(operand, float | tuple):
                return self.b.constant(np.array(operand, "float32" if isinstance(operand, float) else "int32"))
            return operand

        return self.b.op(name, list(map(tensor, operands)), self.b.tensor((), "float32"), **options)

    def heads_first(self, x):
        return self.op("TRANSPOSE", x, (0, 2, 1, 3))

    def scores(self):
        return self.op("BATCH_MATMUL", self.heads_first(self.q), self.op("TRANSPOSE", self.k, (0, 2, 3, 1)))

    def finish(self, scores, beta=1.0):
        weights = self.op("SOFTMAX", scores, beta=beta)
        return self.build(self.heads_first(self.op("BATCH_MATMUL", weights, self.heads_first(self.v))))

    def build(self, result):
        self.b.output(result)
        return self.b.build(), self.feeds


def check_fused(data, *rounds, **options):
    compiled = check(data, *rounds, reference_oracle=None, atol=2e-5, **options)
    assert [op for op in compiled.ops if op != "Reshape"] == ["Attention"]
    with compiled.device.profile() as profile:
        compiled.run(rounds[0])
    assert all("SOFTMAX" in command.label and "BATCH_MATMUL" in command.label for command in profile.commands)
    assert profile.commands


def keras(**sizes):
    m = Model(**sizes)
    return m.finish(m.op("MUL", m.scores(), 0.25))


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"queries": 64, "keys": 64, "depth": 64, "batch": 1},
        {"queries": 12, "keys": 1, "depth": 3, "value_depth": 35},
        {"queries": 1, "keys": 45, "depth": 150},
        {"queries": 2, "keys": 3, "depth": 1, "value_depth": 5},
        {"key_heads": 1},
    ],
    ids=str,
)
def test_sizes(sizes):
    check_fused(*keras(**sizes))


@pytest.mark.parametrize("queries", [1, 19])
@pytest.mark.parametrize("target", runnable_targets()[1:3], ids=lambda target: target.name)
def test_lower_targets(target, queries):
    m = Model(queries=queries, depth=10)
    check_fused(*m.finish(m.op("ADD", m.scores(), m.input(queries, 21))), target=target)


@pytest.mark.parametrize("queries, depth", [(1, 10), (19, 10), (19, 11), (19, 16)])
@pytest.mark.parametrize("target", EMULATED_TARGETS[:1], ids=lambda target: target.name)
def test_emulated_target(target, queries, depth):
    data, feeds = keras(queries=queries, depth=depth)
    assert_outputs(run_dispatches(data, feeds, target), LiteRT(data).run(feeds))


@pytest.mark.parametrize("queries", [2, 19])
@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize("mode", ["add", "keep", "replace"])
def test_masks_between_scales(mode, per_query, queries):
    m = Model(queries=queries)
    mask = m.input(2, 1, queries if per_query else 1, 21, dtype="float32" if mode == "add" else "bool")
    m.feeds[-1][1] = mode == "replace"  # Nothing is kept in this batch.
    scores = m.op("DIV", m.scores(), 3.0)
    operands = {"add": (mask, scores), "keep": (mask, scores, -1e9), "replace": (mask, -2.0, scores)}[mode]
    masked = m.op("ADD" if mode == "add" else "SELECT_V2", *operands)
    check_fused(*m.finish(m.op("MUL", 0.5, masked), beta=1.5))


def test_a_causal_mask_of_infinities():
    m = Model(queries=21)
    mask = m.b.constant(np.triu(np.full((21, 21), -np.inf, "float32"), 1))
    check_fused(*m.finish(m.op("ADD", m.scores(), mask)))


@pytest.mark.parametrize("queries", [1, 18])
def test_grouped_heads_merged_with_the_batch_as_pytorch_does(queries):
    m = Model(queries=queries, heads=6, key_heads=2, depth=8)

    def repeated(x):
        groups = m.op("RESHAPE", m.heads_first(x), (2, 2, 1, 21, 8))
        return m.op("RESHAPE", m.op("BROADCAST_TO", groups, (2, 2, 3, 21, 8)), (2, 6, 21, 8))

    q = m.op("RESHAPE", m.heads_first(m.op("MUL", m.q, 0.6)), (12, queries, 8))
    k = m.op("RESHAPE", m.op("TRANSPOSE", m.op("MUL", repeated(m.k), 0.6), (0, 1, 3, 2)), (12, 8, 21))
    scores = m.op("RESHAPE", m.op("BATCH_MATMUL", q, k), (2, 6, queries, 21))
    weights = m.op("RESHAPE", m.op("SOFTMAX", m.op("ADD", scores, m.input(2, 1, 1, 21)), beta=1.0), (12, queries, 21))
    result = m.op("BATCH_MATMUL", weights, m.op("RESHAPE", m.op("MUL", repeated(m.v), 2.0), (12, 21, 8)))
    check_fused(*m.build(m.op("TRANSPOSE", m.op("RESHAPE", result, (2, 6, queries, 8)), (2, 0, 1, 3))))


def test_scores_that_an_einsum_computes_by_key():
    m = Model()
    by_key = m.op("BATCH_MATMUL", m.heads_first(m.k), m.heads_first(m.q), adj_y=True)
    check_fused(*m.finish(m.op("TRANSPOSE", by_key, (0, 1, 3, 2))))


def test_one_module_serves_all_lengths():
    def masked(batch, queries, keys):
        m = Model(batch, queries, keys)
        return m.finish(m.op("ADD", m.scores(), m.input(batch, 1, queries, keys)))

    data, feeds = masked(2, 17, 9)
    check_fused(data, feeds, *(masked(*sizes)[1] for sizes in [(1, 1, 1), (3, 70, 130), (1, 2, 33)]))


def test_weights_that_are_also_an_output_stay_apart():
    m = Model()
    weights = m.op("SOFTMAX", m.scores(), beta=1.0)
    m.b.output(weights)
    compiled = check(*m.build(m.op("BATCH_MATMUL", weights, m.heads_first(m.v))), reference_oracle=None, atol=2e-5)
    assert "Attention" not in compiled.ops


def test_a_mask_that_adds_an_axis():
    m = Model(batch=1)
    scores = m.op("ADD", m.scores(), m.input(1, 1, 1, 1, 21))
    weights = m.op("RESHAPE", m.op("SOFTMAX", scores, beta=1.0), (1, 3, 37, 21))
    check_fused(*m.build(m.op("BATCH_MATMUL", weights, m.heads_first(m.v))))


def test_a_mask_that_is_the_same_for_all_keys_serves_all_lengths():
    def masked(keys):
        m = Model(keys=keys)
        return m.finish(m.op("ADD", m.scores(), m.input(37, 1)))

    check(*masked(1), masked(20)[1], reference_oracle=None, atol=2e-5)


def cached(queries, keys, *, group=3, depth=24, transposed=True, cap=None, mode="add", pattern="causal", low=-3e38):
    """A language model's attention: the queries of a group of heads are rows of one product with their cache."""
    m = Model(1, queries, keys, heads=2 * group, depth=depth, key_heads=2)
    m.k, m.v = (m.input(1, 2, keys, depth), m.input(1, 2, depth, keys)) if transposed else (m.k, m.v)
    k, v = (m.k, m.v) if transposed else (m.heads_first(m.k), m.heads_first(m.v))
    mask = m.input(1, 1, queries, keys, dtype="float32" if mode == "add" else "bool")
    visible = visible_keys(pattern, queries, keys)
    m.feeds[-1][0, 0] = np.where(visible, 0, low) if mode == "add" else visible

    q = m.op("RESHAPE", m.heads_first(m.op("MUL", m.q, 0.2)), (1, 2, group * queries, depth))
    scores = m.op("BATCH_MATMUL", q, k, adj_y=True)
    if cap:
        scores = m.op("MUL", m.op("TANH", m.op("DIV", scores, cap)), cap)
    scores = m.op("RESHAPE", scores, (2, group, queries, keys))
    scores = m.op("ADD", scores, mask) if mode == "add" else m.op("SELECT_V2", mask, scores, low)
    weights = m.op("SOFTMAX", m.op("RESHAPE", scores, (1, 2, group * queries, keys)), beta=1.0)
    result = m.op("BATCH_MATMUL", weights, v, adj_y=transposed)
    return m.build(m.heads_first(m.op("RESHAPE", result, (1, 2 * group, queries, depth))))


def check_cached(data, feeds, **options):
    ops = check(data, feeds, reference_oracle=None, atol=2e-5, **options).ops
    assert "Attention" in ops
    assert not {"Softmax", "BatchMatMul"} & set(ops)


def visible_keys(pattern, queries, keys):
    position, key = keys // 2 + np.arange(queries)[:, None], np.arange(keys)
    if pattern == "holes":
        return np.random.default_rng(keys).random((queries, keys)) < np.where(key // 20 % 2, 0, 0.1) + (key == 3)
    if pattern == "nothing_for_the_first":
        return (key <= position) & (position > keys // 2)
    return (key <= position) & (key > position - (21 if pattern == "window" else keys))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("queries", "group"), [(1, 1), (1, 3), (1, 7), (3, 2), (35, 3)])
@pytest.mark.parametrize("target", runnable_targets()[:3], ids=lambda target: target.name)
def test_a_cache_that_groups_of_heads_share(target, queries, group, transposed):
    check_cached(*cached(queries, 101, group=group, transposed=transposed), target=target)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("mode", ["add", "keep"])
@pytest.mark.parametrize("pattern", ["window", "holes", "nothing_for_the_first"])
def test_masks_that_hide_whole_blocks(pattern, mode, queries):
    check_cached(*cached(queries, 150, mode=mode, pattern=pattern))


@pytest.mark.parametrize(("mode", "low"), [("add", -1e4), ("add", -1e9), ("keep", -1e4)])
@pytest.mark.parametrize("pattern", ["window", "holes", "nothing_for_the_first"])
@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
def test_masks_that_make_whole_blocks_faint(target, pattern, mode, low):
    data, feeds = cached(22, 150, mode=mode, pattern=pattern, low=low)
    # Beside such a mask, the scores of a query that sees nothing lose their last bits.
    check(data, feeds, reference_oracle=None, atol=1e-3, target=target)


def compiled_with(monkeypatch, module, name, value, data):
    """Equal kernels share their code, so none that is changed in this way may meet another test."""
    kernel_compiler._object_file.cache_clear()
    monkeypatch.setattr(module, name, value)
    try:
        return Compiled(data)
    finally:
        kernel_compiler._object_file.cache_clear()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("mode", "cap"), [("add", None), ("add", 2.0), ("keep", None)])
@pytest.mark.parametrize(("queries", "group"), [(32, 1), (1, 3)])
def test_skipping_faint_keys_changes_no_bit(queries, group, mode, cap, transposed, monkeypatch):
    data, feeds = cached(queries, 165, group=group, mode=mode, cap=cap, transposed=transposed, low=-1e4)
    skipping, whole = Compiled(data), compiled_with(monkeypatch, visibility, "FAINT", visibility.HIDDEN, data)
    (plain,), changed = whole.run(feeds), 0
    for cache, special in itertools.product((-3, -2), (0, 1e6, np.inf, np.nan)):
        altered = [feed.copy() for feed in feeds]
        np.moveaxis(altered[cache], altered[cache].shape.index(165), 0)[-1].flat[0] = special
        (expected,) = whole.run(altered)
        np.testing.assert_array_equal(skipping.run(altered)[0], expected)
        changed += not np.array_equal(expected, plain)
    assert changed == (2 if mode == "keep" else 3 if cap else 5)


@pytest.mark.parametrize("queries", [1, 32])
def test_faint_keys_are_skipped(queries, monkeypatch):
    """If their values went unchecked, a NaN among them would have no effect."""
    data, feeds = cached(queries, 163, group=1, low=-1e4)
    expected = LiteRT(data).run(feeds)
    feeds[-2][..., -1] = np.nan
    unchecked = compiled_with(monkeypatch, faint, "_largest_element", lambda k, *_: k.value(5.0), data)
    assert_outputs(unchecked.run(feeds), expected, atol=2e-5)


@pytest.mark.parametrize("queries", [1, 20])
def test_capped_scores(queries):
    check_cached(*cached(queries, 70, cap=0.5))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("queries", [1, 20])
def test_hidden_blocks_are_not_read(queries, transposed):
    data, feeds = cached(queries, 160, transposed=transposed)
    expected = LiteRT(data).run(feeds)
    for cache in feeds[1:-1]:
        np.moveaxis(cache, cache.shape.index(160), 0)[112:] = np.nan
    assert_outputs(Compiled(data).run(feeds), expected, atol=2e-5)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("target", EMULATED_TARGETS[:1], ids=lambda target: target.name)
def test_a_cache_on_an_emulated_target(target, queries):
    data, feeds = cached(queries, 70, pattern="window")
    assert_outputs(run_dispatches(data, feeds, target), LiteRT(data).run(feeds), atol=2e-5)
