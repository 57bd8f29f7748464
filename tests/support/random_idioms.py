"""Runs of operators that rewrites look for, and that chance alone would seldom put together."""

import math

import numpy as np

from tests.support import random_operators as ops
from tests.support.random_graphs import CHANNELS, need
from tests.support.random_operators import with_axis


def scalar(g, value):
    return g.b.constant(np.float32(value))


def mean(g, x, axes):
    need((x.shapes[:, axes] > 0).all())
    shapes = with_axis(x.shapes, axes, 1)
    return g.keep(g.compute("MEAN", [x, g.integers(axes)], shapes, x.dtype, x.peak, x.error, keep_dims=True))


def permuted(g, x, order):
    return g.keep(g.move("TRANSPOSE", [x, g.integers(order)], x, x.shapes[:, order]))


def inverted_residual(g, x):
    expanded = g.keep(ops.convolution(g, x, plain=1))
    filtered = g.keep(ops.depthwise(g, expanded, plain=g.pick((3, 5, None))))
    projected = g.keep(ops.convolution(g, filtered, plain=1, units=x.fixed(3)))
    return ops.binary(g, projected, "ADD", x) if np.array_equal(projected.shapes, x.shapes) else ops.unary(g, projected)


def basic_block(g, x):
    inner = g.keep(ops.convolution(g, x, plain=3, units=g.pick(CHANNELS[7:])))
    return ops.binary(g, g.keep(ops.convolution(g, inner, plain=g.pick((3, 3, 5)), units=x.fixed(3))), "ADD", x)


def squeeze_and_excite(g, x):
    need(x.rank == 4)
    gate = g.keep(ops.convolution(g, mean(g, x, [1, 2]), plain=1, units=x.fixed(3)))
    return ops.binary(g, x, "MUL", g.keep(ops.squash(g, gate, "LOGISTIC")))


def decoder_step(g, x):
    joined = g.keep(ops.resize(g, x))
    if g.chance(0.7):
        skip = g.input(with_axis(joined.shapes, 3, g.pick(CHANNELS)), x.dtype, x.quant)
        shapes = with_axis(joined.shapes, 3, joined.shapes[:, 3] + skip.shapes[:, 3])
        like = joined._replace(peak=max(joined.peak, skip.peak))
        joined = g.keep(g.move("CONCATENATION", [joined, skip][:: g.pick((1, -1))], like, shapes, axis=3))
    return ops.convolution(g, joined, plain=g.pick((1, 1, 3)))


def padded_window(g, x):
    need(x.rank == 4)
    return g.pick((ops.convolution, ops.depthwise, ops.pool))(g, g.keep(ops.pad(g, x)))


def channels_first(g, x):
    need(x.rank == 4)
    y = permuted(g, x, [0, 3, 1, 2])
    for _ in range(g.pick((1, 2, 3))):
        y = g.keep(g.pick((ops.binary, ops.unary, ops.pad, ops.concatenation, ops.strided_slice, ops.squash))(g, y))
    need(y.rank == 4)
    return g.move("TRANSPOSE", [y, g.integers([0, 2, 3, 1])], y, y.shapes[:, [0, 2, 3, 1]])


def normalization(g, x):
    """Layer or RMS norm. The large epsilon keeps it from magnifying errors."""
    need(x.quant is None and x.rank > 1 and x.peak < 4)
    axes = g.pick(([x.rank - 1], [x.rank - 1], list(range(1, x.rank)), [1]))

    def step(name, operands, shapes, peak=4.0):
        return g.keep(g.compute(name, operands, shapes, x.dtype, peak, 8 * x.error + 1e-4))

    centered = step("SUB", [x, mean(g, x, axes)], x.shapes) if g.chance(0.6) else x
    variance = mean(g, step("MUL", [centered, centered], x.shapes), axes)
    shifted = step("ADD", [variance, scalar(g, 0.5)], variance.shapes)
    return ops.binary(g, step("MUL", [centered, step("RSQRT", [shifted], shifted.shapes)], x.shapes), "MUL")


def attention(g, x):
    need(x.quant is None and x.rank >= 3)
    swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    query, key, value = (g.keep(ops.fully_connected(g, x, units)) for units in [g.pick(CHANNELS)] * 2 + [None])
    if x.rank == 4 and g.chance(0.6):
        query, key, value = (permuted(g, y, [0, 2, 1, 3]) for y in (query, key, value))
    shapes, root = with_axis(query.shapes, -1, query.shapes[:, -2]), math.sqrt(query.fixed(-1))
    adjoint, peak, error = g.chance(0.5), query.peak**2, 2 * query.peak * query.error
    operands = [query, key if adjoint else permuted(g, key, swapped)]
    scores = g.keep(g.compute("BATCH_MATMUL", operands, shapes, x.dtype, peak * root, error * root, adj_y=adjoint))
    scores = g.keep(g.compute("MUL", [scores, scalar(g, 1 / root)], shapes, x.dtype, peak, scores.error / root))
    if g.chance(0.6):
        mask = ops.partner(g, scores)
        need(np.array_equal(ops.broadcast_shapes(scores, mask), shapes))
        scores = g.keep(g.compute("ADD", [scores, mask], shapes, x.dtype, peak + mask.peak, scores.error + mask.error))
    weights = g.keep(ops.squash(g, scores, "SOFTMAX"))
    error = value.error + 2 * weights.error * value.peak
    result = g.compute("BATCH_MATMUL", [weights, value], value.shapes, x.dtype, value.peak, error)
    return ops.transpose(g, g.keep(result)) if g.chance(0.5) else result


IDIOMS = (inverted_residual, basic_block, squeeze_and_excite, decoder_step, padded_window, channels_first)
OPERATORS = (*ops.SIMPLE_OPERATORS, *(ops.convert, ops.loop, normalization, attention) * 2, *IDIOMS)
