"""The operators of `random_graphs`. Each takes the graph and a tensor, and gives a new tensor or is `Unsuitable`."""

import math

import numpy as np

from tests.support.random_graphs import CHANNELS, ROUNDS, ZERO_POINTS, Graph, need

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
LAYER_GAIN = 1.5  # On errors, for weights of about unit norm.


def with_axis(shapes, axis, extents):
    changed = shapes.copy()
    changed[:, axis] = extents
    return changed


def window(g, x, dilates=True, plain=None):
    """A filter's size, the result's shapes, and the options. `plain` is the side of a filter that keeps the shape."""
    need(x.rank == 4)
    if plain:
        return (plain, plain), x.shapes, {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    size = g.pick(((1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (2, 2), (5, 5), (1, 3), (4, 1)))
    strides = g.pick(((1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (1, 2), (3, 1)))
    dilations = g.pick(((1, 1),) * 5 + ((2, 2), (1, 3))) if dilates else (1, 1)
    padding = g.pick(("SAME", "SAME", "VALID"))
    reach = (np.array(size) - 1) * dilations if padding == "VALID" else 0
    need((x.shapes[:, 1:3] > reach).all() or padding == "SAME")
    shapes = with_axis(x.shapes, slice(1, 3), -((reach - x.shapes[:, 1:3]) // strides))
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    if dilates:
        options.update(dilation_h_factor=dilations[0], dilation_w_factor=dilations[1])
    return size, shapes, options


def weights(g, x, shape, axis):
    """Weights and a bias."""
    channels = shape[axis]
    gain = 1.3 / math.sqrt(math.prod(shape) // channels)
    bias = g.values(channels, "float32") * np.float32(x.peak / 4)
    if x.quant is None:
        return g.b.constant(g.values(shape, "float32") * np.float32(gain)), g.b.constant(bias)
    scales = g.rng.uniform(0.7, 1, channels if x.dtype == "int8" else 1).astype(np.float32) * np.float32(gain / 127)
    stored = g.b.constant(
        np.maximum(g.values(shape, x.dtype), -127 * (x.dtype == "int8")), quant=(scales, ZERO_POINTS[x.dtype], axis)
    )
    bias_scales = scales * np.float32(x.quant[0])
    return stored, g.b.constant((bias / bias_scales).astype(np.int32), quant=(bias_scales, 0))


def layer(g, name, operands, x, shapes, **options):
    options["fused_activation_function"] = g.pick(ACTIVATIONS)
    return g.compute(name, operands, shapes, x.dtype, x.peak * 1.2, x.error * LAYER_GAIN, **options)


def convolution(g, x, plain=None, units=None):
    size, shapes, options = window(g, x, plain=plain)
    units = units or g.pick(CHANNELS)
    operands = [x, *weights(g, x, (units, *size, x.fixed(3)), 0)]
    return layer(g, "CONV_2D", operands, x, with_axis(shapes, 3, units), **options)


def depthwise(g, x, plain=None):
    size, shapes, options = window(g, x, plain=plain)
    multiplier = g.pick((1, 1, 1, 1, 2, 3))
    units = x.fixed(3) * multiplier
    operands = [x, *weights(g, x, (1, *size, units), 3)]
    return layer(
        g, "DEPTHWISE_CONV_2D", operands, x, with_axis(shapes, 3, units), depth_multiplier=multiplier, **options
    )


def transposed_convolution(g, x):
    need(x.rank == 4)
    size, stride, units = g.pick((2, 3, 4)), g.pick((1, 2, 2)), g.pick(CHANNELS[:8])
    shape = [x.fixed(0), x.fixed(1) * stride, x.fixed(2) * stride, units]
    stored, bias = weights(g, x, (units, size, size, x.fixed(3)), 0)
    options = {"padding": "SAME", "stride_h": stride, "stride_w": stride}
    return layer(g, "TRANSPOSE_CONV", [g.integers(shape), stored, x, bias], x, np.tile(shape, (ROUNDS, 1)), **options)


def fully_connected(g, x, units=None):
    need(x.rank >= 2)
    units = units or g.pick((*CHANNELS, x.fixed(-1)))
    operands = [x, *weights(g, x, (units, x.fixed(-1)), 0)]
    return layer(g, "FULLY_CONNECTED", operands, x, with_axis(x.shapes, -1, units), keep_num_dims=True)


def matmul(g, x):
    need(x.rank >= 2 and x.dtype != "uint8")
    adjoint = g.chance(0.5)
    inner, outer = (-1, -2) if adjoint else (-2, -1)
    fitting = [
        y
        for y in g.tensors
        if (y.dtype, y.rank) == (x.dtype, x.rank)
        and np.array_equal(y.shapes[:, :-2], x.shapes[:, :-2])
        and np.array_equal(y.shapes[:, inner], x.shapes[:, -1])
    ]
    y = g.pick(fitting) if fitting else g.constant((g.pick(CHANNELS), x.fixed(-1))[:: 1 if adjoint else -1], x.dtype)
    depth = max(x.shapes[:, -1].max(), 1)
    peak, error = x.peak * y.peak * math.sqrt(depth), (x.error * y.peak + y.error * x.peak) * math.sqrt(depth) * 2
    return g.compute(
        "BATCH_MATMUL", [x, y], with_axis(x.shapes, -1, y.shapes[:, outer]), x.dtype, peak, error, adj_y=adjoint
    )


def pool(g, x):
    size, shapes, options = window(g, x, dilates=False)
    options.update(filter_height=size[0], filter_width=size[1], fused_activation_function=g.pick(ACTIVATIONS))
    return g.compute(
        g.pick(("MAX_POOL_2D", "AVERAGE_POOL_2D")), [x], shapes, x.dtype, x.peak, x.error, x.quant, **options
    )


def broadcast_shapes(x, y):
    try:
        return np.array([np.broadcast_shapes(tuple(a), tuple(b)) for a, b in zip(x.shapes, y.shapes, strict=True)], int)
    except ValueError:
        return None


def partner(g, x):
    """A tensor, a constant or a new input that broadcasts against `x`."""
    fitting = [y for y in g.tensors if y.dtype == x.dtype and broadcast_shapes(x, y) is not None]
    if fitting and g.chance(0.55):
        return g.pick(fitting)
    shapes = np.where(g.rng.random(x.rank) < g.pick((0.2, 0.6, 1)), 1, x.shapes)[:, g.rng.integers(x.rank + 1) :]
    if g.b is g.model and g.chance(0.3):
        return g.input(shapes, x.dtype)
    return g.constant(tuple(np.where((shapes == shapes[0]).all(axis=0), shapes[0], 1)), x.dtype)


def binary(g, x, name=None, y=None):
    name = name or g.pick(("ADD", "ADD", "ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"))
    need(x.quant is None or name in ("ADD", "SUB", "MUL"))
    y = y or partner(g, x)
    need(broadcast_shapes(x, y) is not None)
    peak, error = x.peak + y.peak, x.error + y.error
    if name == "MUL":
        peak, error = x.peak * y.peak, x.error * y.peak + y.error * x.peak
    elif name == "SQUARED_DIFFERENCE":
        peak, error = peak**2, 2 * peak * error
    options = {"fused_activation_function": g.pick(ACTIVATIONS)} if name in ("ADD", "SUB", "MUL") else {}
    return g.compute(name, [x, y][:: g.pick((1, -1))], broadcast_shapes(x, y), x.dtype, peak, error, **options)


def unary(g, x):
    name = g.pick(("RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU", "NEG", "ABS"))
    need(x.quant is None or name not in ("NEG", "ABS"))
    options = {"alpha": 0.2} if name == "LEAKY_RELU" else {}
    return g.compute(name, [x], x.shapes, x.dtype, x.peak, x.error * (1.5 if name == "HARD_SWISH" else 1), **options)


def squash(g, x, name=None):
    name = name or g.pick(("LOGISTIC", "TANH", "SOFTMAX"))
    need(x.rank > 0)
    quant = x.quant and ((1 / 128, ZERO_POINTS[x.dtype]) if name == "TANH" else (1 / 256, ZERO_POINTS[x.dtype] - 128))
    options = {"beta": g.pick((1.0, 0.5))} if name == "SOFTMAX" else {}
    return g.compute(name, [x], x.shapes, x.dtype, 1.0, x.error, quant, **options)


def convert(g, x):
    if x.quant and g.chance(0.6):
        return g.compute("DEQUANTIZE", [x], x.shapes, "float32", x.peak, x.error)
    need(x.quant or g.chance(0.3))
    return g.compute("QUANTIZE", [x], x.shapes, g.pick(("int8", "uint8")), x.peak, x.error)


def reduction(g, x):
    need(x.rank > 0)
    name, keeps = g.pick(("MEAN", "MEAN", "SUM", "REDUCE_MAX")), g.chance(0.7)
    axes = g.pick(([x.rank - 1], list(range(1, x.rank - 1)), np.flatnonzero(g.rng.random(x.rank) < 0.4).tolist()))
    need(axes and (x.shapes[:, axes] > 0).all())
    shapes = with_axis(x.shapes, axes, 1) if keeps else np.delete(x.shapes, axes, axis=1)
    count = x.shapes[:, axes].prod(axis=1).max() if name == "SUM" else 1
    quant = x.quant if name == "REDUCE_MAX" else None
    return g.compute(
        name, [x, g.integers(axes)], shapes, x.dtype, x.peak * count, x.error * count, quant, keep_dims=keeps
    )


def resize(g, x):
    need(x.rank == 4 and (x.shapes[:, 1:3] > 0).all())
    size = g.pick((x.shapes[0, 1:3] * 2, g.rng.integers(1, 12, 2)))
    options = g.pick(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    operands, shapes = [x, g.integers(size)], with_axis(x.shapes, slice(1, 3), size)
    if g.chance(0.5):
        return g.move("RESIZE_NEAREST_NEIGHBOR", operands, x, shapes, **options)
    return g.compute("RESIZE_BILINEAR", operands, shapes, x.dtype, x.peak, x.error, x.quant, **options)


def pad(g, x):
    need(x.rank > 0)
    padded = (np.arange(x.rank) % 3 != 0) if g.chance(0.6) else g.rng.random(x.rank) < 0.5
    paddings = g.rng.integers(0, 3, (x.rank, 2)) * padded[:, None]
    operands, shapes = [x, g.integers(paddings)], x.shapes + paddings.sum(axis=1)
    if g.chance(0.15) and (x.shapes > paddings.max(axis=1)).all():
        return g.move("MIRROR_PAD", operands, x, shapes, mode=g.pick(("REFLECT", "SYMMETRIC")))
    if g.chance(0.2):
        return g.move("PADV2", [*operands, g.constant((), x.dtype, x.quant)], x, shapes)
    return g.move("PAD", operands, x, shapes)


def strided_slice(g, x):
    need(x.rank > 0)
    far = 1000
    cuts = ((1, far, 1), (0, -1, 1), (0, 1, 1), (0, 2, 1), (1, -1, 1), (-2, far, 1), (0, far, 2), (-1, -far, -1))
    chosen = [g.pick(cuts) if g.chance(0.35) else (0, far, 1) for _ in range(x.rank)]
    shapes = np.array([[len(range(n)[slice(*cut)]) for n, cut in zip(s, chosen, strict=True)] for s in x.shapes])
    need(shapes[0].all())
    return g.move("STRIDED_SLICE", [x, *map(g.integers, zip(*chosen, strict=True))], x, shapes)


def concatenation(g, x):
    need(x.rank > 0)
    axis = g.pick((x.rank - 1, int(g.rng.integers(x.rank))))
    rest = with_axis(x.shapes, axis, 0)
    alike = [y for y in g.tensors if (y.dtype, y.quant, y.rank) == (x.dtype, x.quant, x.rank)]
    fitting = [y for y in alike if np.array_equal(with_axis(y.shapes, axis, 0), rest)]
    parts = [x, *(g.pick([x, *fitting, *fitting]) for _ in range(g.pick((1, 1, 2))))][:: g.pick((1, -1))]
    like = x._replace(peak=max(y.peak for y in parts), error=max(y.error for y in parts))
    return g.move("CONCATENATION", parts, like, with_axis(rest, axis, sum(y.shapes[:, axis] for y in parts)), axis=axis)


def transpose(g, x):
    need(x.rank > 1)
    order = g.pick(([0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)], g.rng.permutation(x.rank)))
    return g.move("TRANSPOSE", [x, g.integers(order)], x, x.shapes[:, order])


def reshape(g, x):
    need(x.rank > 0)
    axis = int(g.rng.integers(x.rank))
    if g.chance(0.3):
        return g.move("EXPAND_DIMS", [x, g.integers(axis)], x, np.insert(x.shapes, axis, 1, axis=1))
    if g.chance(0.3) and x.fixed(axis) % 2 == 0:
        shapes = np.insert(with_axis(x.shapes, axis, x.fixed(axis) // 2), axis + g.pick((0, 1)), 2, axis=1)
    else:
        need(axis > 0)
        shapes = np.delete(with_axis(x.shapes, axis, x.shapes[:, axis - 1] * x.shapes[:, axis]), axis - 1, axis=1)
    varies = (shapes != shapes[0]).any(axis=0)
    need(varies.sum() <= 1 and shapes[0].all())
    return g.move("RESHAPE", [x, g.integers(np.where(varies, -1, shapes[0]))], x, shapes)


def gather(g, x):
    need(x.rank > 0)
    axis = int(g.rng.integers(x.rank))
    need(x.shapes[:, axis].all())
    indices = g.rng.integers(x.shapes[:, axis].min(), size=g.pick((1, 3, 6)))
    return g.move("GATHER", [x, g.integers(indices)], x, with_axis(x.shapes, axis, len(indices)), axis=axis)


def tile(g, x):
    need(x.rank > 0)
    multiples = [g.pick((1, 1, 1, 2, 3)) for _ in range(x.rank)]
    return g.move("TILE", [x, g.integers(multiples)], x, x.shapes * multiples)


def loop(g, x):
    """A WHILE whose body computes on the carried tensors, passes them through or swaps them."""
    need(g.b is g.model and x.quant is None and x.error < 1e-4 * x.peak)
    carried = [x, g.pick([y for y in g.tensors if _same_type(x, y) and y.error < 1e-4 * y.peak])]
    condition, body = g.model.subgraph(), Graph(g.rng, g.model, g.model.subgraph(), SIMPLE_OPERATORS)
    trips = g.pick((0, 1, 2, 3))
    counter = condition.input((), "int32")
    condition.output(condition.op("LESS", [counter, condition.constant(trips)], condition.tensor((), "bool")))
    counter = body.b.input((), "int32")
    peak, error = max(y.peak for y in carried), max(y.error for y in carried) + x.peak * 1e-5
    for y in carried:
        condition.input(y.shapes[0])
        body.tensors.append(body.input(y.shapes, y.dtype, peak=peak, error=error))
    body.grow(g.pick((1, 3, 5)))
    fitting = [y for y in body.tensors if _same_type(x, y) and y.peak <= 2.5 * peak]
    results = [fitting[-1], g.pick(fitting)][:: g.pick((1, -1))]
    next_counter = body.b.op("ADD", [counter, body.b.constant(1)], body.b.tensor((), "int32"))
    body.b.output(next_counter, *(y.index for y in results))
    outputs = [g.b.tensor((), "int32"), *(g.b.tensor(y.shapes[0]) for y in carried)]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.b.index}
    g.b.op("WHILE", [g.integers(0), *(y.index for y in carried)], outputs, **options)
    error *= (2 * max(y.error for y in results) / error) ** trips
    peak *= max(1, *(y.peak / peak for y in results)) ** trips
    g.tensors.append(x._replace(index=outputs[1], peak=peak, error=error))
    return x._replace(index=outputs[2], peak=peak, error=error)


def _same_type(x, y):
    return x.dtype == y.dtype and np.array_equal(x.shapes, y.shapes)


SIMPLE_OPERATORS = (
    *(binary,) * 6,
    *(convolution,) * 4,
    *(depthwise, transpose, concatenation, pad, strided_slice, unary, squash, reduction, reshape) * 2,
    *(transposed_convolution, fully_connected, matmul, pool, resize, gather, tile),
)
