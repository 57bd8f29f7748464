"""TensorFlow's hashes of strings, and its crosses of features."""

from __future__ import annotations

import itertools
import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from iree_core.dtypes import I64, STRING, U8, U64, Array
from iree_core.vmla.call import Call, kernel, require_moderate
from iree_core.vmla.fingerprint import fingerprints
from iree_core.vmla.kernels.sparse import row_coordinates
from iree_core.vmla.kernels.strings import string_array

_MASK = 2**64 - 1
_MURMUR_FACTOR, _MURMUR_SHIFT, _MURMUR_SEED = 0xC6A4A7935BD1E995, 47, 0xDECAFCAFFE
_SIP_STATE = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def _fingerprints(strings: Sequence[bytes]) -> Array:
    by_length = defaultdict(list)
    for place, text in enumerate(strings):
        by_length[len(text)].append(place)
    found = np.empty(len(strings), U64)
    for length, places in by_length.items():
        keys = np.frombuffer(b"".join(strings[place] for place in places), U8)
        found[places] = fingerprints(keys.reshape(len(places), length))
    return found


def _shifted(number: int) -> int:
    return number ^ number >> _MURMUR_SHIFT


def _mixed(word: int) -> int:
    return _shifted(word * _MURMUR_FACTOR & _MASK) * _MURMUR_FACTOR & _MASK


def _words(text: bytes) -> tuple[list[int], int]:
    """The whole words of 8 bytes, and the rest."""
    whole = len(text) // 8 * 8
    return [word for (word,) in struct.iter_unpack("<Q", text[:whole])], int.from_bytes(text[whole:], "little")


def _murmur(text: bytes) -> int:
    (words, rest), state = _words(text), (_MURMUR_SEED ^ len(text) * _MURMUR_FACTOR) & _MASK
    for word in [*map(_mixed, words), *[rest] * bool(len(text) % 8)]:
        state = (state ^ word) * _MURMUR_FACTOR & _MASK
    return _shifted(_shifted(state) * _MURMUR_FACTOR & _MASK)


def _sip_rounds(count: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    def rotated(x: int, bits: int) -> int:
        return (x << bits | x >> 64 - bits) & _MASK

    for first, second in ((13, 16), (17, 21)) * count:
        a, c = a + b & _MASK, c + d & _MASK
        a, b, c, d = c, rotated(b, first) ^ a, rotated(a, 32), rotated(d, second) ^ c
    return a, b, c, d


def _sip_hash(key: Sequence[int], text: bytes) -> int:
    words, rest = _words(text)
    a, b, c, d = (start ^ half & _MASK for start, half in zip(_SIP_STATE, itertools.cycle(key)))
    for word in [*words, rest | len(text) % 256 << 56]:
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a ^= word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d


def _buckets(hashes: Iterable[int], buckets: int, shape: Sequence[int]) -> Array:
    return np.array([each % buckets for each in hashes], I64).reshape(shape)


@kernel
def by_fingerprint(call: Call, x: Array, *, buckets: int) -> Array:
    return _buckets(_fingerprints(list(x.flat)).tolist(), buckets, x.shape)


@kernel
def by_murmur(call: Call, x: Array, *, buckets: int) -> Array:
    return _buckets(map(_murmur, x.flat), buckets, x.shape)


@kernel
def by_key(call: Call, x: Array, *, buckets: int, key: tuple[int, int]) -> Array:
    return _buckets((_sip_hash(key, text) for text in x.flat), buckets, x.shape)


def _joined_fingerprint(features: Iterable[int], state: int) -> int:
    for feature in features:
        state = ((state & _MASK) ^ _MURMUR_FACTOR ^ _mixed(feature & _MASK)) * _MURMUR_FACTOR & _MASK
        state = _shifted(_shifted(state) * _MURMUR_FACTOR & _MASK)
    return state


def _while_in_order(rows: Array) -> Array:
    """TensorFlow reads a sparse feature no further than the first row number that falls, or is negative."""
    return rows[np.logical_and.accumulate(rows >= np.append(0, rows[:-1]))]


@kernel
def cross(call: Call, *operands: Array, batch: int, sparse: int, buckets: int, key: int) -> list[Array]:
    """Every way to take one value of each feature in a row. The indices of the `sparse` first features lead."""
    is_hashed, columns = call.results[1].dtype != STRING, []
    for number, values in enumerate(operands[sparse:]):
        if is_hashed and values.dtype == STRING:
            values = _fingerprints(list(values.flat)).reshape(values.shape)
        elif not is_hashed and values.dtype != STRING:
            values = string_array((b"%d" % value for value in values.flat), values.shape)
        if number < sparse:
            starts = np.searchsorted(_while_in_order(operands[number][:, 0]), np.arange(batch + 1))
            columns.append([values[start:stop].tolist() for start, stop in itertools.pairwise(starts)])
        else:
            columns.append(values.tolist())
    rows = list(zip(*columns, strict=True))
    sizes = [math.prod(map(len, row)) for row in rows]
    require_moderate(sum(sizes))
    indices = row_coordinates(sizes)
    crosses = (features for row in rows for features in itertools.product(*row))
    if is_hashed:
        hashes = (_joined_fingerprint(features, key) for features in crosses)
        values = _buckets(hashes, buckets if buckets > 0 else 2**63 - 1, [-1])
    else:
        values = string_array(map(b"_X_".join, crosses))
    return [indices, values, np.empty((max(sizes, default=0), 0), I64)]
