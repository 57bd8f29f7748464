"""Moves the storages that live within one segment into arenas."""

from __future__ import annotations

from collections import defaultdict

from iree_core.compiler.ir import dims
from iree_core.compiler.schedule.arena import Lease, plan_arena
from iree_core.compiler.schedule.commands import Dispatch, Jump, Label
from iree_core.compiler.schedule.steps import Block, Segment, Step, accesses, walk_steps
from iree_core.compiler.schedule.storage import Kind, Storage, View


def plan_memory(root: Block) -> None:
    """Segments share one arena, except those whose sizes depend on data. Other storages stay buffers of their own."""
    users: defaultdict[Storage, set[Step]] = defaultdict(set)
    for step in walk_steps(root):
        for view, _ in accesses(step):
            users[view.storage].add(step)
    local = {storage for storage, steps in users.items() if storage.kind is Kind.TRANSIENT and len(steps) == 1}
    shared = Storage(0)
    for segment in walk_steps(root):
        if isinstance(segment, Segment):
            lives = {storage: life for storage, life in _lifetimes(segment).items() if storage in local}
            _reuse_in_place(segment, lives)
            offsets, size = plan_arena([Lease(storage.size, *life) for storage, life in lives.items()])
            arena = Storage(size) if dims.hint(size) is None else shared
            arena.size = dims.maximum(arena.size, size)
            for storage, offset in zip(lives, offsets, strict=True):
                storage.home = View(arena, offset, storage.size)


def _reuse_in_place(segment: Segment, lives: dict[Storage, tuple[int, int]]) -> None:
    """Houses a result in an operand that dies as the result is made, which is then still in the cache."""
    for position, command in enumerate(segment.commands):
        if not isinstance(command, Dispatch) or not command.overwritable:
            continue
        (result,) = (view.resolved() for view in command.writes)
        if result.storage not in lives or lives[result.storage][0] != position or result != result.storage.whole():
            continue
        reads = [view.resolved() for view in command.reads]
        for operand in (view.resolved() for view in command.overwritable):
            dies = operand.storage in lives and lives[operand.storage][1] == position
            whole = all(view == view.storage.whole() for view in reads if view.storage is operand.storage)
            if dies and whole and operand.length == result.length:
                lives[operand.storage] = (lives[operand.storage][0], lives.pop(result.storage)[1])
                result.storage.home = operand
                break


def _lifetimes(segment: Segment) -> dict[Storage, tuple[int, int]]:
    lives: dict[Storage, tuple[int, int]] = {}
    labels: dict[Label, int] = {}
    for position, command in enumerate(segment.commands):
        for view, _ in accesses(command):
            lives[view.storage] = (lives.get(view.storage, (position,))[0], position)
        if isinstance(command, Label):
            labels[command] = position
        elif isinstance(command, Jump) and command.target in labels:
            # What comes into a loop is needed again in its next round.
            start = labels[command.target]
            used = {view.storage for inner in segment.commands[start:position] for view, _ in accesses(inner)}
            lives.update({storage: (lives[storage][0], position) for storage in used if lives[storage][0] < start})
    return lives
