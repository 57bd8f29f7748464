"""Models for tests of deployment, one for each kind of thing that a module does."""

from functools import cache
from pathlib import Path

import numpy as np

from tests.support.api_models import resize_and_invoke
from tests.support.builder import ModelBuilder
from tests.support.samples import sample

DIGITS = Path(__file__).parents[2] / "models/digits.tflite"
AWKWARD_NAME = 'in "put" */ %s \\ ??/ é\n'
_STRIDES = {"stride_w": 1, "stride_h": 1}


def digits():
    return DIGITS.read_bytes()


@cache
def int8_cnn():
    """Convolution, depthwise convolution, pooling and softmax on an image of [1, 8, 8, 3]."""
    b = ModelBuilder()

    def layer(name, x, weight_shape, axis, shape, **options):
        scales = np.linspace(0.001, 0.002, 8)
        weights = b.constant(np.maximum(sample(weight_shape, "int8"), -127), quant=(scales, 0, axis))
        bias = b.constant(np.arange(8, dtype=np.int32) * 50, quant=(scales * 0.05, 0, 0))
        return b.op(name, [x, weights, bias], b.tensor(shape, "int8", (0.05, -3)), **_STRIDES, **options)

    x = b.input((1, 8, 8, 3), "int8", (0.05, 7), name=AWKWARD_NAME)
    x = layer("CONV_2D", x, (8, 3, 3, 3), 0, (1, 8, 8, 8), padding="SAME", fused_activation_function="RELU")
    x = layer("DEPTHWISE_CONV_2D", x, (1, 3, 3, 8), 3, (1, 6, 6, 8), padding="VALID", depth_multiplier=1)
    window = {"filter_width": 3, "filter_height": 3, "stride_w": 3, "stride_h": 3, "padding": "VALID"}
    x = b.op("MAX_POOL_2D", [x], b.tensor((1, 2, 2, 8), "int8", (0.05, -3)), **window)
    b.output(b.op("SOFTMAX", [x], b.tensor((1, 2, 2, 8), "int8", (1 / 256, -128)), beta=1.0))
    return b.build()


@cache
def any_image():
    """Takes any batch, height and width from 3 up, so the stored shape of [1, 1, 1, 2] cannot be allocated."""
    b = ModelBuilder()
    x = b.input((1, 1, 1, 2), signature=(-1, -1, -1, 2), name="image")
    operands = [x, b.constant(sample((32, 3, 3, 2), "float32")), b.constant(sample(32, "float32"))]
    features = b.op("CONV_2D", operands, b.tensor((1, 1, 1, 32)), padding="VALID", **_STRIDES)
    window = {"filter_width": 2, "filter_height": 2, "padding": "SAME", **_STRIDES}
    b.output(b.op("MAX_POOL_2D", [features], b.tensor((1, 1, 1, 32)), **window))
    b.signature()
    return b.build()


@cache
def broadcast_sum():
    """x + y, where every axis of both is dynamic."""
    b = ModelBuilder()
    x, y = (b.input((1, 1), signature=(-1, -1), name=name) for name in "xy")
    b.output(b.op("ADD", [x, y], b.tensor((1, 1), signature=(-1, -1))))
    return b.build()


@cache
def growing_loop():
    """Doubles the length of a vector n times, so that data decides the output's shape."""
    b = ModelBuilder()
    condition, body = b.subgraph(), b.subgraph()
    inputs, (left, _), (n, x) = ([g.input((), "int32"), g.input((2,), signature=(-1,))] for g in (b, condition, body))
    results = [b.tensor((), "int32"), b.tensor((2,), signature=(-1,))]
    b.output(b.op("WHILE", inputs, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)[1])
    condition.output(condition.op("GREATER", [left, condition.constant(0)], condition.tensor((), "bool")))
    halves = [x, body.op("NEG", [x], body.tensor((2,), signature=(-1,)))]
    doubled = body.op("CONCATENATION", halves, body.tensor((4,), signature=(-1,)), axis=0)
    body.output(body.op("SUB", [n, body.constant(1)], body.tensor((), "int32")), doubled)
    return b.build()


@cache
def shared_tensors():
    """Its outputs are its input, a constant, and -x twice."""
    b = ModelBuilder()
    x = b.input((3,))
    negated = b.op("NEG", [x], b.tensor((3,)))
    b.output(x, b.constant([4, 5]), negated, negated)
    return b.build()


@cache
def sign_on_numpy():
    b = ModelBuilder()
    b.output(b.op("SIGN", [b.input((1,), "float64")], b.tensor((1,), "float64")))
    return b.build()


@cache
def distinct_squares():
    """The distinct values of x * x. In the stored modules, UNIQUE runs on NumPy."""
    b = ModelBuilder()
    squares = b.op("SQUARE", [b.input((1,), signature=(-1,))], b.tensor((1,), signature=(-1,)))
    results = [b.tensor((1,), signature=(-1,)), b.tensor((1,), "int32", signature=(-1,))]
    b.output(*b.op("UNIQUE", [squares], results, idx_out_type="INT32"))
    return b.build()


def run(interpreter, *feeds):
    """Resizes, feeds and invokes an interpreter of ours or of LiteRT, and gives all outputs."""
    resize_and_invoke(interpreter, feeds)
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@cache
def noise_and_lookups():
    """Seeded random numbers, and the operators that search."""
    b = ModelBuilder()
    x, ids = b.input((5, 2)), b.input((5,), "int32")
    b.output(b.op("RANDOM_STANDARD_NORMAL", [b.constant([3, 7])], b.tensor((3, 7)), seed=3))
    b.output(b.op("MULTINOMIAL", [x, b.constant(4)], b.tensor((5, 4), "int64"), seed=4))
    b.output(b.op("SEGMENT_SUM", [x, ids], b.tensor((1, 2), signature=(-1, 2))))
    b.output(*b.op("UNIQUE", [ids], [b.tensor((1,), "int32", signature=(-1,)), b.tensor((5,), "int32")]))
    keys = b.constant([-1, 0, 2, 7, 9])
    b.output(*b.op("HASHTABLE_LOOKUP", [ids, keys, x], [b.tensor((5, 2)), b.tensor((5,), "uint8")]))
    return b.build()
