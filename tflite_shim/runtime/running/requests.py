"""Notices when threads that share an interpreter would get each other's answers.

A request is setting inputs, invoking and reading outputs, and any thread may do any part of it. It is lost when another
thread overwrites one of its inputs. No order of calls proves a fault, since a sequential program may pass any sequence
from thread to thread. The proof is that one of those two threads has had to wait for a run of the other. From then
on, a thread that goes on with a lost request is refused.
"""

# Annotations are not postponed here: NamedTuple would compile each one on import.
from typing import NamedTuple

from tflite_shim.runtime._fast_path import FastSession, FastSlot, Lock, thread_id

_MOST_THREADS = 1024  # Those that have ended never come back for their news.

_ADVICE = (
    "Another thread has set this interpreter's input since this thread did, so the answer would be that thread's. "
    "Give each thread its own interpreter, call a signature runner, or hold a lock from set_tensor to get_tensor."
)


class _Loss(NamedTuple):
    to_thread: int
    newest_run: int
    was_invoked: bool


class Requests:
    """The fast path stamps inputs with threads and run numbers, and leaves any thread in `lost` to these methods."""

    def __init__(self, lock: Lock) -> None:
        self._lock, self._threads_race = lock, False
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
        slot.thread = 0
        if pending := {
            other: loss for other, loss in self._news(session).items() if other is not slot and not loss.was_invoked
        }:
            self.lost[thread] = pending

    def before_invoke(self, session: FastSession) -> None:
        self._refuse_if(not all(loss.was_invoked for loss in self._news(session).values()))

    def before_read(self, session: FastSession) -> None:
        losses = self._news(session)
        if any(loss.newest_run != session.newest_run for loss in losses.values()):
            self._refuse_if(True)
        elif losses:  # The outputs are still its own, for now.
            self.lost[thread_id()] = losses

    def _news(self, session: FastSession) -> dict[FastSlot, _Loss]:
        losses = self.lost.pop(thread_id(), {})
        self._threads_race |= any(self._waited_for_a_run(session, loss.to_thread) for loss in losses.values())
        return losses

    def _waited_for_a_run(self, session: FastSession, thread: int) -> bool:
        return self._lock.waited_for == thread and session.newest_run > self._lock.runs_before_wait

    def _refuse_if(self, is_lost: bool) -> None:
        if is_lost and self._threads_race:
            raise RuntimeError(_ADVICE)
