"""The compiler's work grows in step with the model. Calls are counted, since time is no fact."""

import cProfile

import numpy as np
import pytest

from iree_core.compiler.passes import rewrite
from tests.support.builder import ModelBuilder
from tests.support.differential import check
from tests.support.modules import plan_for

UNITS = 4


def unrolled_rnn(steps, used_steps, ending):
    b, rng = ModelBuilder(), np.random.default_rng(0)
    inner, outer = (b.constant(rng.normal(0, 0.3, (UNITS, UNITS)).astype(np.float32)) for _ in range(2))
    samples = b.op("UNPACK", [b.input((steps, 1, UNITS))], [b.tensor() for _ in range(steps)], num=steps, axis=0)
    states = [b.input((1, UNITS))]
    for sample in samples[:used_steps]:
        terms = [b.op("FULLY_CONNECTED", [*pair, None], b.tensor()) for pair in ((sample, outer), (states[-1], inner))]
        states.append(b.op("TANH", [b.op("ADD", terms, b.tensor())], b.tensor()))
    b.output(*ending(b, states))
    return b.build()


def packed(b, states):
    return [b.op("PACK", states, b.tensor(), values_count=len(states), axis=0)]


def appended(b, states):
    joined = states[0]
    for state in states[1:]:
        joined = b.op("CONCATENATION", [joined, state], b.tensor(), axis=1)
    return [joined]


def separate(b, states):
    return states[1:]


def calls_to_plan(data):
    with cProfile.Profile() as profile:
        plan_for("x86-64-v3", data)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("ending, unused", [(packed, 0), (packed, 1), (appended, 0), (separate, 0)])
def test_an_unrolled_rnn_takes_linear_work(ending, unused, monkeypatch):
    rng = np.random.default_rng(1)
    feeds = [rng.normal(size=shape).astype(np.float32) for shape in [(9, 1, UNITS), (1, UNITS)]]
    check(unrolled_rnn(9, 9 - unused, ending), feeds)
    monkeypatch.setattr(rewrite, "verifies_graphs", False)
    calls_to_plan(unrolled_rnn(9, 9 - unused, ending))  # Imports, and fills caches.
    short, long = (calls_to_plan(unrolled_rnn(steps, steps - unused, ending)) for steps in (100, 400))
    assert long < 4.2 * short
