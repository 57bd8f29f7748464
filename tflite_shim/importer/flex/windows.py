"""The geometry of TensorFlow's sliding windows, and the positions that they read."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.window import Window
from tflite_shim.importer.flex.operator import FlexOp
from tflite_shim.importer.notation import Operand, Tensor
from tflite_shim.importer.windows import padded_windows


class Format:
    """Where an operator keeps its channels. The IR has them last."""

    def __init__(self, op: FlexOp, rank: int) -> None:
        names = ("NHWC", "NCHW") if rank == 4 else ("NDHWC", "NCDHW")
        self._op, self._rank = op, rank
        self._channels = rank - 1 if op.choice("data_format", *names) == names[0] else 1

    def channels_last(self, x: Tensor) -> Tensor:
        self._op.require_rank(x.type, self._rank)
        return x.move_axis(self._channels, -1)

    def restored(self, x: Tensor) -> Tensor:
        return x.move_axis(-1, self._channels)

    def shape(self, listed: Tensor) -> list[Dim]:
        shape = self._op.extents(listed, self._rank)
        shape.append(shape.pop(self._channels))
        return shape

    def spatial(self, name: str, listed: Sequence[int] | None = None, neutral: int = 1) -> list[int]:
        """Of numbers for all axes, by default an attribute's, those that are not for the batch and the channels."""
        op = self._op
        values = list(op.integers(name, default=[1] * self._rank) if listed is None else listed)
        op.require(len(values) == self._rank, "the {} are {}, expected {} numbers", name, values, self._rank)
        others = values.pop(self._channels), values.pop(0)
        op.require(others == (neutral, neutral), "the {} must be {} for the batch and the channels", name, neutral)
        return values

    def windows(
        self,
        extents: Sequence[Dim],
        sizes: Sequence[Dim],
        strides: Sequence[int] | None = None,
        rates: str = "dilations",
    ) -> tuple[Window, ...]:
        """Padded as the operator asks. `rates` names the attribute that holds the dilations."""
        op = self._op
        plain = list(map(Window, map(op.static, sizes), strides or self.spatial("strides"), self.spatial(rates)))
        padding = op.choice("padding", "VALID", "SAME", "EXPLICIT")
        if padding != "EXPLICIT":
            op.integers("explicit_paddings", 0, default=())
            return padded_windows(op, padding, plain, extents)
        listed = op.integers("explicit_paddings", 2 * self._rank)
        befores, afters = (self.spatial("explicit paddings", listed[side::2], neutral=0) for side in range(2))
        op.require(min(listed) >= 0, "the explicit paddings {} must not be negative", listed)
        for window in plain:
            window.check(op)
        return tuple(
            window._replace(before=before, after=after)
            for window, before, after in zip(plain, befores, afters, strict=True)
        )


class Patches:
    """The windows over images of some shape, as [batch, outputs, taps, channels] with both lists flattened."""

    def __init__(self, op: FlexOp, shape: Sequence[Dim], windows: Sequence[Window]) -> None:
        self._op, (self._batch, *self._extents, self._channels) = op, shape
        self._windows = windows
        self.outputs = [window.outputs(extent) for window, extent in zip(windows, self._extents, strict=True)]
        self.taps = dims.product(window.size for window in windows)
        self._padded = [extent + w.before + w.after for w, extent in zip(windows, self._extents, strict=True)]
        self.positions = self._positions()
        """[outputs, taps]: where each tap lies in the padded image."""

    def _positions(self) -> Tensor:
        op, corners, taps = self._op, self._op.iota(1), self._op.iota(1)
        for window, outputs, extent in zip(self._windows, self.outputs, self._padded, strict=True):
            corners = (corners.expand(1) * extent + op.iota(outputs, 0, window.stride)).flatten()
            taps = (taps.expand(1) * extent + op.iota(window.size, 0, window.dilation)).flatten()
        return corners.expand(1) + taps

    def of(self, images: Tensor, fill: Operand | None = None) -> Tensor:
        padded = images.pad({axis: (w.before, w.after) for axis, w in enumerate(self._windows, 1)}, fill)
        return padded.reshape(images.shape[0], dims.product(self._padded), images.shape[-1]).take(self.positions, 1)

    def by_output(self, x: Tensor, channels: Dim | None = None) -> Tensor:
        """[batch, outputs, channels] from a tensor that has an element for each window, such as a gradient."""
        shape = (self._batch, *self.outputs, self._channels if channels is None else channels)
        self._op.same_shape(x.shape, shape, "{} does not have the shape {} of the windows' results", x.type, shape)
        return x.reshape(self._batch, dims.product(self.outputs), shape[-1])

    def summed(self, patches: Tensor) -> Tensor:
        """The transpose of `of`: each pixel is the sum of the taps that lie on it."""
        pixels = dims.product(self._padded)
        rows = self._op.iota(self._batch, 0, pixels).reshape(self._batch, 1, 1) + self.positions
        return self._cropped(patches.broadcast_to(*rows.shape, self._channels).scatter(rows, self._batch * pixels))

    def summed_at(self, values: Tensor, taps: Tensor) -> Tensor:
        """Like `summed`, where each of the values [batch, outputs, channels] goes to one tap of its window."""
        op, size = self._op, dims.product(self._padded) * self._channels
        images = op.iota(self._batch, 0, size).reshape(self._batch, 1, 1)
        places = images + self.position_of(taps) * self._channels + op.iota(self._channels)
        return self._cropped(values.scatter(places, self._batch * size))

    def position_of(self, taps: Tensor) -> Tensor:
        firsts = self._op.iota(taps.shape[1], 0, self.taps).expand(1)
        return self.positions.flatten().take(firsts + taps)

    def _cropped(self, padded: Tensor) -> Tensor:
        images = padded.reshape(self._batch, *self._padded, self._channels)
        for axis, window, extent in zip(itertools.count(1), self._windows, self._extents):
            images = images.part(axis, window.before, extent)
        return images
