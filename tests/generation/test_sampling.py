import numpy as np
import pytest

from tflite_shim.generation.sampling import Sampler, Sampling

DRAWS = 3000


def by_sorting(logits, settings):
    order = np.argsort(-logits, kind="stable")[: settings.top_k or None]
    weights = np.exp((logits[order].astype(np.float64) - logits.max()) / settings.temperature)
    weights[np.cumsum(weights) - weights >= settings.top_p * weights.sum()] = 0
    chances = np.zeros(len(logits))
    chances[order] = weights / weights.sum()
    return chances


@pytest.mark.parametrize("vocabulary", [7, 1024, 5003])
@pytest.mark.parametrize(
    "settings",
    [(1.0, 0, 1.0), (0.5, 5, 1.0), (2.0, 0, 0.3), (1.0, 40, 0.8), (0.7, 2000, 0.95), (1e-30, 0, 1.0)],
    ids=str,
)
def test_draws_follow_the_distribution_that_sorting_gives(vocabulary, settings):
    logits = np.random.default_rng(vocabulary).normal(0, 3, vocabulary).astype(np.float32)
    logits[::5] = -np.inf
    sampler, chances = Sampler(Sampling(*settings, seed=0)), by_sorting(logits, Sampling(*settings))
    counts = np.bincount([sampler.choose(logits) for _ in range(DRAWS)], minlength=vocabulary)
    assert not counts[chances == 0].any() and counts[chances > 10 / DRAWS].all()
    order = np.argsort(-chances)
    assert np.abs(np.cumsum(counts[order] / DRAWS - chances[order])).max() < 2 / np.sqrt(DRAWS)


def test_of_equal_logits_top_k_keeps_the_first():
    sampler = Sampler(Sampling(1.0, 3, seed=0))
    assert {sampler.choose(np.zeros(4000, np.float16)) for _ in range(50)} == {0, 1, 2}


def test_logits_that_are_no_numbers_are_an_error():
    with pytest.raises(RuntimeError, match="nan"):
        Sampler(Sampling()).choose(np.float32([1, np.nan]))
