"""Images sampled at computed places: resizes and their gradients, crops and warps."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.interpolation import Interpolate
from iree_core.dtypes import F32, I32
from iree_core.tuples import NamedTuple
from iree_core.vmla.kernels.filters import FILTERS
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, where

_MatrixOfAxis = Callable[[int, Promise], list[Tensor]]
_CUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of this many steps.


class _Tap(NamedTuple):
    """For each output along one axis, an input's position and its weight."""

    positions: Tensor
    weights: Tensor


def _rounded(x: Tensor) -> Tensor:
    """Ties go away from zero."""
    whole = abs(x).floor()
    return x.unary("sign") * (whole + (abs(x) - whole >= 0.5).astype(x.dtype))


def _index(place: Tensor, extent: Dim) -> Tensor:
    return place.astype(I32).at_most(extent - 1).at_least(0)


def _scaled(op: FlexOp, source: Dim, target: Dim) -> Tensor:
    """Where each output lies in the input, before a half pixel is taken off."""
    corners, centres = op.flag("align_corners"), op.flag("half_pixel_centers")
    op.require(not (corners and centres), "if half_pixel_centers is true, align_corners must be false")
    op.require(dims.less(0, dims.minimum(source, target)), "cannot resize an extent of {} to {}", source, target)
    trimmed = dims.less(1, target) if corners else 0
    scale = op.constant(source - trimmed, F32) / (target - trimmed)
    return (op.iota(target).astype(F32) + 0.5 * centres) * scale


def _nearest_taps(op: FlexOp, source: Dim, target: Dim) -> list[_Tap]:
    place = _scaled(op, source, target)
    return [_Tap(_index(_rounded(place) if op.flag("align_corners") else place.floor(), source), place.full_like(1))]


def _linear_taps(op: FlexOp, source: Dim, target: Dim) -> list[_Tap]:
    return _taps_around(_scaled(op, source, target) - 0.5 * op.flag("half_pixel_centers"), source)


def _taps_around(place: Tensor, source: Dim) -> list[_Tap]:
    fraction = place - place.floor()
    return [_Tap(_index(place.floor(), source), 1 - fraction), _Tap(_index(place.unary("ceil"), source), fraction)]


def _cubic_taps(op: FlexOp, source: Dim, target: Dim) -> list[_Tap]:
    """With half-pixel centres, taps outside the image are left out. Otherwise they read its edge."""
    centres = op.flag("half_pixel_centers")
    place, a = _scaled(op, source, target) - 0.5 * centres, -0.5 if centres else -0.75
    fraction = ((place - place.floor()) * _CUBIC_STEPS).unary("round") / _CUBIC_STEPS
    near = [((a + 2) * x - (a + 3)) * x * x + 1 for x in (fraction, 1 - fraction)]
    far = [((a * x - 5 * a) * x + 8 * a) * x - 4 * a for x in (fraction + 1, 2 - fraction)]
    places, weights = [place.floor() + offset for offset in range(-1, 3)], [far[0], *near, far[1]]
    if centres:
        weights = [where((at >= 0) & (at < source), weight, 0) for at, weight in zip(places, weights, strict=True)]
        total = _total(weights)
        weights = [weight / total for weight in weights]
    return [_Tap(_index(at, source), weight) for at, weight in zip(places, weights, strict=True)]


_TAPS: dict[str, Callable[[FlexOp, Dim, Dim], list[_Tap]]] = {
    "ResizeBicubic": _cubic_taps,
    "ResizeBilinear": _linear_taps,
    "ResizeNearestNeighbor": _nearest_taps,
}


def _total(terms: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


@converts("ResizeBilinear ResizeNearestNeighbor", "real:4 index:1")
def resize(op: FlexOp, x: Tensor, size: Tensor) -> list[Tensor]:
    options: dict[str, Any] = {name: op.flag(name) for name in ("align_corners", "half_pixel_centers")}
    if op.name == "ResizeBilinear":
        return op.builtin("RESIZE_BILINEAR", x.astype(F32), size, **options)
    if x.dtype.itemsize <= F32.itemsize:
        return op.builtin("RESIZE_NEAREST_NEIGHBOR", x, size, **options)
    for axis, target in enumerate(op.extents(size, 2), 1):
        x = x.take(_nearest_taps(op, x.shape[axis], target)[0].positions, axis)
    return [x]


@converts("ResizeBicubic", "real:4 index:1")
def resize_bicubic(op: FlexOp, x: Tensor, size: Tensor) -> Tensor:
    x = x.astype(F32)
    for axis, target in enumerate(op.extents(size, 2), 1):
        along = target, *[1] * (3 - axis)
        taps = _cubic_taps(op, x.shape[axis], target)
        x = _total([x.take(positions, axis) * weights.reshape(*along) for positions, weights in taps])
    return x


def _by_weights(op: FlexOp, x: Tensor, size: Tensor, weights: _MatrixOfAxis, spans: _MatrixOfAxis) -> Tensor:
    """For filters whose width depends on the scale. `spans` is positive where an output reads an input, else 0."""
    batch, height, width, channels = x.shape
    rows, columns = op.extents(size, 2)
    op.require(
        dims.less(0, dims.product((height, width, rows, columns))), "cannot resize {} to {}", x.type, (rows, columns)
    )
    matrices: list[Promise] = [(F32, [rows, height]), (F32, [columns, width])]

    def filtered(images: Tensor, matrix_of: _MatrixOfAxis) -> Tensor:
        (down,), (across,) = map(matrix_of, (0, 1), matrices)
        lines = down.matmul(images.reshape(batch, height, width * channels)).reshape(batch, rows, width, channels)
        return lines.move_axis(2, 3).matmul(across, transpose_right=True).move_axis(3, 2)

    if x.dtype.kind != "f":
        return filtered(x.astype(F32), weights)
    # A NaN must only reach the outputs whose filter covers it, but a product with a weight of 0 would spread it.
    x = x.astype(F32)
    is_reached = filtered((~x.is_finite()).astype(F32), spans) > 0
    return where(is_reached, math.nan, filtered(where(x.is_finite(), x, 0), weights))


@converts("ResizeArea", "real:4 index:1")
def resize_by_area(op: FlexOp, x: Tensor, size: Tensor) -> Tensor:
    def areas(axis: int, matrix: Promise) -> list[Tensor]:
        return op.on_numpy("filters.areas", [], matrix, align_corners=op.flag("align_corners"))

    return _by_weights(op, x, size, areas, areas)


@converts("ScaleAndTranslate", "real:4 index:1 float:1 float:1")
def scale_and_translate(op: FlexOp, x: Tensor, size: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    name = op.choice("kernel_type", "lanczos3", *FILTERS)

    def computed(kernel: str, axis: int, matrix: Promise) -> list[Tensor]:
        operands = [scales.at(0, axis), shifts.at(0, axis)]
        return op.on_numpy(kernel, operands, matrix, name=name, antialias=op.flag("antialias", True))

    weights, spans = (functools.partial(computed, kernel) for kernel in ("filters.weights", "filters.spans"))
    return _by_weights(op, x, size, weights, spans)


@converts("ResizeBicubicGrad ResizeBilinearGrad", "float:4 float:4")
@converts("ResizeNearestNeighborGrad", "float:4 index:1")
def resize_gradient(op: FlexOp, gradient: Tensor, original: Tensor) -> Tensor:
    size = original.shape[1:3] if original.rank == 4 else op.extents(original, 2)
    for axis, source in enumerate(size, 1):
        lines, target = gradient.move_axis(axis, 0), gradient.shape[axis]
        taps = _TAPS[op.name.removesuffix("Grad")](op, source, target)
        shares = [(lines * tap.weights.astype(lines.dtype).reshape(target, 1, 1, 1), tap.positions) for tap in taps]
        gradient = _total([share.scatter(positions, source) for share, positions in shares]).move_axis(0, axis)
    return gradient.astype(op.output_dtype(role="float"))


def bilinear(op: FlexOp, images: Tensor, numbers: Tensor, y: Tensor, x: Tensor, fill: Tensor, *, fades: bool) -> Tensor:
    """The places broadcast with the numbers of their images, and gain the channels."""
    op.require(dims.less(0, images.shape[1] * images.shape[2]), "the images {} are empty", images.type)
    shape = op.broadcast(numbers.shape, y.shape, x.shape)
    places = (each.broadcast_to(*shape).reshape(dims.product(shape)) for each in (numbers.astype(I32), y, x))
    return images.astype(F32).apply(Interpolate(fades), *places, fill.astype(F32)).reshape(*shape, images.shape[3])


def _nearest(op: FlexOp, images: Tensor, numbers: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Like `bilinear`, but a place outside reads the edge."""
    batch, height, width, channels = images.shape
    op.require(dims.less(0, height * width), "the images {} are empty", images.type)
    rows = op.iota(batch, 0, height).take(numbers) + _index(_rounded(y), height)
    return images.reshape(batch * height * width, channels).take(rows * width + _index(_rounded(x), width))


def _covers(images: Sequence[Dim], y: Tensor, x: Tensor) -> Tensor:
    return ((y >= 0) & (y <= images[1] - 1) & (x >= 0) & (x <= images[2] - 1)).expand(-1)


def _crop_places(
    op: FlexOp, boxes: Tensor, numbers: Tensor, size: Sequence[Dim], images: Sequence[Dim]
) -> list[Tensor]:
    """The number of the image, the row and the column that each pixel of each crop reads. They broadcast."""
    count, _ = op.same_shape(boxes.shape, (numbers.size, 4), "the boxes {} do not match {}", boxes.type, numbers.type)
    op.require_dtype(boxes.type, F32, role="tensor of boxes")
    places = []
    for axis, (target, source) in enumerate(zip(size, images[1:3], strict=True)):
        op.require(dims.less(0, target), "the crop size {} is not positive", target)
        first, last = (boxes.part(1, side + axis, 1) for side in (0, 2))
        step = (last - first) * (source - 1) / (target - 1)
        spread = first * (source - 1) + op.iota(target).astype(F32) * step
        places.append(where(boxes.like(target) > 1, spread, 0.5 * (first + last) * (source - 1)))
    return [numbers.reshape(count, 1, 1), places[0].expand(2), places[1].expand(1)]


@converts("CropAndResize", "real:4 float:2 index:1 index:1")
def crop_and_resize(op: FlexOp, images: Tensor, boxes: Tensor, numbers: Tensor, size: Tensor) -> Tensor:
    numbers, y, x = _crop_places(op, boxes, numbers, op.extents(size, 2), images.shape)
    fill = op.constant(op.real("extrapolation_value", 0), F32)
    if op.choice("method", "bilinear", "nearest") == "bilinear":
        return bilinear(op, images, numbers, y, x, fill, fades=False)
    return where(_covers(images.shape, y, x), _nearest(op, images, numbers, y, x).astype(F32), fill)


@converts("CropAndResizeGradImage", "float:4 float:2 index:1 index:1")
def crop_gradient(op: FlexOp, gradient: Tensor, boxes: Tensor, numbers: Tensor, listed: Tensor) -> Tensor:
    batch, height, width, _ = shape = op.extents(listed, 4)
    numbers, y, x = _crop_places(op, boxes, numbers, gradient.shape[1:3], shape)
    is_linear = op.choice("method", "bilinear", "nearest") == "bilinear"

    def taps(at: Tensor, extent: Dim) -> list[_Tap]:
        return _taps_around(at, extent) if is_linear else [_Tap(_index(_rounded(at), extent), at.full_like(1))]

    first_rows, is_inside = op.iota(batch, 0, height).take(numbers), _covers(shape, y, x)
    shares = []
    for row, column in itertools.product(taps(y, height), taps(x, width)):
        share = where(is_inside, gradient * (row.weights * column.weights).expand(3), 0)
        shares.append(share.scatter((first_rows + row.positions) * width + column.positions, batch * height * width))
    return _total(shares).reshape(*shape).astype(op.output_dtype(role="float"))


def _folded(place: Tensor, extent: Dim, mode: str) -> Tensor:
    """Brings a place that is outside the image back into it."""
    if mode == "CONSTANT":
        return place
    length = place.like(extent)
    if mode == "REFLECT":
        period = 2 * length
        below = place + where(place < -period, period * (-place / period).floor(), 0)
        below = where(below < -length, below + period, -below - 1)
        above = place - period * (place / period).floor()
        above = where(above >= length, period - above - 1, above)
    elif mode == "WRAP":
        period = (length - 1).at_least(1)
        below, above = place + length * ((-place / period).floor() + 1), place - length * (place / period).floor()
    else:
        below = above = place
    return where(place < 0, below, where(place > length - 1, above, place)).at_most(length - 1).at_least(0)


@converts("ImageProjectiveTransformV2", "real:4 float:2 index:1")
@converts("ImageProjectiveTransformV3", "real:4 float:2 index:1 float:0")
def warp(op: FlexOp, source: Tensor, transforms: Tensor, size: Tensor, fill: Tensor | None = None) -> Tensor:
    batch, (height, width) = source.shape[0], op.extents(size, 2)
    op.same(transforms.shape[1], 8, "the transforms {} do not have 8 numbers each", transforms.type)
    a, b, c, d, e, f, g, h = (transforms.broadcast_to(batch, 8).at(1, i).reshape(batch, 1, 1) for i in range(8))
    rows, columns = op.iota(height).astype(F32).expand(1), op.iota(width).astype(F32)
    depth, mode = g * columns + h * rows + 1, op.choice("fill_mode", "CONSTANT", "NEAREST", "REFLECT", "WRAP")
    x = _folded((a * columns + b * rows + c) / depth, source.shape[2], mode)
    y = _folded((d * columns + e * rows + f) / depth, source.shape[1], mode)
    numbers, outside = op.iota(batch).reshape(batch, 1, 1), (fill or source.zero).astype(source.dtype)
    if op.choice("interpolation", "NEAREST", "BILINEAR") == "NEAREST":
        sampled = where(_covers(source.shape, _rounded(y), _rounded(x)), _nearest(op, source, numbers, y, x), outside)
    else:
        sampled = bilinear(op, source, numbers, y, x, outside, fades=True).astype(source.dtype)
    return where(depth.equals(0).expand(-1), outside, sampled)
