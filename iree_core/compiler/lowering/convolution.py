"""Dense and grouped convolutions. A transposed one is a plain convolution for each phase of its strides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.contraction import rows, taps, tuning
from iree_core.compiler.kernels.contraction.encoding import Layer
from iree_core.compiler.kernels.contraction.numerics import Rounding
from iree_core.compiler.kernels.contraction.preparation import StageImages
from iree_core.compiler.kernels.contraction.staging import SLACK_BYTES
from iree_core.compiler.lowering import contraction
from iree_core.compiler.lowering.contraction import Activations, Blocks, Matrices, Packed
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical, usual_pixels
from iree_core.compiler.lowering.matmul import lower_dense
from iree_core.compiler.lowering.narrow_packing import pack_narrow
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.lowering.sweeps import Axis, BlockShape, Sweep, staged_once_per_row
from iree_core.compiler.machine.costs import costs_of
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, ConvByImage, ConvWithGaps, TransposedConv
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import I32, Array
from iree_core.tuples import NamedTuple

_MOST_PHASES = 256
_MOST_SKIPPED = 1 << 16  # Windows that skip more pixels than this would make staged copies unreasonably large.


def has_moderate_windows(windows: tuple[Window, ...]) -> bool:
    skipped = math.prod(max(w.span, w.stride) for w in windows) - math.prod(w.size for w in windows)
    return len(windows) == 2 and skipped <= _MOST_SKIPPED


def _is_supported(node: Node, windows: tuple[Window, ...], tail: Tail) -> bool:
    filled = all(value.size != 0 for value in node.operands)
    return has_moderate_windows(windows) and filled and contraction.suits(tail, node.output.shape[-1])


def _rounding(bias: Value | None) -> Rounding:
    return Rounding.TWICE if bias and bias.dtype == I32 else Rounding.SHORT


@lowering_with_epilogue(Conv)
def lower_conv(site: Site, node: Node, op: Conv, tail: Tail) -> bool:
    x, weights, bias = node.inputs
    assert x is not None and weights is not None
    if isinstance(op, ConvWithGaps) or not _is_supported(node, op.windows, tail):
        return False
    result, depth = node.output, site.static(weights.shape[3])
    layer = Layer(
        x.type, weights.type.element, result.type, op.bounds, symmetric=op.always_symmetric, rounding=_rounding(bias)
    )
    groups = site.static(x.shape[3]) // depth
    sweep = Sweep.of(op.windows, x.shape, result.shape, groups)
    if sweep.is_pointwise and not (layer.symmetric or isinstance(op, ConvByImage)):
        return lower_dense(site, layer, node, tail)

    filters = weights.constant if bias is None or bias.constant is not None else None
    if filters is not None and (packed := _pack_narrow(site, layer, node, filters, sweep)):
        convolve(site, _activations(site, x, packed), node, packed, sweep, tail, None)
        return True
    if sweep.width.size == sweep.width.outputs == sweep.width.taps == 1 and sweep.width.before == 0:
        sweep = sweep._replace(height=sweep.width, width=sweep.height)  # A column is stored like a line.
    packed = array = None
    if filters is not None:
        array = sweep.runs(filters)
        packed = contraction.pack_constant(site, layer, array, bias.constant if bias else None, sweep.pixels, groups)
    elif groups == 1 and (x.dtype.kind == "f" or sweep.run_pixels * depth % 2 == 0):  # Runs are whole words.
        runs, columns = sweep.taps // sweep.run_pixels, weights.shape[0]
        matrices = Matrices(weights, count=1, depth=sweep.taps * depth, columns=columns, transposed=True, runs=runs)
        packed = contraction.pack_at_run_time(site, layer, matrices, bias, sweep.pixels)
    if packed is not None:
        convolve(site, _activations(site, x, packed), node, packed, sweep, tail, array)
    return packed is not None


def _pack_narrow(site: Site, layer: Layer, node: Node, filters: Array, sweep: Sweep) -> Packed | None:
    """Windows are narrowed whole, so float32 may be faster where many taps lie in the padding."""
    if not site.target.allows_half or sweep.groups > 1:
        return None
    biases = bias.constant if (bias := node.inputs[2]) else None
    needed = usual_share_needed(site.target, node, sweep)
    return pack_narrow(site, layer, sweep.runs(filters), biases, sweep.pixels, needed=needed)


def usual_share_needed(target: Target, node: Node, sweep: Sweep) -> float:
    """Of the products, by tiles that leave out taps in the padding, for the shapes in the file."""
    needed = 1.0
    if isinstance(node.op, Conv) and sweep.padded:
        _, height, width = usual_pixels(node.output)
        for axis, outputs, rows_each in (sweep.height, height, width), (sweep.width, width, 1):
            size = (outputs - 1) * axis.stride + 1
            usual = axis._replace(size=size, outputs=outputs, before=(axis.taps - 1) * axis.dilation // 2)
            needed *= usual.share_needed(rows_each, costs_of(target).usual_tile[0])
    return needed


def has_kernel_per_phase(node: Node, op: TransposedConv) -> bool:
    is_constant = all(value.constant is not None for value in node.operands[1:])
    is_plain = len(op.windows) == 2 and all(window.dilation == 1 for window in op.windows)
    return is_constant and is_plain and math.prod(window.stride for window in op.windows) <= _MOST_PHASES


@lowering_with_epilogue(TransposedConv)
def lower_transposed_conv(site: Site, node: Node, op: TransposedConv, tail: Tail) -> bool:
    x, weights, bias = node.inputs
    assert x is not None and weights is not None
    if not _is_supported(node, op.windows, tail) or not has_kernel_per_phase(node, op):
        return False
    assert weights.constant is not None
    result, source = node.output, None
    layer = Layer(x.type, weights.type.element, result.type, op.bounds, rounding=_rounding(bias))
    vertical = _phases(op.windows[0], x.shape[1], result.shape[1], result.shape[2])
    horizontal = _phases(op.windows[1], x.shape[2], result.shape[2], 1)
    for down, across in itertools.product(vertical, horizontal):
        array = weights.constant[:, down.taps][:, :, across.taps]
        first_output = down.first_output + across.first_output
        sweep = Sweep(down.axis, across.axis, not (down.inside and across.inside), 1, first_output)
        narrow, array = _pack_narrow(site, layer, node, array, sweep), sweep.runs(array)
        packed = narrow or contraction.pack_constant(site, layer, array, bias.constant if bias else None, sweep.pixels)
        if packed is None:
            return False
        source = source or _activations(site, x, packed)
        convolve(site, source, node, packed, sweep, tail, None if narrow else array)
    return True


class _Phase(NamedTuple):
    """The outputs of a transposed convolution that lie a stride apart, and so share their taps."""

    axis: Axis
    taps: Array
    first_output: Dim
    inside: bool  # It provably reads no padding.


def _phases(window: Window, size: Dim, outputs: Dim, output_step: Dim) -> list[_Phase]:
    phases, stride = [], window.stride
    for phase in range(stride):
        own = np.arange(phase, window.size, stride)[::-1]
        first = (phase - window.before) % stride
        count = dims.maximum(dims.ceil_div(outputs - first, stride), 0)
        before = len(own) - 1 - (first + window.before) // stride
        axis = Axis(size, count, taps=len(own), stride=1, dilation=1, before=before, output_step=stride * output_step)
        if not len(own):  # The stride passes the filter. Any tap that sees only padding leaves the bias.
            axis, own = axis._replace(size=0, taps=1, before=0), np.array([0])
        inside = (
            dims.all_of(dims.at_most(axis.before, 0), dims.at_most(axis.reach(count) - axis.before, axis.size)) == 1
        )
        if count != 0:
            phases.append(_Phase(axis, own, first * output_step, inside))
    return phases


def _activations(site: Site, x: Value, packed: Packed) -> Activations:
    return contraction.activations(site, x, packed, x.shape[0], dims.product(x.shape[1:]))


def convolve(
    site: Site, source: Activations, node: Node, packed: Packed, sweep: Sweep, tail: Tail, filters: Array | None
) -> None:
    """`filters` are the weights, if they are constant."""
    x, result = node.operands[0], node.output
    target, images, channels = site.target, x.shape[0], site.static(x.shape[3])
    packed = packed.in_groups(sweep.groups)
    split = packed.split(target, max(dims.estimate(images), 1), rows.MOST_WINDOW_ROWS)
    shape = BlockShape.of(sweep, split.rows, packed.tile.rows)
    if filters is not None and _gains_by_clipping(site, packed, sweep, filters, shape):
        packed, sweep = packed.with_runs_of(channels // sweep.groups), sweep._replace(is_clipped=True)
        if packed.numerics.pads_with_zero_point:
            tap_sums = site.constant(taps.sums_of(filters, sweep.taps, node.operands[1].type.zero_point, packed.tile))
            source = source._replace(views={**source.views, "tap_sums": tap_sums})
    staged: Dim | None = None
    if (sweep.padded and not sweep.is_clipped) or not (packed.reads_in_place(site.target) or packed.gathers_rows):
        staged = shape.staged_pixels(sweep) * channels
        is_large = dims.estimate(staged) * packed.staging.staged.itemsize > target.l2_bytes // 2
        spared = shape.staged_per_row(sweep) - staged_once_per_row(sweep)
        gains = tuning.gains_by_staging_once(target, packed.problem, packed.tile, taps=sweep.taps, spared=spared)
        if is_large or gains:
            (source, sweep), staged = _stage_images(site, source, images, channels, packed, sweep), None

    height, width = sweep.height, sweep.width
    strips, run = dims.ceil_div(width.outputs, shape.pixels), sweep.run_pixels * channels // sweep.groups
    make: Callable[..., rows.Window] = rows.Window
    if sweep.is_clipped:
        padding_at = 0 if staged is None else contraction.staged_bytes(packed, staged)
        make = partial(taps.ClippedWindow, conversion=packed.staging, padding_at=Pushed(padding_at))
    layout = make(
        height=_window_axis(height, packed.extent(height.taps)),
        width=_window_axis(width, 1 if sweep.run_pixels == width.taps else packed.extent(width.taps)),
        strips=Pushed(strips),
        strip_pixels=Pushed(shape.pixels),
        block=Pushed(shape.rows),
        channels=packed.extent(channels),
        run=packed.extent(run),
        run_pixels=packed.extent(sweep.run_pixels),
        first_output=Pushed(sweep.first_output),
        image_outputs=Pushed(result.shape[1] * result.shape[2]),
    )
    blocks = Blocks(
        layout,
        per_matrix=dims.ceil_div(height.outputs * shape.pixels, shape.rows) * strips,
        matrices=images,
        panels=split.panels,
        staged=staged,
        block_rows=shape.rows,
        row_inputs=height.stride * width.stride * channels,
        rows=images * height.outputs * width.outputs,
        padding=run if sweep.is_clipped else 0,
    )
    contraction.dispatch(site, source, packed, blocks, tail)


def _gains_by_clipping(site: Site, packed: Packed, sweep: Sweep, filters: Array, shape: BlockShape) -> bool:
    """Whether listing each tile's taps costs less than staging the padding and multiplying it."""
    tile, depth = packed.tile, packed.problem.length // sweep.run_pixels
    has_whole_taps = sweep.run_pixels == 1 or tile.padded_steps(depth) * tile.product.per_word == depth
    if not sweep.padded or packed.gathers_rows or sweep.taps > taps.MOST_TAPS or not has_whole_taps:
        return False
    needed = sweep.height.share_needed(typical(sweep.width.outputs), tile.rows) * sweep.width.share_needed(1, tile.rows)
    padded, clipped = (
        min(shape.staged_per_row(each), staged_once_per_row(each)) for each in (sweep, sweep._replace(is_clipped=True))
    )
    spared = padded - (0 if packed.reads_in_place(site.target) else clipped)
    if not tuning.gains_by_listing(site.target, packed.problem, tile, taps=sweep.taps, needed=needed, spared=spared):
        return False
    return filters.dtype.kind != "f" or bool(np.isfinite(filters).all())  # Zero times infinity is NaN.


def _window_axis(axis: Axis, runs: Extent) -> rows.WindowAxis:
    size, outputs, _, stride, dilation, before, output_step = map(Pushed, axis)
    return rows.WindowAxis(
        size,
        outputs,
        taps=runs,
        stride=stride,
        dilation=dilation,
        before=before,
        output_step=output_step,
    )


def _stage_images(
    site: Site, source: Activations, images: Dim, channels: int, packed: Packed, sweep: Sweep
) -> tuple[Activations, Sweep]:
    """Stages everything once, where each workgroup would need too much of it."""

    def span(axis: Axis) -> tuple[Dim, Dim]:
        return (0, axis.size) if sweep.is_clipped else (-axis.before, axis.reach(axis.outputs))

    height, width, staging = sweep.height, sweep.width, packed.staging
    (top, lines), (left, pixels) = span(height), span(width)
    copy = site.temporary(images * lines * pixels * channels * staging.staged.itemsize + SLACK_BYTES)
    kernel = StageImages(
        staging,
        packed.numerics,
        (Pushed(top), Pushed(lines), Pushed(height.size)),
        (Pushed(left * channels), Pushed(pixels * channels), Pushed(width.size * channels)),
    )
    site.dispatch(
        kernel, (1, lines, images), reads=source.views, writes={"result": copy}, narrow=[lines * pixels * channels]
    )
    height = height._replace(size=lines, before=height.before + top)
    width = width._replace(size=pixels, before=width.before + left)
    return Activations({**source.views, "source": copy}, staging.staged), sweep._replace(height=height, width=width)
