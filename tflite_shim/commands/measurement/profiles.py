"""Time by dispatch, as a table and as a trace."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from iree_core.hal.profiling import CommandTiming
from tflite_shim.commands.measurement.driver import Driver, Invocation

_USUAL_RUNS = 5
_NODE_NUMBER = re.compile(r" \d+$")


@dataclass(frozen=True)
class DispatchTime:
    """Averages for one invoke. `operators` names the file's operators, with their node numbers, that it runs."""

    operators: str
    calls: float
    microseconds: float
    share: float
    gmacs: float  # Billions of multiply-adds a second.
    on_numpy: bool


def profile(driver: Driver, invocation: Invocation, runs: int) -> list[CommandTiming]:
    invocation = invocation._replace(afresh=False)
    driver.run(invocation)
    with driver.interpreter._interpreter.profiling() as collected:
        for _ in range(runs):
            driver.run(invocation)
    timings: list[CommandTiming] = collected.commands
    return timings


def usual_dispatch_times(driver: Driver, invocation: Invocation) -> list[DispatchTime]:
    """The best of a few runs for each, which other work on the machine has seldom interrupted."""
    runs = [profile(driver, invocation, 1) for _ in range(_USUAL_RUNS)]
    alike = [run for run in runs if len(run) == len(runs[0])]
    return dispatch_times([min(each, key=lambda timing: timing.nanoseconds) for each in zip(*alike, strict=True)], 1)


def dispatch_times(timings: Sequence[CommandTiming], runs: int) -> list[DispatchTime]:
    total = sum(timing.nanoseconds for timing in timings) or 1
    return [
        DispatchTime(
            operators=timing.label,
            calls=timing.calls / runs,
            microseconds=timing.nanoseconds / runs / 1e3,
            share=timing.nanoseconds / total,
            gmacs=timing.work / (timing.nanoseconds or 1),
            on_numpy=timing.on_host,
        )
        for timing in timings
    ]


def by_kind(dispatches: Sequence[DispatchTime]) -> list[DispatchTime]:
    """The sums of dispatches that run the same kinds of operators, slowest first."""
    groups: defaultdict[tuple[str, bool], list[DispatchTime]] = defaultdict(list)
    for dispatch in dispatches:
        kinds = dict.fromkeys(_NODE_NUMBER.sub("", operator) for operator in dispatch.operators.split(", "))
        groups[" + ".join(kinds), dispatch.on_numpy].append(dispatch)
    sums = []
    for (kind, on_numpy), members in groups.items():
        microseconds = sum(each.microseconds for each in members)
        gmacs = sum(each.gmacs * each.microseconds for each in members) / (microseconds or 1)
        calls, share = sum(each.calls for each in members), sum(each.share for each in members)
        sums.append(DispatchTime(kind, calls, microseconds, share, gmacs, on_numpy))
    return sorted(sums, key=lambda each: -each.microseconds)


def chrome_trace(timings: Sequence[CommandTiming]) -> dict[str, object]:
    """The Trace Event format, which Perfetto opens."""
    spans = sorted((start, duration, timing.label) for timing in timings for start, duration in timing.spans)
    events = [
        {"name": label, "cat": "dispatch", "ph": "X", "ts": (start - spans[0][0]) / 1e3, "dur": duration / 1e3}
        for start, duration, label in spans
    ]
    return {"traceEvents": [{**event, "pid": 1, "tid": 1} for event in events], "displayTimeUnit": "ns"}
