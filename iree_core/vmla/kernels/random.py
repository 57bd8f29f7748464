"""The random operators as stored modules call them, with a generator that lives in Python."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import U64, Array
from iree_core.vmla.call import Call, HostValue, kernel
from iree_core.vmla.kernels import philox

_BLOCKS_RESERVED_PER_SAMPLE = 512


@kernel
def random_floats(
    call: Call, generator: HostValue, *, seeds: tuple[int, int], shape: tuple[int, ...], normal: bool
) -> Array:
    state = philox.advance(call, generator, seeds=seeds, blocks=-(-math.prod(shape) // philox.WORDS_PER_BLOCK))
    return (philox.normal if normal else philox.uniform)(call, *state)


@kernel
def multinomial(call: Call, generator: HostValue, logits: Array, *, seeds: tuple[int, int], samples: int) -> Array:
    blocks = len(logits) * (samples + -samples % 4) * _BLOCKS_RESERVED_PER_SAMPLE
    return philox.classes(call, *philox.advance(call, generator, seeds=seeds, blocks=blocks), logits)


@kernel
def random_bits(call: Call, state: Array, *, shape: tuple[int, ...], threefry: bool) -> tuple[Array, Array]:
    draw = philox.threefry_bits if threefry else philox.wrapping_bits
    bits = draw(call._replace(results=call.results[1:]), state[:1], state[[1, 2 % len(state)]])
    blocks = -(-bits.nbytes // (8 if threefry else 16))
    return state + np.array([0, blocks, 0][: len(state)], U64), bits
