"""Random numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.core import Resource
from iree_core.compiler.ops.random import Multinomial, RandomBits, RandomFloats
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import integer, vector
from tflite_shim.importer.registry import converter


def _generator(c: Conversion) -> Value:
    """Each operator has its own, which its output names."""
    return c.builder.add(Resource(f"generator:{c.scope.index}:{c.operator.outputs[0]}"))


def _seeds(c: Conversion) -> tuple[int, int]:
    """LiteRT keeps 32 bits of each."""
    first, second = np.array([c.options.seed, c.options.seed2], np.int64).astype(np.int32).tolist()
    return first, second


@converter("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", types="int32")
def random_floats(c: Conversion) -> Sequence[Value]:
    (shape,) = c.inputs(1)
    op = RandomFloats(_seeds(c), tuple(vector(c, shape, "shape")), normal=c.name == "RANDOM_STANDARD_NORMAL")
    return c.finish(op, _generator(c))


@converter("MULTINOMIAL", types="float32")
def multinomial(c: Conversion) -> Sequence[Value]:
    logits, samples = c.inputs(2)
    op = Multinomial(_seeds(c), integer(c, samples, "number of samples"))
    return c.finish(op, _generator(c), logits)


@converter("STABLEHLO_RNG_BIT_GENERATOR", types="uint64")
def rng_bit_generator(c: Conversion) -> Sequence[Value]:
    (state,) = c.inputs(1, outputs=2)
    return c.finish(RandomBits(c.output_tensor(1).shape, threefry=c.options.algorithm == "THREEFRY"), state)
