"""What an executor makes of shapes and buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tflite_shim.runtime._fast_path import FastPlan
from tflite_shim.runtime.loading.interface import Shapes
from tflite_shim.runtime.running.variant import OutputShapes, Variant

Refs = list[Any]
"""For each input and then each output: a buffer for numbers, or a host value for strings. It is never changed."""


class Plan(FastPlan):
    """An entry point with its shapes and buffers fixed.

    It runs through its variant's `_tflite_main`, or replays the `commands` that such a run has bound.
    """

    __slots__ = ("held_bytes", "is_reused", "output_shapes", "refs", "shapes", "variant")

    def __init__(self, variant: Variant, shapes: Shapes, refs: Refs, output_shapes: OutputShapes) -> None:
        self.variant, self.shapes, self.refs = variant, shapes, refs
        self.output_shapes = output_shapes
        self.held_bytes = 0  # The memory that it may be the last to keep alive.
        self.is_reused = False

    def run_in_parts(self, run: Callable[[Plan], None]) -> bool:
        """Whether it is made of other plans, and has had them run."""
        return False

    def shapes_after_run(self) -> Shapes:
        """The outputs' shapes, straight after this plan has run."""
        shapes: list[Any] = self.output_shapes.copy()
        for position in self.variant.data_dependent:
            shapes[position] = self.variant.output_shape(position)
        return tuple(shapes)
