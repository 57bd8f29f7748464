"""Moves the storages that live within one segment into arenas."""

from __future__ import annotations

from collections import defaultdict

from iree_core.compiler.ir import dims
from iree_core.compiler.schedule.arena import Request, plan_arena
from iree_core.compiler.schedule.commands import Jump, Label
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
            offsets, size = plan_arena([Request(storage.size, *life) for storage, life in lives.items()])
            arena = Storage(size) if dims.hint(size) is None else shared
            arena.size = dims.maximum(arena.size, size)
            for storage, offset in zip(lives, offsets, strict=True):
                storage.home = View(arena, offset, storage.size)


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
            lives.update(
                {storage: (first, position) for storage, (first, last) in lives.items() if first < start < last}
            )
    return lives
