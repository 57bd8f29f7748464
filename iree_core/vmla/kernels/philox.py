"""TensorFlow's and LiteRT's random numbers. Each kernel draws from the stream that a key and a counter name."""

from __future__ import annotations

import math
import secrets

import numpy as np

from iree_core.dtypes import F16, F32, F64, I64, U32, U64, Array, DType
from iree_core.vmla.call import Call, HostValue, KernelError, kernel

PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
PHILOX_ROUNDS = 10
THREEFRY_PARITY = 0x1BD11BDA
THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
THREEFRY_GROUPS = 5
SCRAMBLING_KEY = 0x02461E29_3EC8F720
WORDS_PER_BLOCK = 4
SMALLEST_UNIFORM = 1e-7
TRUNCATION = 2
WORDS_RESERVED_PER_TRUNCATED = 256
_BLOCKS_TRIED_PER_GROUP = 12  # The odds that too few of their numbers lie within the truncation are below 1e-25.


def _halves(numbers: Array) -> tuple[Array, Array]:
    return numbers.astype(U32), (numbers >> np.uint64(32)).astype(U32)


def _blocks(key: Array, counter: Array, offsets: Array, *, carries: bool = True) -> Array:
    """Four words for each offset from the counter."""
    low = offsets + counter[0]
    (a, b), (c, d), keys = _halves(low), _halves(counter[1:] + (carries & (low < offsets))), _halves(key)
    for step in range(PHILOX_ROUNDS):
        first, second = (each + np.uint32(step * by % 2**32) for each, by in zip(keys, PHILOX_KEY_STEPS, strict=True))
        p, q = (_halves(x.astype(U64) * np.uint64(by)) for x, by in zip((a, c), PHILOX_MULTIPLIERS, strict=True))
        a, b, c, d = q[1] ^ b ^ first, q[0], p[1] ^ d ^ second, p[0]
    return np.stack([a, b, c, d], axis=1).ravel()


def _words(key: Array, counter: Array, count: int, *, carries: bool = True) -> Array:
    return _blocks(key, counter, np.arange(-(-count // WORDS_PER_BLOCK), dtype=U64), carries=carries)[:count]


def _words_per_number(dtype: DType) -> int:
    return max(dtype.itemsize // U32.itemsize, 1)


def _fractions(words: Array, dtype: DType) -> Array:
    """In [0, 1), from as many low bits as the type's mantissa has."""
    bits = np.finfo(dtype).nmant
    whole = words[::2].astype(U64) << np.uint64(32) | words[1::2] if dtype == F64 else words
    return np.asarray(whole % whole.dtype.type(2**bits) / 2**bits, dtype)


def _normals(words: Array, dtype: DType) -> Array:
    """By the method of Box and Muller, in float32 at least."""
    fractions = _fractions(words, F32 if dtype == F16 else dtype)
    radii = np.sqrt(-2 * np.log(np.maximum(fractions[::2], SMALLEST_UNIFORM)))
    angles = (2 * np.pi * fractions[1::2].astype(F64)).astype(fractions.dtype)
    return np.stack([np.sin(angles) * radii, np.cos(angles) * radii], axis=1).ravel()


@kernel
def bits(call: Call, key: Array, counter: Array) -> Array:
    dtype, shape, _ = call.result
    return _words(key, counter, math.prod(shape) * _words_per_number(dtype)).view(dtype).reshape(shape)


@kernel
def wrapping_bits(call: Call, key: Array, counter: Array) -> Array:
    """As in LiteRT's StableHLO operator, the low half of the counter does not carry into the high one."""
    dtype, shape, _ = call.result
    return _words(key, counter, math.prod(shape) * _words_per_number(dtype), carries=False).view(dtype).reshape(shape)


@kernel
def threefry_bits(call: Call, key: Array, counter: Array) -> Array:
    """Two words for each value of the low half of the counter."""
    dtype, shape, _ = call.result
    count, (first, second) = math.prod(shape) * _words_per_number(dtype), _halves(key)
    keys = first, second, first ^ second ^ np.uint32(THREEFRY_PARITY)
    a, b = _halves(np.arange(-(-count // 2), dtype=U64) + counter[0])
    a, b = a + first, b + second
    for group in range(1, THREEFRY_GROUPS + 1):
        for turn in THREEFRY_ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << turn) | (b >> (32 - turn))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + np.uint32(group)
    return np.stack([a, b], axis=1).ravel()[:count].view(dtype).reshape(shape)


@kernel
def integers(call: Call, key: Array, counter: Array, low: Array, high: Array) -> Array:
    if low >= high:
        raise KernelError(f"the range from {low} to {high} is empty")
    dtype, unsigned = call.result.dtype, np.dtype(f"u{call.result.dtype.itemsize}")
    span = np.array(int(high) - int(low), U64).astype(unsigned)
    return np.asarray((bits(call, key, counter).view(unsigned) % span).astype(dtype) + low.astype(dtype))


@kernel
def uniform(call: Call, key: Array, counter: Array) -> Array:
    dtype, shape, _ = call.result
    return _fractions(_words(key, counter, math.prod(shape) * _words_per_number(dtype)), dtype).reshape(shape)


@kernel
def normal(call: Call, key: Array, counter: Array) -> Array:
    dtype, shape, _ = call.result
    count = math.prod(shape)
    words = _words(key, counter, (count + count % 2) * _words_per_number(dtype))
    return _normals(words, dtype)[:count].astype(dtype).reshape(shape)


@kernel
def truncated_normal(call: Call, key: Array, counter: Array) -> Array:
    """Each group of numbers has its own stretch of the stream, and takes the first that lie within the truncation."""
    dtype, shape, _ = call.result
    count, size = math.prod(shape), WORDS_PER_BLOCK // _words_per_number(dtype)
    starts = np.arange(-(-count // size), dtype=U64) * np.uint64(size * WORDS_RESERVED_PER_TRUNCATED // WORDS_PER_BLOCK)
    offsets = starts[:, None] + np.arange(_BLOCKS_TRIED_PER_GROUP, dtype=U64)
    tried = _normals(_blocks(key, counter, offsets.ravel()), dtype).reshape(len(starts), size * _BLOCKS_TRIED_PER_GROUP)
    first = np.argsort(np.abs(tried) >= TRUNCATION, axis=1, kind="stable")[:, :size]
    return np.take_along_axis(tried, first, axis=1).ravel()[:count].astype(dtype).reshape(shape)


@kernel
def classes(call: Call, key: Array, counter: Array, logits: Array) -> Array:
    dtype, shape, _ = call.result
    draws = _fractions(_words(key, counter, 2 * math.prod(shape)), F64).reshape(shape)
    finite = np.where(np.isfinite(logits), logits.astype(F64), -np.inf)
    totals = np.cumsum(np.exp(finite - finite.max(axis=1, keepdims=True, initial=np.finfo(F32).min)), axis=1)
    found = [np.searchsorted(row, each * row[-1], "right") for row, each in zip(totals, draws, strict=True)]
    return np.array(found, dtype).reshape(shape)


@kernel
def permutation(call: Call, key: Array, counter: Array) -> Array:
    (count,) = call.result.shape
    order = list(range(count))
    for place, word in enumerate(_words(key, counter, max(count - 1, 0)).tolist()):
        other = place + word % (count - place)
        order[place], order[other] = order[other], order[place]
    return np.array(order, I64)


# Only stored modules call these, and those of `random`.


@kernel
def advance(call: Call, generator: HostValue, *, seeds: tuple[int, int], blocks: int) -> tuple[Array, Array]:
    """A generator starts from its seeds, or from entropy if both are zero."""
    if generator.value is None:
        key, stream = (seed % 2**64 if any(seeds) else secrets.randbits(64) for seed in seeds)
        generator.value = (key, 0, stream)
    if not isinstance(generator.value, tuple):
        raise KernelError("the resource is no random number generator")
    key, counter, stream = generator.value
    generator.value = (key, (counter + blocks) % 2**64, stream)
    return np.array([key], U64), np.array([counter, stream], U64)


@kernel
def key_and_counter(call: Call, seed: Array) -> tuple[Array, Array]:
    key, stream = _words(np.array([SCRAMBLING_KEY], U64), seed.astype(I64).view(U64), WORDS_PER_BLOCK).view(U64)
    return np.array([key], U64), np.array([0, stream], U64)
