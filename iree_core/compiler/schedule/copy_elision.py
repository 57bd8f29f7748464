"""Removes a copy by letting its source and its target share their bytes.

Both rules look at one run: consecutive commands with no jump, label or VM step among them.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator

from iree_core.compiler.schedule.commands import Command, Copy, Dispatch, Jump, Label
from iree_core.compiler.schedule.steps import Block, Step, accesses, walk_blocks
from iree_core.compiler.schedule.storage import Kind, Storage, View
from iree_core.tuples import NamedTuple

_MOST_TOUCHES = 512  # A rule that would have to look at more gives up, which keeps compile time linear.


class _Access(NamedTuple):
    position: int
    writes: bool


def elide_copies(root: Block) -> None:
    timeline = _Timeline(root)
    for rule in (_read_in_place, _compute_in_place):
        for position in timeline.copies():
            timeline.try_rule(rule, position)
    for block in walk_blocks(root):
        block[:] = [step for step in block if not _is_idle_copy(step)]


class _Timeline:
    """All steps, numbered so that each run is a range, and when each storage is touched."""

    def __init__(self, root: Block) -> None:
        self.steps: list[Step] = []
        self._runs: list[int] = []
        self.touches: defaultdict[Storage, list[_Access]] = defaultdict(list)
        run = 0
        for block in walk_blocks(root):
            run += 1
            for step in block:
                divides = not isinstance(step, Command) or isinstance(step, Jump | Label)
                for view, writes in accesses(step):
                    self.touches[view.storage].append(_Access(len(self.steps), writes))
                self.steps.append(step)
                self._runs.append(run + divides)
                run += 2 * divides

    def copies(self) -> Iterator[int]:
        return (position for position, step in enumerate(self.steps) if isinstance(step, Copy))

    def same_run(self, a: int, b: int) -> bool:
        return self._runs[a] == self._runs[b]

    def between(self, storage: Storage, first: int, last: int) -> list[_Access]:
        return self.touches[storage][self._span(storage, first, last)]

    def try_rule(self, rule: Callable[[_Timeline, int, View, View], tuple[View, View] | None], position: int) -> None:
        (source, _), (target, _) = accesses(self.steps[position])
        found = rule(self, position, source, target) if source.storage is not target.storage else None
        if found is not None:
            guest, home = found
            guest.storage.home = home
            touches = self.touches[home.storage]
            del touches[self._span(home.storage, position, position)]
            for touch in self.touches.pop(guest.storage):
                if touch.position != position:
                    bisect.insort(touches, touch)

    def _span(self, storage: Storage, first: int, last: int) -> slice:
        touches = self.touches[storage]
        return slice(bisect.bisect_left(touches, (first,)), bisect.bisect_left(touches, (last + 1,)))


def _is_movable(view: View, touches: list[_Access]) -> bool:
    storage = view.storage
    is_whole_transient = storage.kind is Kind.TRANSIENT and not storage.mutable and view == storage.whole()
    return is_whole_transient and len(touches) <= _MOST_TOUCHES


def _read_in_place(timeline: _Timeline, position: int, source: View, target: View) -> tuple[View, View] | None:
    """A copy that is never changed can be its source, while that does not change either."""
    touches = timeline.touches[target.storage]
    if not _is_movable(target, touches) or any(touch.writes and touch.position != position for touch in touches):
        return None
    if not all(timeline.same_run(position, touch.position) for touch in touches):
        return None
    overwritten = any(touch.writes for touch in timeline.between(source.storage, position, touches[-1].position))
    return None if overwritten else (target, source)


def _compute_in_place(timeline: _Timeline, position: int, source: View, target: View) -> tuple[View, View] | None:
    """A value can be computed where it is to be copied, if nothing needs the old contents or changes the new."""
    touches = timeline.touches[source.storage]
    if not _is_movable(source, touches) or not touches or target.storage.sized_by_steps:
        return None
    if not all(timeline.same_run(position, t.position) and t.position < position for t in touches if t.writes):
        return None
    first, last = touches[0].position, touches[-1].position
    local = timeline.same_run(position, first) and timeline.same_run(position, last)
    if target.storage.mutable:
        updates = _can_update_in_place(timeline.steps[first], source, target)
        if not local or timeline.between(target.storage, first + updates, position - 1):
            return None
    rivals = timeline.between(target.storage, first, last) if local else timeline.touches[target.storage]
    if len(rivals) > _MOST_TOUCHES:
        return None
    steps = {touch.position for touch in rivals if touch.writes and touch.position != position}
    written = (view for step in steps for view, writes in accesses(timeline.steps[step]) if writes)
    return None if any(view.may_overlap(target) for view in written) else (source, target)


def _can_update_in_place(step: Step, new: View, old: View) -> bool:
    """A copy then becomes idle, and some kernels read each element before they write it."""
    if not isinstance(step, Dispatch):
        return isinstance(step, Copy) and accesses(step) == [(old, False), (new, True)]
    reads = [view for view in step.reads if view.resolved().storage is old.storage]
    is_only_write = [view.resolved() for view in step.writes] == [new]
    return is_only_write and all(view.resolved() == old and view in step.overwritable for view in reads)


def _is_idle_copy(step: Step) -> bool:
    if not isinstance(step, Copy):
        return False
    (source, _), (target, _) = accesses(step)
    return source == target or source.length == 0
