"""Random operands for convolutions and matrix products, in each arithmetic."""

import math

import numpy as np

from iree_core.compiler.machine.target import Target
from tests.support.builder import Blocks, Const, Feed, Out, single_op

ARITHMETICS = ("float32", "int8", "uint8", "int16", "dynamic")


def runnable_targets():
    """The host, and each lower level of its architecture."""
    host = Target.host()
    names = ("x86-64-v2", "x86-64-v3", "x86-64-v4") if host.is_x86 else ("aarch64", "aarch64+dotprod")
    return [host, *(target for target in map(Target.named, names) if target.features < host.features)]


class Operands:
    """Makes operands whose results fill the range of their type, so that one wrong product shows."""

    def __init__(self, arithmetic, depth, seed=0):
        self.arithmetic, self.depth = arithmetic, max(depth, 1)
        self.rng = np.random.default_rng([seed, depth])
        self.dtype = np.dtype("float32" if arithmetic == "dynamic" else arithmetic)
        self.input_quant = {"int8": (1 / 64, -9), "uint8": (1 / 64, 117), "int16": (1 / 16384, 0)}.get(arithmetic)
        self.weight_scales = None

    def values(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":  # Small integers sum exactly in any order.
            return self.rng.integers(-8, 9, shape).astype(dtype) / 4
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min + (dtype.kind == "i"), limits.max, shape, dtype, endpoint=True)

    def input(self, shape):
        if self.arithmetic == "dynamic":
            return Feed(self.rng.uniform(-1, 2, shape).astype(np.float32))
        return Feed(self.values(shape), self.input_quant)

    def weights(self, shape, axis=0, *, constant=True, per_channel=True):
        kind, scale = Const if constant else Feed, 1 / 128 / math.sqrt(self.depth)
        if self.arithmetic.startswith("float"):
            return kind(self.values(shape))
        if self.arithmetic == "uint8" or not per_channel:
            self.weight_scales = scale
            unsigned = self.arithmetic == "uint8"
            return kind(self.values(shape, "uint8" if unsigned else "int8"), (scale, 141 if unsigned else 0))
        self.weight_scales = scale * self.rng.uniform(0.5, 1, shape[axis])
        return kind(self.values(shape, "int8"), (self.weight_scales, 0, axis))

    def bias(self, count, *, constant=True):
        kind = Const if constant else Feed
        if self.dtype.kind == "f":
            return kind(self.values(count))
        scales = self.input_quant[0] * np.atleast_1d(self.weight_scales)
        values = (self.rng.uniform(-1, 1, count) / scales).astype("int64" if self.arithmetic == "int16" else "int32")
        return kind(values, (scales, 0, 0))

    @property
    def output(self):
        quant = {"int8": (1 / 48, 5), "uint8": (1 / 48, 120), "int16": (1 / 12000, 0)}.get(self.arithmetic)
        return Out(self.dtype, quant)


def convolution(operands, image, filter_shape, stride=(1, 1), dilation=(1, 1), *, constant=True, **options):
    inputs = [operands.input(image), operands.weights(filter_shape, constant=constant)]
    return single_op(
        "CONV_2D",
        [*inputs, operands.bias(filter_shape[0], constant=constant)],
        operands.output,
        stride_h=stride[0],
        stride_w=stride[1],
        dilation_h_factor=dilation[0],
        dilation_w_factor=dilation[1],
        **{"padding": "SAME", **options},
    )


def matrix(b, kind, shape):
    """Adds constant weights of a `kind` such as "int8 offset" or "int4 blocks 32" to a model."""
    rng, (dtype, *form) = np.random.default_rng(0), kind.split()
    reach = 8 if dtype == "int4" else 128
    values = rng.integers(-reach + (dtype == "int8"), reach, shape).astype(np.int8)
    if "blocks" in form:
        size = int(form[1])
        # Powers of two, because XNNPACK rounds the scales of blocks to bfloat16.
        scales = np.exp2(rng.integers(-3, 0, (shape[0], shape[1] // size))).astype(np.float16) / np.float16(reach)
        return b.constant(values, dtype, Blocks(scales, size))
    scales = rng.uniform(0.1, 0.2, 1 if "tensor" in form else shape[0]) / reach
    return b.constant(values, dtype, (scales, rng.integers(-128, 128, len(scales)) * bool(form), 0))
