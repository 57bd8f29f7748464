"""The choice among the modules of one entry point, and of what to compile when none serves."""

from __future__ import annotations

import contextlib
import functools

from iree_core.errors import NeedsStaticShapes, ShapeError
from tflite_shim.runtime.loading.arithmetic import HALF
from tflite_shim.runtime.loading.interface import Axes, Entry, Shape, Shapes, TensorInfo
from tflite_shim.runtime.loading.program import Code
from tflite_shim.runtime.running.variant import OutputShapes, Variant
from tflite_shim.runtime.running.workspace import Workspace

MAX_VARIANTS = 256

Selection = tuple[Variant, OutputShapes]


class UnservedShapes(RuntimeError):
    """A module file has no code for them, whether or not the model would take them."""


def blames_sizes(error: RuntimeError) -> bool:
    """Whether other extents along the open axes might not meet this error."""
    return not error.holds_for_any_size if isinstance(error, ShapeError) else isinstance(error, UnservedShapes)


class Variants:
    """Each is symbolic in the -1 axes and in all that have changed. The first is static, unless a length is open.

    Which sizes are static can change what fuses, and at half precision that would show in the results. So there each
    set of shapes has *its own* symbolic axes, and no variant with others serves it.
    """

    def __init__(self, workspace: Workspace, entry: Entry) -> None:
        self._workspace, self.program, self._entry = workspace, workspace.program, entry
        self._ignores_history = self.program.can_compile and self.program.precision == HALF
        self._first: tuple[Shapes, Variant] | None = None
        self._others: list[Variant] = []  # The most recently used first.
        self._seen: dict[tuple[int, int], tuple[Shape, set[int]]] = {}  # By position and rank: shape, changed axes.

    def select(self, shapes: Shapes) -> Selection:
        """Finds or compiles a variant that has taken `shapes`."""
        first, others = self._first, self._others
        if first is not None and first[0] == shapes and (taken := first[1].take(shapes)) is not None:
            return first[1], taken
        own = self._own_axes(shapes) if self._ignores_history else None
        for variant in others:
            if variant.own_axes == own and (taken := variant.take(shapes)) is not None:
                # A module file's variants have their own order.
                if variant is not others[0] and self.program.can_compile:
                    self._others = [variant, *[other for other in others if other is not variant]]
                return variant, taken
        tried = {variant.code.key for variant in others if variant.own_axes == own}
        found = self._find_stored(shapes, own, tried)
        if found is None and not self.program.can_compile:
            raise _cannot_serve(shapes, self._others[-1].refusal)
        if found is None:
            with self.program.compiling():
                found = self._find_stored(shapes, own, tried) or self._compile(shapes, own)
        for position, (shape, axes) in enumerate(zip(shapes, self._dynamic_axes(shapes), strict=True)):
            self._seen[position, len(shape)] = shape, set(axes)
        return found

    def _find_stored(self, shapes: Shapes, own: Axes | None, tried: set[str]) -> Selection | None:
        for code in self.program.stored(self._entry, shapes, own, tried):
            tried.add(code.key)
            if found := self._adopt(code, shapes, own):
                return found
        return None

    def _compile(self, shapes: Shapes, own: Axes | None) -> Selection:
        dynamic, static = own or self._dynamic_axes(shapes), ((),) * len(shapes)
        compile_for = functools.partial(self.program.compile, self._entry, shapes)
        code = None
        if not (own or self._seen) and any(dynamic) and not any(map(_has_open_length, self._entry.inputs)):
            # Only a symbolic variant can remember a refusal, for other sizes and for later processes.
            with contextlib.suppress(ShapeError):
                code = compile_for(static)
        try:
            code = code or compile_for(dynamic)
        except NeedsStaticShapes:  # Such as a model that works out a rank from its shapes in floats.
            code = compile_for(static)
        found = self._adopt(code, shapes, own)
        assert found is not None, "a variant takes or refuses the shapes that it was compiled for"
        return found

    def _adopt(self, code: Code, shapes: Shapes, own: Axes | None) -> Selection | None:
        """Keeps the code whether it takes these shapes or not, so that nothing is loaded twice."""
        variant = Variant(self._workspace, self._entry, code, own)
        if code.is_static and self._first is None:
            self._first = shapes, variant
        elif self.program.can_compile:
            self._others = [variant, *self._others[: MAX_VARIANTS - 1]]
        else:
            self._others.append(variant)
        taken = variant.take(shapes)
        return None if taken is None else (variant, taken)

    def _own_axes(self, shapes: Shapes) -> Axes:
        pairs = list(zip(self._entry.resizable, shapes, strict=True))
        if all(info.shape == shape and not _has_open_length(info) for info, shape in pairs):
            return ((),) * len(shapes)
        return tuple(
            tuple(
                axis
                for axis, dim in enumerate(shape)
                if len(shape) != len(info.shape) or axis in info.dynamic_axes or dim != info.shape[axis]
            )
            for info, shape in pairs
        )

    def _dynamic_axes(self, shapes: Shapes) -> Axes:
        dynamic = []
        for position, (info, shape) in enumerate(zip(self._entry.resizable, shapes, strict=True)):
            unseen = (info.shape, info.dynamic_axes) if len(shape) == len(info.shape) else (shape, set())
            before, axes = self._seen.get((position, len(shape)), unseen)
            dynamic.append(tuple(axis for axis, dim in enumerate(shape) if axis in axes or dim != before[axis]))
        return tuple(dynamic)


def _has_open_length(info: TensorInfo) -> bool:
    """Converters leave the batch of most models open, and few programs change it. Any other axis is meant to change."""
    return any(axis > 0 or len(info.shape) == 1 for axis in info.dynamic_axes)


def _cannot_serve(shapes: Shapes, cause: str) -> UnservedShapes:
    return UnservedShapes(
        f"The compiled module cannot serve the input shapes {[list(shape) for shape in shapes]}: {cause.rstrip('.')}. "
        "Compile it with those axes dynamic, or load the .tflite file."
    )
