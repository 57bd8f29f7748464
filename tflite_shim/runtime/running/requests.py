"""Notices when threads that share an interpreter would get each other's answers.

A request is setting inputs, invoking and reading outputs, and any thread may do any part of it. It is lost when another
thread overwrites one of its inputs before its outputs have been read. Its thread is told so at its next step.
"""

from __future__ import annotations

from collections.abc import Iterable

from tflite_shim.runtime._fast_path import FastSlot, thread_id

_MOST_THREADS = 1024  # Those that have ended never come back for their news.

_ADVICE = (
    "Another thread has set this interpreter's input since this thread did, so the answer would be that thread's. "
    "Give each thread its own interpreter, call a signature runner, or hold a lock from set_tensor to get_tensor."
)


class Requests:
    """The fast path stamps slots with threads and run numbers, and leaves any thread in `lost` to these methods."""

    def __init__(self, results: Iterable[FastSlot]) -> None:
        self._results = list(results)
        self.lost: dict[int, dict[FastSlot, frozenset[FastSlot]]] = {}
        """By thread and overwritten input: the results that had been read in time."""

    def before_write(self, slot: FastSlot) -> None:
        thread = thread_id()
        if slot.thread not in (0, thread):
            read = frozenset(result for result in self._results if result.thread and result.stamp > slot.stamp)
            # A thread that left the reading to others has no more to do with that request.
            if len(read) < len(self._results) and (not read or any(result.thread == slot.thread for result in read)):
                self.lost.setdefault(slot.thread, {})[slot] = read
                if len(self.lost) > _MOST_THREADS:
                    del self.lost[next(iter(self.lost))]
        slot.thread = 0
        if unanswered := {
            other: read for other, read in self.lost.pop(thread, {}).items() if other is not slot and not read
        }:
            self.lost[thread] = unanswered

    def before_invoke(self) -> None:
        if self.lost and not all(self.lost.pop(thread_id(), {}).values()):
            raise RuntimeError(_ADVICE)

    def before_read(self, result: FastSlot) -> None:
        if self.lost and any(result not in read for read in self.lost.pop(thread_id(), {}).values()):
            raise RuntimeError(_ADVICE)
