"""Lets the body of a loop update or lengthen a carried tensor where it lies, so that a round costs what it writes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.indexing import DynamicUpdateSlice
from iree_core.compiler.ops.movement import Pad
from iree_core.compiler.schedule.commands import Copy, Fill
from iree_core.compiler.schedule.steps import Block, Resize
from iree_core.compiler.schedule.storage import Storage, View


class CarriedUpdates:
    """Follows, node by node, until when the contents of each carried storage are needed."""

    def __init__(self, body: Graph, views: dict[Value, View], steps: Block) -> None:
        """It adds to the scheduler's `views`, and to the `steps` of the body."""
        self._views, self._steps = views, steps
        self._last_uses: dict[Value, float] = {
            value: position for position, node in enumerate(body.nodes) for value in node.uses()
        }
        self._last_uses.update(dict.fromkeys(body.outputs, math.inf))
        carried = (views[value].storage for value in body.inputs)
        self._needed_until: dict[Storage, float] = {storage: 0 for storage in carried if not storage.on_host}
        self.whole = {storage: storage.whole() for storage in self._needed_until}
        """The present range of each, which may have been lengthened."""
        self.note(body.inputs)

    def note(self, values: Iterable[Value]) -> None:
        """Any value may turn out to be a view of a carried storage."""
        for value in values:
            storage = self._views[value].storage
            if storage in self._needed_until:
                self._needed_until[storage] = max(self._needed_until[storage], self._last_uses.get(value, 0))

    def place(self, node: Node, position: int) -> bool:
        """Gives the node's result the bytes of its operand, if it can have them. True if that was all to do."""
        if not isinstance(node.op, DynamicUpdateSlice | Pad) or node.output.type.on_host:
            return False
        views = self._views
        old, *others = (views.get(value) for value in node.operands)
        if old is None or old != self.whole.get(old.storage) or self._needed_until[old.storage] > position:
            return False
        if any(view is not None and view.storage is old.storage for view in others):
            return False
        if isinstance(node.op, DynamicUpdateSlice):
            views[node.output] = old
        elif old.storage.sized_by_steps and _appends_zeros(node, node.op):
            self._lengthen(old, node.output)
            return True
        return False

    def _lengthen(self, old: View, result: Value) -> None:
        """A buffer that is resized may lose its contents. In most rounds it is not, and then nothing is copied."""
        new = View(old.storage, 0, result.type.nbytes)
        saved = Storage((1 - dims.equal(old.length, new.length)) * old.length).whole()
        kept = new.slice(0, saved.length)
        added = new.slice(old.length, new.length - old.length)
        resize = Resize(old.storage, new.length)
        self._steps += [Copy((kept,), (saved,)), resize, Copy((saved,), (kept,)), Fill((), (added,), byte=0)]
        self._views[result], self.whole[old.storage] = new, new


def _appends_zeros(node: Node, op: Pad) -> bool:
    fill = node.operands[1].constant
    is_at_end = bool(op.paddings) and op.paddings[0][0] == 0 and all(pair == (0, 0) for pair in op.paddings[1:])
    return is_at_end and fill is not None and not any(fill.tobytes())
