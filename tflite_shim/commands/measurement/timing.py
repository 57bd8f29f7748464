"""Latency, measured on both sides in turns so that a drifting machine cancels out."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass

import numpy as np

from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.oracle import Oracle

_ROUNDS = 7
_SETTLE_SECONDS = 0.03  # Lets the other side's spinning threads go to sleep.


@dataclass(frozen=True)
class Latency:
    """Milliseconds for one round of set_tensor, invoke and get_tensor."""

    calls: int
    min_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float

    @staticmethod
    def of(blocks: list[list[float]]) -> Latency:
        seconds = np.concatenate(blocks)
        return Latency(len(seconds), *(np.percentile(seconds, [0, 50, 90, 99]) * 1e3).tolist())


@dataclass(frozen=True)
class Race:
    """`speedup` is TFLite's time over ours: the median over the rounds."""

    ours: Latency
    tflite: Latency | None
    speedup: float | None


def race(ours: Driver, oracle: Oracle | None, invocation: Invocation, seconds: float) -> Race:
    """Both sides must have their model loaded. Each runs for about `seconds`."""
    mine, theirs = [], []
    for _ in range(_ROUNDS):
        mine.append(ours.time(invocation, seconds / _ROUNDS))
        if oracle is not None:
            time.sleep(_SETTLE_SECONDS)
            theirs.append(oracle.call(Driver.time, invocation, seconds / _ROUNDS))
            time.sleep(_SETTLE_SECONDS)
    if not theirs:
        return Race(Latency.of(mine), None, None)
    ratios = (statistics.median(b) / statistics.median(a) for a, b in zip(mine, theirs, strict=True))
    return Race(Latency.of(mine), Latency.of(theirs), statistics.median(ratios))
