"""Keeps some convolutions from Winograd's algorithm, brings others to it, and spares it the copy of joined inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.kernels.winograd import tuning
from iree_core.compiler.kernels.winograd.safety import GAP
from iree_core.compiler.kernels.winograd.transforms import PATCH_SIZES
from iree_core.compiler.lowering.extents import usual_pixels
from iree_core.compiler.lowering.winograd import bounds_for, sizes_of, tiling_for
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, ConvWithGaps, DirectConv, FullyConnected
from iree_core.compiler.ops.fused import ConvOfConcat, WithEpilogue, producer_of
from iree_core.compiler.ops.movement import Concat, Pad, Slice
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes import noise
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite
from iree_core.dtypes import F32, Array
from iree_core.tuples import NamedTuple

_MOST_OPERANDS = 6
_MOST_PLAIN_TAPS = 3
_MOST_BANDED_ROWS = 32
_MOST_CELL_OUTPUTS = 32
_MOST_CELL_WEIGHTS = 1 << 16  # For each tap.


class _Cells(NamedTuple):
    """A window along the width, once every so many consecutive `outputs`, and their inputs, count as one pixel."""

    window: Window
    before: int
    outputs: int

    @property
    def inputs(self) -> int:
        return self.outputs * self.window.stride

    @property
    def cells_before(self) -> int:
        return -(-self.before // self.inputs)

    @property
    def first(self) -> int:
        """The first pixel that the first output reads, within the cells under the window."""
        return self.cells_before * self.inputs - self.before

    @property
    def taps(self) -> int:
        return -(-(self.first + self.inputs - self.window.stride + self.window.span) // self.inputs)

    def filters(self, weights: Array) -> Array:
        channels, rows, _, depth = weights.shape
        spread = np.full((self.outputs, channels, rows, self.taps * self.inputs, depth), GAP)
        for output in range(self.outputs):
            start = self.first + output * self.window.stride
            spread[output, :, :, start : start + self.window.span : self.window.dilation] = weights
        return spread.reshape(self.outputs * channels, rows, self.taps, self.inputs * depth)

    def copied(self, sizes: tuning.ConvSizes) -> int:
        """About how many elements must be copied because a line is no whole number of cells."""
        pixels = sizes.images * sizes.height * sizes.width if sizes.width % self.outputs else 0
        return pixels * (sizes.channels + self.window.stride * sizes.depth)


def _smallest_cells(window: Window, before: int, sizes: tuning.ConvSizes) -> Iterator[_Cells]:
    """For each number of taps that a patch can hold, with and without copies."""
    seen = set()
    for outputs in range(1, _MOST_CELL_OUTPUTS + 1):
        cells = _Cells(window, before, outputs)
        kind = cells.taps, cells.copied(sizes)
        fits = cells.inputs * sizes.depth * outputs * sizes.channels <= _MOST_CELL_WEIGHTS
        if cells.taps < max(PATCH_SIZES) and kind not in seen and (fits or cells.inputs == 1):
            seen.add(kind)
            yield cells


def amplify_rounding(ops: Iterable[Op]) -> bool:
    """Quantising at run time turns a last-bit difference into a whole step, and deep models amplify that.

    TFLite's kernel sets mostly differ by as much themselves. On these layers they agree exactly, so we must too.
    """
    return any(isinstance(op, Conv | FullyConnected) and op.always_symmetric for op in ops)


@rewrite(Conv)
def keep_sums_direct(everywhere: bool, links: Links, node: Node) -> Node | None:
    """Winograd's rounding varies with a window's place in its patch, which would break ties and cross thresholds."""
    op = node.op
    if sizes_of(node) is None or not isinstance(op, Conv) or isinstance(op, ConvWithGaps):
        return None
    if all(window.size == 1 for window in op.windows) or not (everywhere or noise.is_magnified(links, node.output)):
        return None
    return Node(DirectConv(op.windows, op.bounds), node.inputs, node.outputs)


@rewrite(Conv)
def fold_wide_filters_into_channels(target: Target, links: Links, node: Node) -> list[Node] | None:
    """A wide filter is a narrow one over cells of several pixels, whose channels lie in memory like those of one."""
    op, sizes = node.op, sizes_of(node)
    if sizes is None or not isinstance(op, Conv):
        return None
    down, across = op.windows
    if down.stride != 1 or down.dilation != 1 or across.size <= _MOST_PLAIN_TAPS:
        return None
    if not isinstance(across.before, int) or across.before < 0:
        return None
    options = {
        sizes._replace(
            width=-(-sizes.width // cells.outputs),
            channels=sizes.channels * cells.outputs,
            taps=(down.size, cells.taps),
            depth=sizes.depth * cells.inputs,
        ): cells
        for cells in _smallest_cells(across, across.before, sizes)
    }
    copies = {option: cells.copied(sizes) for option, cells in options.items()}
    ranked = (options[option] for option in tuning.gaining_equivalents(target, sizes, copies))
    better_than_plain = itertools.takewhile(lambda cells: cells.inputs > 1, ranked)
    return _first_transformed(target, (_convolve_cells(node, op, cells) for cells in better_than_plain))


def _convolve_cells(node: Node, op: Conv, cells: _Cells) -> list[Node]:
    (x, weights, bias), result, new = node.inputs, node.output.type, Replacement(node)
    assert x is not None and weights is not None and weights.constant is not None

    def with_line(value: Value, width: Dim, channels: Dim) -> dims.Shape:
        return (*value.shape[:2], width, channels)

    (width, depth), channels = x.shape[2:], result.shape[3]
    inputs, outputs = dims.ceil_div(width, cells.inputs), dims.ceil_div(result.shape[2], cells.outputs)
    x = _padded(new, x, 2, 0, inputs * cells.inputs - width)
    if bias is not None and bias.constant is not None:
        bias = Value.of(np.tile(bias.constant.ravel(), cells.outputs))
    after = dims.maximum(outputs + cells.taps - 1 - cells.cells_before - inputs, 0)
    folded = new.add(
        ConvWithGaps((op.windows[0], Window(cells.taps, before=cells.cells_before, after=after)), op.bounds),
        new.reshape(x, with_line(x, inputs, cells.inputs * depth)),
        Value.of(cells.filters(_with_true_zeros(op, weights.constant))),
        bias,
    )
    images, height, usual_width = usual_pixels(node.output)
    folded.usual_shape = images, height, -(-usual_width // cells.outputs), 0
    whole = new.reshape(folded, with_line(node.output, folded.shape[2] * cells.outputs, channels))
    if whole.shape != result.shape:
        whole = new.add(Slice.box((0, 0, 0, 0), result.shape), whole)
    return new.ending_with(whole)


@rewrite(Conv)
def stack_bands_of_tall_filters(target: Target, links: Links, node: Node) -> list[Node] | None:
    """A tall filter is a short one over shifted copies of the image, which lie side by side as channels."""
    op, sizes = node.op, sizes_of(node)
    if sizes is None or not isinstance(op, Conv) or any(w.stride != 1 or w.dilation != 1 for w in op.windows):
        return None
    rows, columns = sizes.taps
    if dims.bounds(op.windows[0].before)[0] < 0:  # A crop.
        return None
    if not max(PATCH_SIZES) <= rows <= _MOST_BANDED_ROWS or sizes.depth < target.lanes(F32):
        return None
    options = (
        sizes._replace(taps=(taps, columns), depth=-(-rows // taps) * sizes.depth)
        for taps in range(_MOST_PLAIN_TAPS, max(PATCH_SIZES))
    )
    copies = {option: 2 * option.images * option.height * option.width * option.depth for option in options}
    ranked = tuning.gaining_equivalents(target, sizes, copies)
    return _first_transformed(target, (_convolve_bands(node, op, option.taps[0]) for option in ranked))


def _convolve_bands(node: Node, op: Conv, taps: int) -> list[Node]:
    (x, weights, bias), (down, across), new = node.inputs, op.windows, Replacement(node)
    assert x is not None and weights is not None and weights.constant is not None
    count, (images, _, width, depth) = -(-down.size // taps), x.shape
    lines = node.output.shape[1] + taps - 1
    after = dims.maximum(lines + (count - 1) * taps - down.before - x.shape[1], 0)
    padded = _padded(new, x, 1, down.before, after)
    band = (images, lines, width, depth)
    stacked = new.add(Concat(3), *(new.add(Slice.box((0, index * taps, 0, 0), band), padded) for index in range(count)))
    filters = np.pad(
        _with_true_zeros(op, weights.constant), ((0, 0), (0, -down.size % taps), (0, 0), (0, 0)), constant_values=GAP
    )
    inputs = stacked, Value.of(np.concatenate(np.split(filters, count, axis=1), axis=3)), bias
    return new.ending_in(ConvWithGaps((Window(taps), across), op.bounds), *inputs)


def _with_true_zeros(op: Conv, weights: Array) -> Array:
    """So that no weight looks like a gap: -0.0 + 0.0 is 0.0."""
    return weights if isinstance(op, ConvWithGaps) else weights + np.float32(0)


def _first_transformed(target: Target, candidates: Iterable[list[Node]]) -> list[Node] | None:
    """The first whose convolution Winograd's kernel will take."""
    for nodes in candidates:
        (conv,) = (node for node in nodes if isinstance(node.op, ConvWithGaps))
        if (tiling := tiling_for(target, conv)) and bounds_for(conv, tiling):
            return nodes
    return None


def _padded(new: Replacement, x: Value, axis: int, before: Dim, after: Dim) -> Value:
    if before == after == 0:
        return x
    paddings = tuple((before, after) if other == axis else (0, 0) for other in range(x.rank))
    return new.add(Pad(paddings), x, Value.of(np.zeros((), F32)))


@rewrite(Conv, WithEpilogue)
def convolve_operands_of_concat(target: Target, links: Links, node: Node) -> Node | None:
    """As in U-Nets and dense blocks."""
    conv = producer_of(node)
    concat = links.producer(conv.inputs[0])
    if concat is None or concat.op != Concat(3) or len(concat.operands) > _MOST_OPERANDS:
        return None
    if not links.only_used_by(concat.output, node) or any(concat.output in part.inputs for part in node.parts[1:]):
        return None
    depths, lanes = [value.shape[3] for value in concat.operands], target.lanes(F32)
    if any(depth % lanes != 0 for depth in depths[:-1]) or tiling_for(target, conv) is None:
        return None
    return fuse(ConvOfConcat(), Graph(nodes=[concat, node]).captures(), [concat, node])
