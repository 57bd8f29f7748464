"""Chooses the next token. Nothing here sorts the vocabulary, which would take as long as a step of a small model."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass

import numpy as np

from iree_core.dtypes import Array

_GROUPS = 1024
_LOWEST_EXPONENT = -80.0  # Lower ones would give subnormal weights, which are slow.
_LOWEST_TEMPERATURE, _HIGHEST_TEMPERATURE = 1e-20, 1e20  # Nothing changes beyond them, but float32 overflows.


@dataclass(frozen=True)
class Sampling:
    """The temperature applies first, then `top_k` (0 for all tokens), and then `top_p` among those."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 or more, not {self.temperature}")
        if operator.index(self.top_k) < 0:
            raise ValueError(f"top_k must be 0 or more, not {self.top_k}")
        if not 0 <= self.top_p <= 1:
            raise ValueError(f"top_p must be from 0 to 1, not {self.top_p}")
        if self.seed is not None and operator.index(self.seed) < 0:
            raise ValueError(f"seed must be 0 or more, not {self.seed}")

    def overridden(
        self, temperature: float | None, top_k: int | None, top_p: float | None, seed: int | None
    ) -> Sampling:
        """Whoever gives `top_k` or `top_p` wants to sample, even where the default is greedy."""
        if temperature is None:
            temperature = self.temperature or float(top_k is not None or top_p is not None)
        return Sampling(
            temperature,
            self.top_k if top_k is None else top_k,
            self.top_p if top_p is None else top_p,
            self.seed if seed is None else seed,
        )


class Sampler:
    def __init__(self, settings: Sampling) -> None:
        self._settings = settings
        is_greedy = settings.temperature == 0 or settings.top_k == 1 or settings.top_p == 0
        self._random = None if is_greedy else np.random.default_rng(settings.seed)

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise RuntimeError(f"The model's logits hold {logits[best]}, so it cannot choose a token.")
        if self._random is None:
            return best
        top_k, highest = self._settings.top_k, float(logits[best])
        if not 0 < top_k < len(logits):
            return _draw_likely(self._weights(logits, highest), self._settings.top_p, self._random)
        tokens = _likeliest(logits, top_k)
        return int(tokens[_draw_likely(self._weights(logits[tokens], highest), self._settings.top_p, self._random)])

    def _weights(self, logits: Array, highest: float) -> Array:
        temperature = min(max(float(self._settings.temperature), _LOWEST_TEMPERATURE), _HIGHEST_TEMPERATURE)
        weights: Array = np.subtract(logits, highest, dtype=np.float32)
        np.maximum(weights, _LOWEST_EXPONENT * temperature, out=weights)
        weights *= 1 / temperature
        np.exp(weights, out=weights)
        return weights


def _likeliest(logits: Array, count: int) -> Array:
    """The tokens with the `count` highest logits. Of equal ones, the first count."""
    groups = max(_GROUPS, 4 * count)
    # At least `count` logits reach the `count`-th highest of the groups' maxima, and few others do.
    whole = len(logits) - len(logits) % groups
    maxima = logits[:whole].reshape(-1, groups).max(axis=0) if whole else logits
    tokens = np.flatnonzero(logits >= np.partition(maxima, -count)[-count])
    return tokens[np.argsort(-logits[tokens], kind="stable")[:count]]


def _draw_likely(weights: Array, top_p: float, random: np.random.Generator) -> int:
    """A token counts if those that are likelier have less than `top_p` of the weight.

    One that is drawn and fails that test rules out all that are no likelier, so a few draws suffice.
    """
    index = _draw(weights, random)
    if top_p == 1:
        return index
    allowed = top_p * float(weights.sum())
    while True:
        weights = weights * (weights > weights[index])
        if float(weights.sum()) < allowed:
            return index
        index = _draw(weights, random)


def _draw(weights: Array, random: np.random.Generator) -> int:
    """First a run of tokens, and then one of those, since a running sum of all is slow."""
    start = 0
    if len(weights) > _GROUPS:
        start = _GROUPS * _draw(np.add.reduceat(weights, np.arange(0, len(weights), _GROUPS)), random)
    sums = weights[start : start + _GROUPS].cumsum(dtype=np.float64)
    return start + int(sums.searchsorted(sums[-1] * (1 - random.random())))
