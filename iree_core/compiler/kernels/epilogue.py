"""Elementwise work that a producer applies to its results before it stores them."""

from __future__ import annotations

import copy
import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from iree_core.compiler.codegen.builder import Builder, Index, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise.recipe import Evaluator, Recipe, RecipeStep
from iree_core.dtypes import F16, F32, I32, DType

if TYPE_CHECKING:
    from iree_core.compiler.kernels.half_images import Peak


class Layout(enum.Enum):
    """How an operand lines up with a result of [rows, channels]."""

    SCALAR = enum.auto()
    PER_CHANNEL = enum.auto()
    FULL = enum.auto()
    BY_IMAGE = enum.auto()  # Per channel, for the image that workgroup axis 2 picks.


@frozen
class PaddedLayout:
    """An operand of [rows, `channels`], which reads as zero in the result's further channels."""

    channels: Extent


def working_dtype(stored: DType) -> DType:
    """The type of the lanes in which a stored type is computed."""
    if stored.kind in "iu" and stored.itemsize < I32.itemsize:
        return I32
    return F32 if stored == F16 else stored


@frozen
class Epilogue:
    """A recipe whose first operand is the producer's result. `layouts` describe the others."""

    recipe: Recipe
    layouts: tuple[Layout | PaddedLayout, ...] = ()
    image_pitch: Extent = 0  # Of the operands that go by image.
    has_peaks: bool = False  # Results are halves, and each image's largest goes into the "ranges".

    @staticmethod
    def identity(dtype: DType) -> Epilogue:
        working = working_dtype(dtype)
        return Epilogue(Recipe((RecipeStep("operand", working),), (working,), dtype))

    @property
    def dtype(self) -> DType:
        """The type that is stored."""
        return self.recipe.dtype

    @property
    def cost(self) -> int:
        """Roughly, instructions per vector."""
        return self.recipe.cost + len(self.layouts)

    @property
    def is_identity(self) -> bool:
        return len(self.recipe.steps) == 1

    @property
    def is_flat(self) -> bool:
        """Whether it does not care where rows end, so that a vector may run across them."""
        return all(layout in (Layout.SCALAR, Layout.FULL) for layout in self.layouts)

    def bind(self, k: Builder, channels: Index) -> Writer:
        """Its bindings are the operands from "operand1" on, the "parameters" and the "result"."""
        assert not self.has_peaks
        return Writer(k, self, channels)

    @contextmanager
    def writing(self, k: Builder, channels: Index) -> Iterator[Writer]:
        """Like `bind`, around all that a workgroup stores. An epilogue that `has_peaks` needs that."""
        if not self.has_peaks:
            yield Writer(k, self, channels)
            return
        from iree_core.compiler.kernels.half_images import Peak  # Deferred: few compilations need it.

        yield Writer(k, self, channels, peak := Peak(k))
        peak.report()


class Writer:
    """Finishes vectors of results: float32, or int32 lanes that already hold valid quantised values."""

    def __init__(self, k: Builder, epilogue: Epilogue, channels: Index, peak: Peak | None = None) -> None:
        self._k, self._epilogue, self._channels, self._peak = k, epilogue, channels, peak
        self._evaluator = Evaluator(k, epilogue.recipe)
        self._loaded: dict[RecipeStep, Vector] = {}
        self._row: Index = 0
        self._channel: Index = 0
        self._offset: Index = 0
        self._image_offset = k.workgroup(2) * k.extent(epilogue.image_pitch) if epilogue.image_pitch != 0 else 0
        self.result = k.binding("result", epilogue.dtype)

    def hoisted(self, lanes: int | None = None) -> Writer:
        """A writer whose scalar parameters are loaded here, once, instead of for each vector."""
        writer = copy.copy(self)
        writer._loaded = self._evaluator.load_parameters(lanes or self._k.target.lanes(F32))
        return writer

    def apply(self, value: Vector, row: Index, channel: Index, live: Index | None = None) -> Vector:
        """The final values, in working lanes, for `value` at that position."""
        return self._apply(value, row, channel, row * self._channels + channel, live)

    def starting_at(self, row: Index, channel: Index = 0) -> Writer:
        """A writer whose positions count from that one. Its address is worked out here, once."""
        writer, offset = copy.copy(self), row * self._channels + channel
        writer.result = self._k.opaque(self.result + offset)
        writer._row, writer._channel, writer._offset = self._row + row, self._channel + channel, self._offset + offset
        return writer

    def store(
        self, value: Vector, row: Index, channel: Index, live: Index | None = None, offset: Index | None = None
    ) -> None:
        """A caller that knows the `offset` of that position saves a multiplication."""
        offset = row * self._channels + channel if offset is None else offset
        final = self._apply(value, row, channel, offset, live).astype(self.result.dtype)
        if self._peak:
            self._peak.note(final, may_be_negative=self._epilogue.recipe.may_be_negative)
        self.result.store(offset, final, live)

    def prefetch(self, row: Index, channel: Index) -> None:
        """Starts to fetch the line of the result at that position, and those of the operands of its shape."""
        offset, dtypes = row * self._channels + channel, self._epilogue.recipe.operands
        self.result.prefetch(offset)
        for index, layout in enumerate(self._epilogue.layouts, 1):
            if layout is Layout.FULL:
                self._k.binding(f"operand{index}", dtypes[index]).prefetch(self._offset + offset)

    def _apply(self, value: Vector, row: Index, channel: Index, offset: Index, live: Index | None) -> Vector:
        k, lanes, dtypes = self._k, value.lanes, self._epilogue.recipe.operands
        live, row, channel = lanes if live is None else live, self._row + row, self._channel + channel
        operands = [value.astype(dtypes[0])]
        for index, layout in enumerate(self._epilogue.layouts, 1):
            source = k.binding(f"operand{index}", dtypes[index])
            if isinstance(layout, PaddedLayout):
                width = k.extent(layout.channels)
                operands.append(source.load(row * width + channel, lanes, width - channel))
            elif layout is Layout.BY_IMAGE:
                operands.append((source + self._image_offset).load(channel, lanes, live))
            elif layout is Layout.SCALAR:
                operands.append(source.broadcast(0, lanes))
            else:
                operands.append(source.load(self._offset + offset if layout is Layout.FULL else channel, lanes, live))
        return self._evaluator.evaluate(operands, live, self._loaded)
