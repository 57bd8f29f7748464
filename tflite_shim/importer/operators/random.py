"""Random numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.dtypes import F32, I64, U64
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.generators import advance, blocks_for_classes, draw
from tflite_shim.importer.layout import extents, integer
from tflite_shim.importer.notation import Tensor, concat
from tflite_shim.importer.registry import converter


def _advance(c: Conversion, blocks: Dim) -> list[Tensor]:
    """Each operator has its own generator, which its output names. LiteRT keeps 32 bits of each seed."""
    seeds = np.array([c.options.seed, c.options.seed2], np.int64).astype(np.int32).tolist()
    return advance(c.builder, f"generator:{c.scope.index}:{c.operator.outputs[0]}", seeds, blocks)


@converter("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", types="int32")
def random_floats(c: Conversion) -> Value:
    shape = extents(c, c.inputs(1)[0], "shape")
    state = _advance(c, dims.ceil_div(dims.product(shape), 4))
    return draw("uniform" if c.name == "RANDOM_UNIFORM" else "normal", shape, F32, *state).value


@converter("MULTINOMIAL", types="float32")
def multinomial(c: Conversion) -> Value:
    logits, samples = c.inputs(2)
    c.require_rank(logits.type, 2)
    shape = logits.shape[0], integer(c, samples, "number of samples")
    state = _advance(c, blocks_for_classes(*shape))
    return draw("classes", shape, c.output_element().dtype, *state, Tensor(c.builder, logits)).value


@converter("STABLEHLO_RNG_BIT_GENERATOR", types="uint64")
def rng_bit_generator(c: Conversion) -> Sequence[Value]:
    """The state is a key, a counter and perhaps a stream. Without one, the key is the stream."""
    state, is_threefry = Tensor(c.builder, c.inputs(1, outputs=2)[0]), c.options.algorithm == "THREEFRY"
    c.require_rank(state.type, 1, role="state")
    length, lengths = c.static(state.size), (2,) if is_threefry else (2, 3)
    c.require(length in lengths, "the state is {}, expected a length in {}", state.type, lengths)
    key, counter = state.part(0, 0, 1), concat([state.part(0, 1, 1), state.part(0, 2 % length, 1)])
    distribution, block_bytes = ("threefry_bits", 8) if is_threefry else ("wrapping_bits", 16)
    bits = draw(distribution, c.output_tensor(1).shape, c.output_element(1).dtype, key, counter)
    moved = state.view(I64, [length]) + np.array([0, dims.ceil_div(bits.type.nbytes, block_bytes), 0][:length])
    return moved.view(U64, [length]).value, bits.value
