"""MediaPipe's operators for attention on a part of an image, in version 2, and its resampler.

A transform is a 4 by 4 matrix that takes (x, y, 0, 1) in a crop to the same place in the whole image.
"""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.dtypes import F32, I32
from tflite_shim.importer.custom_options import CustomOptions
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.sampling import bilinear
from tflite_shim.importer.notation import Tensor, concat, stack

_VERSION = 2


def _options(op: FlexOp) -> CustomOptions:
    op.require(op.operator.version == _VERSION, "its version is {}, expected {}", op.operator.version, _VERSION)
    return CustomOptions(op)


def _crop_size(op: FlexOp, options: CustomOptions) -> tuple[int, int]:
    size = options.integer("output_height"), options.integer("output_width")
    op.require(min(size) > 0, "the output size {} is not positive", size)
    return size


def _transformed(op: FlexOp, transforms: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
    """The coordinates are [batch, ...], or broadcast to that."""
    op.same_shape(transforms.shape[-2:], (4, 4), "the transform {} is not 4 by 4", transforms.type)
    batch = dims.product(transforms.shape[:-2])
    cells = transforms.reshape(batch, 16, *[1] * (x.rank - 1))
    return [cells.at(1, row) * x + cells.at(1, row + 1) * y + cells.at(1, row + 3) for row in (0, 4)]


@converts("Landmarks2TransformMatrix", "float:3", prefix="")
def crop_around_landmarks(op: FlexOp, landmarks: Tensor) -> Tensor:
    """The crop holds a subset of the landmarks, and is turned so that a line between two of them has a given angle."""
    options, subset = _options(op), op.custom_options().get("subset_idxs")
    (height, width), batch = _crop_size(op, options), landmarks.shape[0]
    if not isinstance(subset, list) or not subset or not all(type(i) is int and 0 <= i < 2**31 for i in subset):
        op.fail("the option subset_idxs is no list of landmarks")
    points = landmarks.reshape(batch, dims.product(landmarks.shape[1:]) // 3, 3)
    scales = options.real("scale_x"), options.real("scale_y")
    op.require(min(scales) > 0, "the scales {} are not positive", scales)

    left, right = (points.at(1, options.integer(f"{side}_rotation_idx")) for side in ("left", "right"))
    angle = options.real("target_rotation_radians") - (right - left).at(1, 1).binary("atan2", (right - left).at(1, 0))
    cosine, sine = angle.unary("cos"), angle.unary("sin")
    x, y = (points.take(op.constant(subset, I32), 1).at(2, axis).transpose(1, 0) for axis in range(2))
    turned = cosine * x - sine * y, sine * x + cosine * y
    lows, highs = ([each.reduce(kind, 0) for each in turned] for kind in ("min", "max"))
    middle_x, middle_y = ((low + high) / 2 for low, high in zip(lows, highs, strict=True))
    step_x, step_y = scales[0] * (highs[0] - lows[0]) / width, scales[1] * (highs[1] - lows[1]) / height

    def row(along_x: Tensor, along_y: Tensor) -> list[Tensor]:
        corner = along_x * (middle_x - step_x * (width / 2)) + along_y * (middle_y - step_y * (height / 2))
        return [along_x * step_x, along_y * step_y, corner.zero, corner]

    cells = [*row(cosine, sine), *row(-sine, cosine), *map(angle.like, (0, 0, 1, 0, 0, 0, 0, 1))]
    return stack(cells, 1).reshape(batch, 4, 4)


@converts("TransformLandmarks", "float:3 float", prefix="")
def transform_landmarks(op: FlexOp, landmarks: Tensor, transforms: Tensor) -> Tensor:
    """A third coordinate stays as it is."""
    _options(op)
    depth = op.static(landmarks.shape[2])
    op.require(depth in (2, 3), "the landmarks {} do not have 2 or 3 coordinates", landmarks.type)
    moved = stack(_transformed(op, transforms, landmarks.at(2, 0), landmarks.at(2, 1)), 2)
    return concat([moved, landmarks.part(2, 2, depth - 2)], 2)


@converts("TransformTensorBilinear", "float:4 float", prefix="")
def transform_tensor(op: FlexOp, source: Tensor, transforms: Tensor) -> Tensor:
    (height, width), batch = _crop_size(op, _options(op)), source.shape[0]
    rows, columns = (op.iota(extent).astype(F32) + 0.5 for extent in (height, width))
    x, y = (
        centre - 0.5
        for centre in _transformed(op, transforms, columns.reshape(1, 1, width), rows.reshape(1, height, 1))
    )
    return bilinear(op, source, op.iota(batch).reshape(batch, 1, 1), y, x, source.zero, fades=False)


@converts("Resampler", "float:4 float:4", prefix="")
def resample(op: FlexOp, source: Tensor, places: Tensor) -> Tensor:
    """Pixels outside the image count as zero."""
    batch = source.shape[0]
    op.same_shape(places.shape, (*source.shape[:3], 2), "the places {} do not match {}", places.type, source.type)
    x, y = places.at(3, 0), places.at(3, 1)
    return bilinear(op, source, op.iota(batch).reshape(batch, 1, 1), y, x, source.zero, fades=True)
