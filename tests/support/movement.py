"""Helpers for testing operators that move data, whose results are exact."""

import numpy as np

from tests.support.builder import ModelBuilder, single_op
from tests.support.differential import BUILTIN, check


def noise(shape, dtype="float32", seed=0):
    values = np.random.default_rng(seed).integers(-(2**20), 2**20, shape)
    return np.asarray(values > 0 if dtype == "bool" else values.astype(dtype))


def ints(*values):
    return np.array(values, np.int32)


def same_as_litert(name, inputs, outputs, *more_feeds, compiled=True, oracle=BUILTIN, **options):
    reference_oracle = options.pop("reference_oracle", BUILTIN)
    data, feeds = single_op(name, inputs, outputs, **options)
    oracles = {"oracle": oracle, "reference_oracle": reference_oracle}
    return check(data, feeds, *more_feeds, compiled=compiled, steps=0, rtol=0, atol=0, **oracles)


class Sketch(ModelBuilder):
    """Builds models whose stored result shapes do not matter."""

    def then(self, name, /, *operands, dtype="float32", **options):
        """A plain int is a tensor; anything else becomes a constant."""
        inputs = [operand if type(operand) is int else self.constant(operand) for operand in operands]
        return self.op(name, inputs, self.tensor((1,), dtype, signature=(-1,)), **options)

    def checked(self, outputs, *rounds, **options):
        """The compiled model, after it has been held against LiteRT."""
        self.output(*outputs)
        return check(self.build(), *rounds, oracle=BUILTIN, reference_oracle=BUILTIN, **options)


def work(model):
    """The operators that are left, apart from views."""
    return [name for name in model.ops if name != "Reshape"]
