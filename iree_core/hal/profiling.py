"""Per-command timing. Commands run one at a time while it is on, so independent dispatches do not overlap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from iree_core.hal._native import ffi, lib

MAX_SPANS = 100_000
"""A profile keeps this many single calls for a trace. The totals count every call."""

_allocate_uncleared = ffi.new_allocator(should_clear_after_alloc=False)


class _Device(Protocol):
    active_profile: Profile | None


class _Commands(Protocol):
    handle: Any

    def finish(self, status: int) -> int: ...
    def reset_instrument(self) -> None: ...


@dataclass
class CommandTiming:
    """One dispatch, copy or fill. `work` (multiply-adds) and `nanoseconds` are sums over all its calls."""

    label: str
    calls: int = 0
    work: int = 0
    nanoseconds: int = 0
    spans: list[tuple[int, int]] = field(default_factory=list)
    """The start, on the clock of `Profile.now_ns`, and the duration of each call."""
    on_host: bool = False
    """It is no command, but a call of Python code."""


class Profile:
    """Collects timings from all the command buffers of a device: `with device.profile() as profile: ...`."""

    def __init__(self, device: _Device) -> None:
        self._device = device
        self._timings: dict[object, CommandTiming] = {}
        self._running: set[_Commands] = set()
        self._spans_left = MAX_SPANS

    def __enter__(self) -> Profile:
        self._outer = self._device.active_profile
        self._device.active_profile = self
        return self

    def __exit__(self, *exception: object) -> None:
        self._device.active_profile = self._outer

    @property
    def commands(self) -> list[CommandTiming]:
        """Every command that ran: command buffers in the order of their first runs, commands as recorded."""
        return list(self._timings.values())

    @staticmethod
    def now_ns() -> int:
        """The executor's clock. None of Python's is the same on every system."""
        return int(lib.hal_now_ns())

    def run(self, commands: _Commands, start: Callable[..., int], *arguments: object) -> int:
        """Time the run that the executor's function `start` begins, and return its status."""
        if commands in self._running:
            return int(lib.HAL_BUSY)
        totals = ffi.new("hal_total[]", lib.hal_commands_count(commands.handle))
        spans = _allocate_uncleared("hal_span[]", max(self._spans_left, 0))
        measured = ffi.new("hal_timings*", [totals, spans, len(spans), 0])
        try:
            self._running.add(commands)
            lib.hal_commands_use_timer(commands.handle, measured)
            status = commands.finish(start(*arguments))
        finally:
            commands.reset_instrument()
            self._running.discard(commands)
        self._collect(commands, totals, spans[0 : measured.span_count])
        return status

    def add_host_call(self, key: object, label: str, start: int, nanoseconds: int) -> None:
        """Count work that was done between command buffers. Calls with one `key` add up."""
        timing = self._timings.setdefault(key, CommandTiming(label, on_host=True))
        timing.calls += 1
        timing.nanoseconds += nanoseconds
        if self._spans_left > 0:
            timing.spans.append((start, nanoseconds))
            self._spans_left -= 1

    def _collect(self, commands: _Commands, totals: Any, spans: Any) -> None:
        for index, total in enumerate(totals):
            if total.calls:
                timing = self._timing_of(commands, index)
                timing.calls += total.calls
                timing.nanoseconds += total.nanoseconds
                timing.work += total.calls * lib.hal_commands_work(commands.handle, index)
        for span in spans:
            self._timing_of(commands, span.command).spans.append((span.start, span.nanoseconds))
        self._spans_left -= len(spans)

    def _timing_of(self, commands: _Commands, index: int) -> CommandTiming:
        if (commands, index) not in self._timings:
            label = str(ffi.string(lib.hal_commands_label(commands.handle, index)), "utf-8", "replace")
            self._timings[commands, index] = CommandTiming(label)
        return self._timings[commands, index]
