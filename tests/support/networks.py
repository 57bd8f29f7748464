"""Builds float convolutional networks, layer by layer."""

import numpy as np

from tests.support.builder import ModelBuilder


class Network:
    """Each method takes and gives the numbers of tensors. Weights keep the magnitude of their inputs."""

    def __init__(self, shape, seed=0, bias=0.3):
        self.b, self.rng, self.bias = ModelBuilder(), np.random.default_rng(seed), bias
        self.x = self.b.input(shape)

    def shape(self, x):
        return tuple(self.b.graph.tensors[x].shape)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def sample(self):
        return self.normal(*self.shape(self.x))

    def finish(self, *outputs):
        self.b.output(*outputs)
        return self.b.build()

    def conv(self, x, channels, size=1, weights=None, **options):
        depth = self.shape(x)[3]
        weights = self.normal(channels, size, size, depth) / (size * depth**0.5) if weights is None else weights
        return self._filter("CONV_2D", x, weights, channels, **options)

    def depthwise(self, x, size=3, multiplier=1, weights=None, **options):
        channels = self.shape(x)[3] * multiplier
        weights = self.normal(1, size, size, channels) / size if weights is None else weights
        return self._filter("DEPTHWISE_CONV_2D", x, weights, channels, depth_multiplier=multiplier, **options)

    def max_pool(self, x, size=2, stride=2, activation="NONE"):
        window = {"filter_height": size, "filter_width": size}
        return self._windowed("MAX_POOL_2D", [x], self.shape(x)[3], stride, activation, **window)

    def op(self, name, x, *others, **options):
        """Elementwise. Arrays are constants."""
        operands = [self.b.constant(np.float32(each)) if isinstance(each, np.ndarray) else each for each in others]
        return self.b.op(name, [x, *operands], self.b.tensor(self.shape(x)), **options)

    def pad_channels(self, x, channels):
        *outer, depth = self.shape(x)
        paddings = self.b.constant(np.int32([[0, 0]] * 3 + [[0, channels - depth]]))
        return self.b.op("PAD", [x, paddings], self.b.tensor((*outer, channels)))

    def _filter(self, name, x, weights, channels, stride=1, dilation=1, activation="NONE", **options):
        constants = [self.b.constant(np.float32(each)) for each in (weights, self.bias * self.normal(channels))]
        options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
        return self._windowed(name, [x, *constants], channels, stride, activation, **options)

    def _windowed(self, name, inputs, channels, stride, activation, **options):
        images, *extents, _ = self.shape(inputs[0])
        result = self.b.tensor((images, *(-(-extent // stride) for extent in extents), channels))
        options |= {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        return self.b.op(name, inputs, result, padding="SAME", **options)
