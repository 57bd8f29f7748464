"""Random recurrent layers in each number format: "float", "hybrid", "hybrid_uint8" and "int8"."""

from dataclasses import dataclass

import numpy as np

from tests.support.builder import Const, Feed, Out, Variable, single_op

INPUT_QUANT = (1 / 60, -7)
HIDDEN_QUANT = (1 / 140, 5)


class Layers:
    """Makes the operands of recurrent operators."""

    def __init__(self, form, seed=0):
        self.form, self.rng = form, np.random.default_rng(seed)
        self.is_integer = form == "int8"

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def values(self, *shape):
        return self.rng.integers(-128, 128, shape).astype(np.int8) if self.is_integer else self.normal(*shape)

    def input(self, *shape):
        return Feed(self.values(*shape), INPUT_QUANT if self.is_integer else None)

    def output(self):
        return Out("int8", HIDDEN_QUANT) if self.is_integer else Out("float32")

    def weights(self, *shape, integer_type=np.int8):
        real = self.normal(*shape) / np.float32(np.sqrt(shape[-1]))
        if self.form == "float":
            return Const(real)
        dtype = integer_type if self.is_integer else np.int8
        scale = np.abs(real).max() / np.iinfo(dtype).max
        stored = np.round(real / scale).astype(dtype)
        return Const(stored.view(np.uint8) if self.form == "hybrid_uint8" else stored, (scale, 0))

    def bias(self, units):
        if self.is_integer:
            return Const(self.rng.integers(-5000, 5000, units).astype(np.int32), (1e-4, 0))
        return Const(self.normal(units))

    def norm(self, units):
        real = self.rng.uniform(0.5, 1.5, units).astype(np.float32)
        return Const((real * 20000).astype(np.int16), (1 / 20000, 0)) if self.is_integer else Const(real)


@dataclass
class Cell:
    """The structure of an LSTM. With a `projection` it has that many outputs."""

    units: int = 20
    coupled: bool = False
    peephole: bool = False
    projection: int = 0
    projection_bias: bool = True
    norm: bool = False
    diagonal: bool = False
    exponent: int = -11

    def per_gate(self, make):
        return [None if self.coupled else make(), make(), make(), make()]

    def weights(self, layers, depth):
        units, width = self.units, self.projection or self.units
        peepholes = self.per_gate(lambda: layers.weights(units, integer_type=np.int16))[:3]
        return [
            *self.per_gate(lambda: layers.weights(units, depth)),
            *self.per_gate(lambda: Const(layers.normal(units)) if self.diagonal else layers.weights(units, width)),
            *(peepholes if self.peephole else [None] * 3),
            *self.per_gate(lambda: layers.bias(units)),
            layers.weights(width, units) if self.projection else None,
            layers.bias(width) if self.projection and self.projection_bias else None,
        ]

    def state(self, layers, batch):
        hidden, cell = (batch, self.projection or self.units), (batch, self.units)
        if layers.is_integer:
            return [Variable(hidden, "int8", HIDDEN_QUANT), Variable(cell, "int16", (2.0**self.exponent, 0))]
        return [Variable(hidden), Variable(cell)]


def lstm_model(layers, cell, shape, *, time_major=False, intermediates=None, **options):
    """LSTM for an input of rank 2, or else UNIDIRECTIONAL_SEQUENCE_LSTM."""
    norms = cell.per_gate(lambda: layers.norm(cell.units)) if cell.norm else []
    state = cell.state(layers, shape[1 if time_major else 0])
    inputs = [layers.input(*shape), *cell.weights(layers, shape[-1]), *state, *norms]
    if intermediates is None and layers.is_integer:
        gates = [Out("int16", (scale, 0)) for scale in (3e-4, 4e-4, 5e-4, 6e-4)]
        intermediates = [*gates, Out("int8", (1 / 170, -9) if cell.projection else HIDDEN_QUANT)]
    options = {"fused_activation_function": "TANH", **options}
    if len(shape) == 3:
        options["time_major"] = time_major
    name = "LSTM" if len(shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return single_op(name, inputs, layers.output(), intermediates=intermediates or (), **options)
