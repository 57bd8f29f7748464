"""LiteRT lacks `gated_delta_update`, which litert-lm registers itself."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import check
from tests.support.modules import Compiled


def sample(batch=1, key_heads=2, heads=2, tokens=3, depth=4, width=5):
    rng = np.random.default_rng([tokens, depth, width])
    queries, keys = rng.normal(size=(2, batch, key_heads, tokens, depth)) / np.sqrt(depth)
    rates, gates = rng.random((2, batch, heads, tokens))
    values, state = (rng.normal(size=(batch, heads, rows, width)) for rows in (tokens, depth))
    return [each.astype(np.float32) for each in (queries, keys, values, rates, -gates, state)]


def update(feeds, **options):
    results = [Out("float32", None, feeds[position].shape) for position in (2, 5)]
    return single_op("gated_delta_update", feeds, results, **options)[0]


def by_matrices(queries, keys, values, rates, gates, state):
    """As Yang, Kautz and Hatamizadeh define it: S = exp(g) (I - b k k') S + b k v'."""
    result, state = np.zeros(values.shape), state.astype(np.float64)
    for item, head, token in np.ndindex(rates.shape):
        query, key = (each[item, head * keys.shape[1] // values.shape[1], token] for each in (queries, keys))
        at = item, head, token
        forgetting = np.exp(gates[at]) * (np.eye(len(key)) - rates[at] * np.outer(key, key))
        state[item, head] = forgetting @ state[item, head] + rates[at] * np.outer(key, values[at])
        result[at] = query @ state[item, head]
    return result, state


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("heads, depth, width", [(2, 1, 1), (4, 16, 16), (6, 7, 83), (2, 32, 128)])
def test_any_number_of_tokens_and_of_columns(target, heads, depth, width):
    rounds = [sample(batch, 2, heads, tokens, depth, width) for batch, tokens in ((1, 1), (2, 9))]
    ours = check(update(rounds[0], mode=0), *rounds, reference_oracle=None, oracle="vmla", target=target)
    for feeds in rounds:
        for actual, expected in zip(ours.run(feeds), by_matrices(*feeds), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-5)


def test_no_tokens_leave_the_state():
    feeds = sample(tokens=0)
    np.testing.assert_array_equal(Compiled(update(feeds)).run(feeds)[1], feeds[5])


@pytest.mark.parametrize(
    "feeds, message",
    [
        (sample(heads=3), "2 key heads do not divide 3 heads"),
        ([*sample()[:5], sample(depth=3)[5]], "does not fit the values"),
        ([sample(tokens=2)[0], *sample()[1:]], "differ in shape"),
        ([*sample()[:5], sample()[5].astype(np.float16)], "float16"),
    ],
)
def test_malformed_operators_are_refused(feeds, message):
    with pytest.raises(CompileError, match=message):
        Compiled(update(feeds))
