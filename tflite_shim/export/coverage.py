"""Chooses the variants of an entry point that together serve all values of its dynamic axes.

The compiler decides some things, such as which side of a broadcast is 1, by the shapes that it is given, and guards
them. An interpreter compiles again when a guard breaks. A stored module cannot, so the likely breaks are tried here.
"""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.scheduler import KernelListener, Schedule
from tflite_shim.file.records import Model
from tflite_shim.runtime.loading.compilation import import_variant
from tflite_shim.runtime.loading.interface import Entry, Shapes

Place = tuple[int, int]
"""The position of an input or a variable, and one of its axes."""

# Stand-ins for a stored 1, which says nothing of real sizes. The first are unlikely to equal a channel count by chance.
_TYPICAL_EXTENTS = (60, 224, 256, 64, 8)
_SEVERAL = 3
_MOST_MIXED_AXES = 6
# Each variant may pack the weights anew, so large models get few.
_FEWEST_VARIANTS, _MOST_VARIANTS = 3, 12
_SPARE_BYTES = 32 << 20


def plan_variants(model: Model, entry: Entry, target: Target, on_kernel: KernelListener) -> list[Schedule]:
    """Warns if it finds valid shapes that none of them serves."""
    return _Planner(model, entry, target, on_kernel).plan()


def _decides(schedule: Schedule, shapes: Shapes) -> bool:
    """Whether the variant either runs these shapes or knows that the model cannot."""
    values = {
        dim: extent
        for symbolic, shape in zip(schedule.entry.resizable_shapes, shapes, strict=True)
        for dim, extent in zip(symbolic, shape, strict=True)
        if isinstance(dim, dims.Expr)
    }
    checks = schedule.entry.assumptions.checks.values()
    broken = next((check for check in checks if not dims.evaluate(check.condition, values)), None)
    return broken is None or not broken.is_guard


def _constants(conditions: Iterable[dims.Expr]) -> set[int]:
    """Every integer that appears in them."""
    pending: list[object] = list(conditions)
    seen = set()
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            pending += item.args if isinstance(item, dims.Expr) else item if isinstance(item, tuple) else ()
    return {item for item in seen if isinstance(item, int)}


def _changed(shapes: Shapes, places: Collection[Place], change: Callable[[int], int]) -> Shapes:
    return tuple(
        tuple(change(extent) if (position, axis) in places else extent for axis, extent in enumerate(shape))
        for position, shape in enumerate(shapes)
    )


def _set_to(shapes: Shapes, places: Collection[Place], extent: int) -> Shapes:
    return _changed(shapes, places, lambda _: extent)


def _without_ones(shapes: Shapes, places: Collection[Place], stand_in: int) -> Shapes:
    return _changed(shapes, places, lambda extent: extent if extent > 1 else stand_in)


class _Planner:
    def __init__(self, model: Model, entry: Entry, target: Target, on_kernel: KernelListener) -> None:
        self._model, self._entry, self._target, self._on_kernel = model, entry, target, on_kernel
        resizable = entry.resizable
        self._stored = tuple(info.shape for info in resizable)
        self._axes = tuple(tuple(sorted(info.dynamic_axes & {*range(len(info.shape))})) for info in resizable)
        self._places = [(position, axis) for position, axes in enumerate(self._axes) for axis in axes]
        weights = sum(len(tensor.data or b"") for subgraph in model.subgraphs for tensor in subgraph.tensors)
        self._limit = min(max(_SPARE_BYTES // (weights + 1), _FEWEST_VARIANTS), _MOST_VARIANTS)

    def plan(self) -> list[Schedule]:
        typical, first = self._first_variant()
        general = _without_ones(typical, self._places, _SEVERAL)
        probes = list(dict.fromkeys([typical, general, self._stored, *self._variations(general, first)]))

        def decided_by(schedule: Schedule) -> set[Shapes]:
            return {shapes for shapes in probes if _decides(schedule, shapes)}

        variants, unserved = [(first, decided_by(first))], []
        for shapes in probes:
            if any(shapes in decided for _, decided in variants):
                continue
            with contextlib.suppress(CompileError):  # The model itself does not allow these shapes.
                schedule = self._schedule(shapes)
                covered = decided_by(schedule)
                needed = [(other, decided) for other, decided in variants if not decided <= covered]
                if len(needed) >= self._limit:
                    unserved.append(shapes)
                    break
                variants = [*needed, (schedule, covered)]
        schedules = [schedule for schedule, _ in variants]
        self._warn_of_gaps(schedules, [*unserved, _changed(general, self._places, lambda extent: extent * _SEVERAL)])
        return schedules

    def _schedule(self, shapes: Shapes) -> Schedule:
        return plan(import_variant(self._model, self._entry, shapes, self._axes), self._target, self._on_kernel)

    def _first_variant(self) -> tuple[Shapes, Schedule]:
        """Kernels are tuned for these shapes, so a batch of 1 stays if it can."""
        inner = [(position, axis) for position, axis in self._places if axis or len(self._stored[position]) == 1]
        guesses = [
            *(_without_ones(self._stored, inner, extent) for extent in _TYPICAL_EXTENTS),
            self._stored,
            *(_without_ones(self._stored, self._places, extent) for extent in _TYPICAL_EXTENTS),
        ]
        for shapes in dict.fromkeys(guesses):
            with contextlib.suppress(CompileError):
                return shapes, self._schedule(shapes)
        return self._stored, self._schedule(self._stored)  # Raises the error for the shapes that the user knows.

    def _variations(self, general: Shapes, first: Schedule) -> Iterator[Shapes]:
        """Doubles groups of axes, sets them to 1, and sets them to the extents that guards compare with."""
        groups = self._groups()
        guards = [check.condition for check in first.entry.assumptions.checks.values() if check.is_guard]
        yield from (_changed(general, group, lambda extent: 2 * extent) for group in groups)
        for extent in sorted({1, *map(abs, _constants(guards))} - {0}):
            yield from (_set_to(general, group, extent) for group in groups)

    def _groups(self) -> list[Collection[Place]]:
        """All dynamic axes, those of one number, those of one tensor, each alone and, if they are few, any mix."""
        places = self._places
        sizes = range(1, len(places) if len(places) <= _MOST_MIXED_AXES else 2)
        return [
            places,
            *([place for place in places if place[1] == axis] for _, axis in places),
            *([place for place in places if place[0] == position] for position, _ in places),
            *(group for size in sizes for group in itertools.combinations(places, size)),
        ]

    def _warn_of_gaps(self, schedules: list[Schedule], suspects: list[Shapes]) -> None:
        for shapes in suspects:
            if not any(_decides(schedule, shapes) for schedule in schedules):
                shown = [list(shape) for shape in shapes]
                problem = f"The compiled module serves only some values of its dynamic axes: not, for example, {shown}."
                warnings.warn(problem, stacklevel=1)
                return
