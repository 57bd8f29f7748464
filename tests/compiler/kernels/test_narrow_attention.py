"""Attention with 16-bit operands."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.lowering import attention
from tests.compiler.passes.test_attention import Model, keras
from tests.support.half import NATIVE, narrows, relative_error, run_exactly, run_half
from tests.support.modules import Compiled
from tflite_shim.importer.entry import Request

ERROR = 1.5e-3
TARGETS = [target for target in NATIVE if target.is_x86]
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


@pytest.fixture
def forced(monkeypatch):
    """Narrows however little that gains."""
    monkeypatch.setattr(attention, "_gains_by_narrowing", lambda *arguments: 1)


@each_target
@pytest.mark.parametrize(
    "sizes",
    [
        {"queries": 64, "keys": 200, "depth": 64, "batch": 1},
        {"queries": 45, "keys": 21, "depth": 33, "value_depth": 35},
        {"queries": 12, "keys": 1, "depth": 3, "value_depth": 50},
        {"queries": 32, "keys": 67, "depth": 48, "value_depth": 1, "key_heads": 1},
    ],
    ids=str,
)
def test_sizes(forced, target, sizes):
    data, feeds = keras(**sizes)
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@each_target
def test_keys_and_values_that_lie_by_columns(forced, target):
    m = Model(depth=31)
    keys, values = m.input(2, 3, 31, 53), m.input(2, 3, 40, 53)
    weights = m.op("SOFTMAX", m.op("BATCH_MATMUL", m.heads_first(m.q), keys), beta=0.2)
    data, feeds = m.build(m.op("BATCH_MATMUL", weights, values, adj_y=True))
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@each_target
@pytest.mark.parametrize("magnitude", [1e-25, 1, 1e30])
def test_no_sum_wraps_where_all_keys_and_values_are_alike(forced, target, magnitude):
    data, (queries, keys, values) = keras(queries=32, keys=300, depth=32, batch=1, heads=2)
    queries[:], keys[:], values[:] = 1 / magnitude, -magnitude, 0
    values[:, :, 0, 5], values[:, :, 1] = magnitude, -magnitude
    found = run_half(data, [queries, keys, values], target)
    np.testing.assert_allclose(found, np.broadcast_to(values[:, :1], found.shape), rtol=ERROR)


@each_target
def test_hidden_keys_have_no_say(forced, target):
    m = Model(batch=1, queries=64, keys=160, depth=32)
    data, feeds = m.finish(m.op("ADD", m.scores(), m.input(64, 160)), beta=0.2)
    is_hidden = (np.arange(160) > 2 * np.arange(64)[:, None]) | (np.arange(160) // 20 == 2)
    feeds[3] = np.where(is_hidden, -np.inf, 0).astype(np.float32)
    expected = run_half(data, feeds, target)
    assert relative_error(expected, run_exactly(data, feeds)) < ERROR
    for each in feeds[1:3]:
        each[:, is_hidden.all(axis=0)] *= 1e9
    assert_array_equal(run_half(data, feeds, target), expected)


@each_target
@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_stays_in_its_head(forced, target, operand, value):
    data, feeds = keras(queries=32, depth=32)
    clean = run_half(data, feeds, target)
    feeds[operand][1, 7, 2, 9] = value
    found, is_reached = run_half(data, feeds, target), np.zeros(clean.shape, bool)
    is_reached[1, 7 if operand == 0 else slice(None), 2] = True
    assert np.isnan(found[is_reached]).all()
    assert_array_equal(found[~is_reached], clean[~is_reached])


@each_target
@pytest.mark.parametrize("queries, gains", [(200, True), (20, False)])
def test_any_variant_on_any_threads_gives_the_same_bits(target, queries, gains):
    data, feeds = keras(queries=queries, keys=150, depth=64)
    assert narrows(data, target) == gains
    first = tuple(feed[:1, :20].shape for feed in feeds)
    model = Compiled(data, Request(shapes=first, dynamic=((0, 1),) * 3), target=target, threads=3)
    assert_array_equal(model.run([feed[1:] for feed in feeds])[0], run_half(data, feeds, target)[1:])
