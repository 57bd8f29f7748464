"""Finds the outputs that a caller may keep in the memory of an input."""

from __future__ import annotations

from iree_core.compiler.schedule.commands import Copy, Jump
from iree_core.compiler.schedule.steps import Block, Segment, accesses
from iree_core.compiler.schedule.storage import Kind, Storage


def outputs_in_place(root: Block) -> list[tuple[int, int]]:
    """Pairs of an output's and an input's position. The output starts as a copy of the input, its last use.

    In one buffer that copy does nothing, so an update of a large tensor costs only its own size.
    """
    seen: set[Storage] = set()
    copies: dict[Storage, Storage] = {}  # From an input, to the output that may take its place.
    for step in root:
        if not isinstance(step, Segment):
            return []
        for command in step.commands:
            if isinstance(command, Jump):  # What has been passed may be skipped, or may run again.
                return []
            views = [view for view, _ in accesses(command)]
            for view in views:
                copies.pop(view.storage, None)
            if isinstance(command, Copy) and all(view == view.storage.whole() for view in views):
                source, target = (view.storage for view in views)
                if (source.kind, target.kind) == (Kind.INPUT, Kind.OUTPUT) and target not in seen:
                    copies[source] = target
            seen.update(view.storage for view in views)
    return [(target.position, source.position) for source, target in copies.items()]
