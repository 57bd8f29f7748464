"""The logits after any history of prompts equal those computed from the whole text."""

import random

import numpy as np
import pytest

from tests.support import language_models as m
from tests.support.language_models import CAPACITY, Design, llm_metadata
from tflite_shim.compiled_model import CompiledModel

RING, RECURRENT = ("ring", "cache", "cache"), ("recurrent", "cache", "recurrent")
DESIGNS = {
    "plain": Design(),
    "boolean mask": Design(mask="bool"),
    "float16 mask": Design(mask="float16"),
    "no mask, no description": Design(mask=None, is_described=False),
    "no prefill": Design(lengths=()),
    "embedder": Design(embedders=(1, 4, 16)),
    "embedders of one token": Design(embedders=(1,), has_extras=True),
    "split cache": Design(embedders=(1, 4), is_split=True),
    "split cache, no description": Design(embedders=(1,), is_split=True, is_described=False),
    "dynamic": Design(lengths=(2,), is_dynamic=True),
    "ring": Design(RING),
    "ring, boolean masks": Design(RING, (8,), "bool"),
    "recurrent": Design(RECURRENT),
    "recurrent, no description": Design(RECURRENT, is_described=False),
    "recurrent, guarded": Design(RECURRENT, guards_state=True),
    "recurrent, embedder": Design(RECURRENT, embedders=(1,)),
    "recurrent alone": Design(("recurrent",)),
}


def assert_follows(context, design, tokens):
    context.hold(tokens[:-1])
    np.testing.assert_allclose(context.follow(tokens[-1]), design.logits(tokens), atol=1e-4)


def histories(rng, count):
    """Each continues the one before, or parts from it. Padding tokens are among them."""
    tokens = []
    for _ in range(count):
        kept = rng.choice([len(tokens), len(tokens), max(0, len(tokens) - 2), rng.randint(0, len(tokens))])
        tokens = [*tokens[:kept], *rng.choices(range(len(m.PIECES)), k=rng.choice([1, 1, 2, 5, 13, 40]))][:CAPACITY]
        yield tokens


@pytest.mark.parametrize("name", DESIGNS)
def test_any_history(load, name):
    model = load(DESIGNS[name])
    assert model.capacity == CAPACITY
    for tokens in histories(random.Random(name), 60):
        assert_follows(model._context, DESIGNS[name], tokens)


def test_a_ring_is_not_padded_with_an_unknown_token(load, steps):
    assert_follows(load(Design(RING), metadata=llm_metadata(padding=None))._context, Design(RING), [5] * 12)
    assert steps == [(4, 4)] * 2 + [(1, 1)] * 4


@pytest.mark.parametrize("name", ["plain", "split cache", "ring", "recurrent", "recurrent, guarded"])
def test_an_interruption_at_any_call_leaves_the_context_usable(load, monkeypatch, name):
    context, rng, run = load(DESIGNS[name])._context, random.Random(name), CompiledModel.run_by_name

    def interrupted(*arguments):
        run(*arguments)
        if rng.random() < 0.3:
            raise KeyboardInterrupt

    interruptions = 0
    for tokens in histories(rng, 40):
        with monkeypatch.context() as patch:
            patch.setattr(CompiledModel, "run_by_name", interrupted)
            try:
                assert_follows(context, DESIGNS[name], tokens)
            except KeyboardInterrupt:
                interruptions += 1
        assert_follows(context, DESIGNS[name], tokens)
    assert interruptions > 10


@pytest.mark.parametrize(
    "count, lengths",
    [
        (1, [1]),
        (3, [4]),
        (7, [16]),
        (17, [16, 1]),
        (35, [16, 16, 4]),
        (95, [16] * 6),
    ],
)
def test_prompts_take_the_cheapest_steps(load, steps, count, lengths):
    load()._context.hold([5] * count)
    assert [length for length, _ in steps] == lengths


@pytest.mark.parametrize(
    "is_guarded, wanted", [(False, [(16, 16), (4, 4), *[(1, 1)] * 3]), (True, [(16, 16), (16, 7)])]
)
def test_recurrent_state_is_padded_only_if_its_graph_ignores_padding(load, steps, is_guarded, wanted):
    context = load(Design(RECURRENT, guards_state=is_guarded))._context
    context.hold([5] * 23)
    steps.clear()
    context.hold([6] * 23)
    assert steps == wanted


def test_padding_stays_inside_the_cache(load, steps):
    context = load()._context
    context.hold([5] * 85)
    steps.clear()
    assert_follows(context, Design(), [5] * CAPACITY)
    assert steps == [(4, 4), (4, 4), (1, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize("layers", [RING, RECURRENT])
def test_state_that_cannot_be_rewound_goes_back_to_the_prompt(load, layers):
    context, prompt = load(Design(layers))._context, [5] * 39
    context.hold(prompt)
    for token in range(3, 20):
        context.follow(token)
    assert context.hold([*prompt, 3, 4, 30, 31]) == 4
