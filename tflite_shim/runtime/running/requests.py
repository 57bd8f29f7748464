"""Notices when threads that share an interpreter would get each other's answers.

A request is setting inputs, invoking and reading outputs, and any thread may do any part of it. It is lost when another
thread overwrites one of its inputs. No order of calls proves a fault, since a sequential program may pass any sequence
from thread to thread. The proof is that one of those two threads has had to wait for a run of the other. From then
on, a thread that goes on with a lost request is refused.

A thread that has merely lost the GIL in the middle of its request might not come back in time to show that. So the one
that overwrites an unanswered request holds the lock for a moment longer, the first few times.
"""

from __future__ import annotations

import time

from tflite_shim.runtime._fast_path import FastSession, FastSlot, Lock, thread_id

_MOST_THREADS = 1024  # Those that have ended never come back for their news.
_PAUSE_SECONDS, _MOST_PAUSES = 0.005, 16

_ADVICE = (
    "Another thread has set this interpreter's input since this thread did, so the answer would be that thread's. "
    "Give each thread its own interpreter, call a signature runner, or hold a lock from set_tensor to get_tensor."
)


class _Loss:
    def __init__(self, to_thread: int, newest_run: int, was_invoked: bool) -> None:
        self.to_thread, self.newest_run, self.was_invoked = to_thread, newest_run, was_invoked


class Requests:
    """The fast path stamps inputs with threads and run numbers, and leaves any thread in `lost` to these methods."""

    def __init__(self, lock: Lock) -> None:
        self._lock, self._threads_race, self._pauses = lock, False, 0
        self.lost: dict[int, dict[FastSlot, _Loss]] = {}
        """By thread and overwritten input."""

    def before_write(self, session: FastSession, slot: FastSlot) -> None:
        thread, loser = thread_id(), slot.thread
        if loser not in (0, thread):
            self._threads_race |= self._waited_for_a_run(session, loser)
            was_invoked = session.last_thread == loser and session.newest_run > slot.stamp
            self.lost.setdefault(loser, {})[slot] = _Loss(thread, session.newest_run, was_invoked)
            if len(self.lost) > _MOST_THREADS:
                del self.lost[next(iter(self.lost))]
            if not self._threads_race and session.read_run <= slot.stamp and self._pauses < _MOST_PAUSES:
                self._pauses += 1
                time.sleep(_PAUSE_SECONDS)
        slot.thread = 0
        if thread in self.lost:
            losses = self._news(session).items()
            if pending := {other: loss for other, loss in losses if other is not slot and not loss.was_invoked}:
                self.lost[thread] = pending

    def before_invoke(self, session: FastSession) -> None:
        unused = {slot: loss for slot, loss in self._news(session).items() if not loss.was_invoked}
        self._threads_race |= self._lock.waited_for in _writers(unused)
        self._refuse_if(bool(unused))

    def before_read(self, session: FastSession) -> None:
        session.read_run = session.newest_run
        if not self.lost:
            return
        losses = self._news(session)
        if any(loss.newest_run != session.newest_run for loss in losses.values()):
            self._refuse_if(True)
        elif losses:  # The outputs are still its own, for now.
            self.lost[thread_id()] = losses

    def before_whole_request(self) -> None:
        """One that is made in a single call cannot be lost, and ends this thread's earlier ones."""
        self.lost.pop(thread_id(), None)

    def _news(self, session: FastSession) -> dict[FastSlot, _Loss]:
        losses = self.lost.pop(thread_id(), {})
        self._threads_race |= any(self._waited_for_a_run(session, thread) for thread in _writers(losses))
        return losses

    def _waited_for_a_run(self, session: FastSession, thread: int) -> bool:
        return self._lock.waited_for == thread and session.newest_run > self._lock.runs_before_wait

    def _refuse_if(self, is_lost: bool) -> None:
        if is_lost and self._threads_race:
            raise RuntimeError(_ADVICE)


def _writers(losses: dict[FastSlot, _Loss]) -> set[int]:
    """The first and the last thread to have overwritten each input."""
    return {thread for slot, loss in losses.items() for thread in (loss.to_thread, slot.thread) if thread}
