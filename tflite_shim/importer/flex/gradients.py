"""The gradients of activations, broadcasts and losses, and batch normalisation in both directions."""

from __future__ import annotations

from collections.abc import Callable

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.reduction import ReduceKind
from iree_core.dtypes import I32
from tflite_shim.importer.flex.elementwise import SELU_ALPHA, SELU_SCALE
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.reductions import softmax_of
from tflite_shim.importer.flex.windows import Format
from tflite_shim.importer.notation import Tensor, where


def _masked(gradient: Tensor, result: Tensor) -> Tensor:
    """A gradient of zero stays so at a pole, which is how `tf.where` hides one."""
    return where(gradient.equals(0), 0, result)


# Some take the gradient and then an input x or a result y; the others take the result first.
_ACTIVATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EluGrad": lambda gradient, y: where(y < 0, gradient * (y + 1), gradient),
    "InvGrad": lambda y, gradient: _masked(gradient, -gradient * y * y),
    "ReciprocalGrad": lambda y, gradient: _masked(gradient, -gradient * y * y),
    "Relu6Grad": lambda gradient, x: gradient * ((x > 0) & (x < 6)).astype(x.dtype),
    "ReluGrad": lambda gradient, x: gradient * (x > 0).astype(x.dtype),
    "RsqrtGrad": lambda y, gradient: _masked(gradient, -0.5 * (gradient * y) * (y * y)),
    "SeluGrad": lambda gradient, y: gradient * where(y >= 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),
    "SigmoidGrad": lambda y, gradient: gradient * y * (1 - y),
    "SoftplusGrad": lambda gradient, x: gradient * x.unary("logistic"),
    "SoftsignGrad": lambda gradient, x: gradient / (abs(x) + 1).unary("square"),
    "SqrtGrad": lambda y, gradient: _masked(gradient, 0.5 * gradient / y),
    "TanhGrad": lambda y, gradient: gradient * (1 - y * y),
}


@converts(" ".join(_ACTIVATIONS), "float float")
def activation_gradient(op: FlexOp, *operands: Tensor) -> Tensor:
    return _ACTIVATIONS[op.name](*op.alike(*operands))


@converts("LeakyReluGrad", "float float")
def leaky_relu_gradient(op: FlexOp, *operands: Tensor) -> Tensor:
    gradient, x = op.alike(*operands)
    return where(x > 0, gradient, gradient * op.real("alpha", 0.2))


@converts("BiasAddGrad", "real")
def bias_gradient(op: FlexOp, gradient: Tensor) -> Tensor:
    op.require(gradient.rank >= 2, "the gradient {} must be at least a matrix", gradient.type)
    channels = 1 if op.choice("data_format", "NHWC", "NCHW") == "NCHW" else gradient.rank - 1
    return gradient.sum(*(axis for axis in range(gradient.rank) if axis != channels))


@converts("BroadcastGradientArgs", "index:1 index:1")
def broadcast_axes(op: FlexOp, *shapes: Tensor) -> list[Tensor]:
    """The axes along which each of two operands is repeated."""
    given = [shape.dims() for shape in shapes]
    rank = max(map(len, given))
    left, right = ([*[1] * (rank - len(shape)), *shape] for shape in given)
    ones = [[_settled(op, dims.equal(extent, 1)) for extent in shape] for shape in (left, right)]
    for a, b, *flags in zip(left, right, *ones, strict=True):
        op.require(dims.any_of(dims.equal(a, b), *flags), "the shapes {} and {} are not broadcastable", *given)
    differ = 1 - dims.all_of(len(given[0]) == len(given[1]), *map(dims.equal, *ones))  # Equal shapes have no such axes.
    if not dims.is_static(*ones[0], *ones[1]) and _only_sums_read(op):
        # A sum along an extent of 1 changes nothing, so data need only decide where the other extent may be larger.
        differ = 1
        ones = [
            [0 if not dims.is_static(own) and (a == b or other == 1) else own for own, other, a, b in rows]
            for rows in (zip(*pair, left, right, strict=True) for pair in (ones, ones[::-1]))
        ]
    ranks = op.scope.entry_scope.ranks
    return [
        Tensor(op.builder, ranks.list_of_axes([dims.all_of(flag, differ) for flag in flags], shape.dtype))
        for shape, flags in zip(shapes, ones, strict=True)
    ]


def _settled(op: FlexOp, condition: Dim) -> Dim:
    return condition if dims.hint(condition) is None else int(op.guard(condition))


def _only_sums_read(op: FlexOp) -> bool:
    subgraph, results = op.scope.subgraph, set(op.operator.outputs)
    readers = {each.name for each in subgraph.operators if not results.isdisjoint(each.inputs)}
    return results.isdisjoint(subgraph.outputs) and readers <= {"SUM", "FlexSum"}


@converts("SoftmaxCrossEntropyWithLogits", "float:2 float:2")
def cross_entropy(op: FlexOp, logits: Tensor, labels: Tensor) -> list[Tensor]:
    logits = logits.broadcast_to(*op.broadcast(logits.shape, labels.shape))
    return [(labels * -softmax_of(op, logits, logarithm=True)).sum(1), softmax_of(op, logits) - labels]


@converts("SparseSoftmaxCrossEntropyWithLogits", "float:2 index:1")
def sparse_cross_entropy(op: FlexOp, logits: Tensor, labels: Tensor) -> list[Tensor]:
    losses = -softmax_of(op, logits, logarithm=True).take(labels, axis=1, batch_dims=1)
    is_label = labels.astype(I32).expand(1).equals(op.iota(logits.shape[1]))
    return [losses, softmax_of(op, logits) - is_label.astype(logits.dtype)]


def _by_channel(op: FlexOp, x: Tensor, *vectors: Tensor) -> tuple[Format, Tensor]:
    """The operator's format, and the input as rows of channels."""
    op.require_rank(x.type, 4, 5)
    layout = Format(op, x.rank)
    *pixels, channels = (x := layout.channels_last(x)).shape
    for vector in vectors:
        channels = op.same(channels, vector.size, "{} does not have {} channels", vector.type, channels)
    return layout, x.reshape(*pixels, channels)


def _over_pixels(x: Tensor, kind: ReduceKind) -> Tensor:
    return x.reduce(kind, *range(x.rank - 1))


@converts("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", "float float:1 float:1 float:1 float:1")
def batch_norm(op: FlexOp, x: Tensor, scale: Tensor, offset: Tensor, *running: Tensor) -> list[Tensor]:
    """After the result come the running mean and variance, then those that the gradient needs."""
    layout, x = _by_channel(op, x, scale, offset)
    (mean, variance), rate = running, op.real("exponential_avg_factor", 1)
    if op.flag("is_training", True):
        mean, count = _over_pixels(x, "mean"), x.like(dims.product(x.shape[:-1]))
        variance = _over_pixels((x - mean).unary("square"), "mean")
        latest = mean, variance * (count / (count - 1).at_least(1))
        running = tuple(
            new if rate == 1 else (1 - rate) * old + rate * new for old, new in zip(running, latest, strict=True)
        )
    y = (x - mean) * ((variance + op.real("epsilon", 1e-4)).unary("rsqrt") * scale) + offset
    return [layout.restored(y), *running, mean, variance, *[scale.zero] * op.name.endswith("V3")]


@converts("FusedBatchNormGrad FusedBatchNormGradV2", "float float float:1 float:1 float:1")
@converts("FusedBatchNormGradV3", "float float float:1 float:1 float:1 float")
def batch_norm_gradient(op: FlexOp, gradient: Tensor, x: Tensor, scale: Tensor, *saved: Tensor) -> list[Tensor]:
    mean, variance = saved[:2]
    (layout, gradient), (_, x) = (_by_channel(op, each, scale, mean, variance) for each in op.alike(gradient, x))
    inverse, centred = (variance + op.real("epsilon", 1e-4)).unary("rsqrt"), x - mean
    by_offset, by_scale = _over_pixels(gradient, "sum"), _over_pixels(gradient * centred, "sum") * inverse
    if op.flag("is_training", True):
        count = dims.product(x.shape[:-1])
        gradient = gradient - by_offset / count - centred * (by_scale * inverse / count)
    unused = scale.zero.broadcast_to(0)
    return [layout.restored(gradient * (scale * inverse)), by_scale, by_offset, unused, unused]
