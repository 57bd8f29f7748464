"""Latency, measured on both sides in turns so that a drifting machine cancels out."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.measurement.driver import Driver, Invocation, Stint
from tflite_shim.commands.measurement.oracle import Oracle

_ROUNDS = 7
_SETTLE_SECONDS = 0.03  # Lets the other side's spinning threads go to sleep.
_UNDISTURBED_SHARE = 0.85
_SHORTEST_JUDGED_SECONDS = 0.1  # Windows counts a thread's time in ticks of 16 ms.


@dataclass(frozen=True)
class Latency:
    """Milliseconds for one round of set_tensor, invoke and get_tensor."""

    calls: int
    min_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float

    @staticmethod
    def of(blocks: Sequence[Array]) -> Latency:
        seconds = np.concatenate(blocks)
        return Latency(len(seconds), *(np.percentile(seconds, [0, 50, 90, 99]) * 1e3).tolist())


@dataclass(frozen=True)
class Race:
    """`speedup` is the rival's time over ours: the median over the rounds. The rival is `tflite`, or a `twin`.

    `busy` says that other work took turns on the cores. On one thread that time is left out. On several it cannot be
    told from their waits for each other, so the figures are not `reliable`.
    """

    ours: Latency
    tflite: Latency | None
    speedup: float | None
    twin: Latency | None = None
    busy: bool = False
    reliable: bool = True


def race(ours: Driver, oracle: Oracle | None, invocation: Invocation, seconds: float) -> Race:
    """Both sides must have their model loaded. Each runs for about `seconds`."""
    rival = (lambda length: oracle.call(Driver.time, invocation, length)) if oracle else None
    return _race(ours, invocation, rival, seconds)


def race_twins(ours: Driver, invocation: Invocation, twin: Driver, its_invocation: Invocation, seconds: float) -> Race:
    found = _race(ours, invocation, lambda length: twin.time(its_invocation, length), seconds)
    return dataclasses.replace(found, tflite=None, twin=found.tflite)


def _race(ours: Driver, invocation: Invocation, rival: Callable[[float], Stint] | None, seconds: float) -> Race:
    mine, theirs = [], []
    for _ in range(_ROUNDS):
        mine.append(ours.time(invocation, seconds / _ROUNDS))
        if rival is not None:
            time.sleep(_SETTLE_SECONDS)
            theirs.append(rival(seconds / _ROUNDS))
            time.sleep(_SETTLE_SECONDS)
    return judge_stints(mine, theirs, ours.interpreter._interpreter.settings.threads)


def judge_stints(mine: Sequence[Stint], theirs: Sequence[Stint], threads: int) -> Race:
    busy = any(_was_disturbed(stints, threads) for stints in (mine, theirs) if stints)
    own, other = (_call_times(stints, is_alone=threads == 1) for stints in (mine, theirs))
    reliable = threads == 1 or not busy
    if not other:
        return Race(Latency.of(own), None, None, busy=busy, reliable=reliable)
    ratios = (float(np.median(b) / np.median(a)) for a, b in zip(own, other, strict=True))
    return Race(Latency.of(own), Latency.of(other), statistics.median(ratios), busy=busy, reliable=reliable)


def _was_disturbed(stints: Sequence[Stint], threads: int) -> bool:
    """The calling thread lost its core; or, as it spins while a helper has lost one, calls took far too long."""
    calls = np.concatenate([stint.calls for stint in stints])
    if calls.sum() < _SHORTEST_JUDGED_SECONDS:
        return False
    has_slow_calls = threads > 1 and np.quantile(calls, 0.1) < _UNDISTURBED_SHARE**2 * calls.mean()
    return bool(has_slow_calls or sum(stint.running for stint in stints) < _UNDISTURBED_SHARE * calls.sum())


def _call_times(stints: Sequence[Stint], *, is_alone: bool) -> list[Array]:
    """A thread that works alone but lost its core: no call counts for more than it ran in the average one."""
    times = [np.array(stint.calls) for stint in stints]
    if not (stints and is_alone and _was_disturbed(stints, 1)):
        return times
    running = sum(stint.running for stint in stints) / sum(map(len, times))
    return [np.minimum(each, running or np.inf) for each in times]
