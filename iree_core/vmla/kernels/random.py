"""Counter-based random numbers, the same as LiteRT's for a given seed."""

from __future__ import annotations

import math
import secrets

import numpy as np

from iree_core.dtypes import F32, F64, U32, U64, Array, DType
from iree_core.vmla.call import Call, HostValue, KernelError, kernel

_WORD = 2**32
_PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_PHILOX_ROUNDS = 10
_THREEFRY_PARITY = 0x1BD11BDA
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_THREEFRY_GROUPS = 5
_BLOCKS_RESERVED_PER_SAMPLE = 512
_SMALLEST_UNIFORM = 1e-7


def _counters(first: int, blocks: int) -> tuple[Array, Array]:
    """The low and high words of consecutive 64-bit counters."""
    counters = np.arange(blocks, dtype=U64) + np.uint64(first)
    return counters.astype(U32), (counters >> 32).astype(U32)


def _philox(key: int, counter: int, stream: int, blocks: int) -> Array:
    return philox_blocks(key, np.arange(blocks, dtype=U64) + np.uint64(counter), stream)


def philox_blocks(key: int, counters: Array, stream: int) -> Array:
    """Four words for each 64-bit counter."""
    a, b, blocks = counters.astype(U32), (counters >> 32).astype(U32), len(counters)
    c, d = np.full(blocks, stream % _WORD, U32), np.full(blocks, stream // _WORD, U32)
    for step in range(_PHILOX_ROUNDS):
        low_key = np.uint32((key + step * _PHILOX_KEY_STEPS[0]) % _WORD)
        high_key = np.uint32((key // _WORD + step * _PHILOX_KEY_STEPS[1]) % _WORD)
        p, q = a.astype(U64) * _PHILOX_MULTIPLIERS[0], c.astype(U64) * _PHILOX_MULTIPLIERS[1]
        a, c = (q >> 32).astype(U32) ^ b ^ low_key, (p >> 32).astype(U32) ^ d ^ high_key
        b, d = q.astype(U32), p.astype(U32)
    return np.stack([a, b, c, d], axis=1).ravel()


def _threefry(key: int, counter: int, blocks: int) -> Array:
    """Two words for each block."""
    keys = np.array([key % _WORD, key // _WORD, (key % _WORD) ^ (key // _WORD) ^ _THREEFRY_PARITY], U32)
    a, b = _counters(counter, blocks)
    a, b = a + keys[0], b + keys[1]
    for group in range(1, _THREEFRY_GROUPS + 1):
        for bits in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.stack([a, b], axis=1).ravel()


def _draw(generator: HostValue, seeds: tuple[int, int], words: int, advance: int | None = None) -> Array:
    """At least so many words. The generator moves on by the blocks that hold them, or by `advance` blocks."""
    if generator.value is None:
        key, stream = (seed % 2**64 if any(seeds) else secrets.randbits(64) for seed in seeds)
        generator.value = (key, 0, stream)
    if not isinstance(generator.value, tuple):
        raise KernelError("the resource is no random number generator")
    (key, counter, stream), blocks = generator.value, -(-words // 4)
    generator.value = (key, (counter + (blocks if advance is None else advance)) % 2**64, stream)
    return _philox(key, counter, stream, blocks)


@kernel
def random_floats(
    call: Call, generator: HostValue, *, seeds: tuple[int, int], shape: tuple[int, ...], normal: bool
) -> Array:
    count = math.prod(shape)
    numbers: Array = (_draw(generator, seeds, count) % 2**23).astype(F32) / np.float32(2**23)
    if normal:
        radii = np.sqrt(-2 * np.log(np.maximum(numbers[::2], _SMALLEST_UNIFORM)))
        angles = (2 * np.pi * numbers[1::2].astype(F64)).astype(F32)
        numbers = np.stack([np.sin(angles) * radii, np.cos(angles) * radii], axis=1).ravel()
    return numbers[:count].reshape(shape)


@kernel
def multinomial(call: Call, generator: HostValue, logits: Array, *, seeds: tuple[int, int], samples: int) -> Array:
    count = len(logits) * samples
    reserved = len(logits) * (samples + -samples % 4) * _BLOCKS_RESERVED_PER_SAMPLE
    words = _draw(generator, seeds, 2 * count, reserved)[: 2 * count].astype(F64)
    uniform = ((words[::2] % 2**20 * _WORD + words[1::2]) / 2**52).reshape(len(logits), samples)
    return draw_classes(logits, uniform, call.result.dtype)


def draw_classes(logits: Array, uniform: Array, dtype: DType) -> Array:
    """For each row of logits, the classes that its row of uniform numbers picks."""
    finite = np.where(np.isfinite(logits), logits.astype(F64), -np.inf)
    totals = np.cumsum(np.exp(finite - finite.max(axis=1, keepdims=True, initial=np.finfo(F32).min)), axis=1)
    classes = [np.searchsorted(row, draws * row[-1], "right") for row, draws in zip(totals, uniform, strict=True)]
    return np.array(classes, dtype).reshape(uniform.shape)


@kernel
def random_bits(call: Call, state: Array, *, shape: tuple[int, ...], threefry: bool) -> tuple[Array, Array]:
    key, counter, *rest = state.tolist()
    dtype = call.results[1].dtype
    words = math.prod(shape) * dtype.itemsize // U32.itemsize
    blocks = -(-words // (2 if threefry else 4))
    bits = _threefry(key, counter, blocks) if threefry else _philox(key, counter, rest[0] if rest else key, blocks)
    return np.array([key, (counter + blocks) % 2**64, *rest], U64), bits[:words].view(dtype).reshape(shape)
