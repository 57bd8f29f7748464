"""Remembers how a small stateless model was bound for each recent set of shapes.

For such a model, working out shapes and binding buffers costs more than running. Callers tend to return to the same few
shapes, and then neither is needed.
"""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.hal.commands import CommandBuffer
from tflite_shim.runtime.slots import SMALL_BYTES, Slot

MAX_BINDINGS = 32


class Binding:
    """A private copy of a bound command buffer, and the arrays over the memory that it reads and writes."""

    def __init__(self, commands: CommandBuffer, slots: Sequence[Slot]) -> None:
        self.commands = commands.copy()
        self._arrays = [(slot, slot.shape, slot.view()) for slot in slots]

    @staticmethod
    def suits(commands: CommandBuffer, slots: Sequence[Slot]) -> bool:
        plain = not any(slot.is_large or slot.info.type == "STRING" for slot in slots)
        return plain and commands.writable_bytes < SMALL_BYTES

    def restore(self) -> None:
        for slot, shape, array in self._arrays:
            slot.shape, slot.array = shape, array
