"""FarmHash's 64-bit fingerprint, of many keys of one length at once."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import U64, Array

_K0, _K1, _K2 = np.array([[0xC3A5C85C97CB3127], [0xB492B66FBE98F273], [0x9AE16A3B2F90404F]], U64)
_SEED = 81
_BLOCK = 64


def fingerprints(keys: Array) -> Array:
    """One uint64 for each row of a matrix of bytes."""
    length = keys.shape[1]
    if length > _BLOCK:
        return _long(keys)
    if length < 4:
        return _short(keys.astype(U64))
    factor = _K2 + 2 * length
    if length < 8:
        return _fold((_word(keys, 0, 4) << 3) + length, _word(keys, length - 4, 4), factor)
    first, last = _word(keys, 0), _word(keys, length - 8)
    if length <= 16:
        return _fold(_rotate(last, 37) * factor + first + _K2, (_rotate(first + _K2, 25) + last) * factor, factor)
    a, b, c = first * (_K1 if length <= 32 else _K2), _word(keys, 8), last * factor
    y = _rotate(a + b, 43) + _rotate(c, 30) + _word(keys, length - 16) * _K2
    z = _fold(y, a + _rotate(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = _word(keys, 16) * factor, _word(keys, 24)
    g, h = (y + _word(keys, length - 32)) * factor, (z + _word(keys, length - 24)) * factor
    return _fold(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _short(keys: Array) -> Array:
    length = keys.shape[1]
    if not length:
        return np.full(len(keys), _K2[0])
    front, back = keys[:, 0] + (keys[:, length // 2] << 8), length + (keys[:, -1] << 2)
    return np.asarray(_mix(front * _K2 ^ back * _K0) * _K2)


def _long(keys: Array) -> Array:
    length, zero = keys.shape[1], np.zeros(len(keys), U64)
    y = zero + _SEED * _K1 + 113
    x, z = _SEED * _K2 + _word(keys, 0), _mix(y * _K2 + 113) * _K2
    v0 = v1 = w0 = w1 = zero
    factor, weight = _K1, 1
    for at in [*range(0, length - _BLOCK, _BLOCK), length - _BLOCK]:
        if at == length - _BLOCK:  # The last block may overlap the one before.
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            v0 = v0 + w0 + (length - 1) % _BLOCK
            w0 = w0 + (length - 1) % _BLOCK + v0
        x = (_rotate(x + y + v0 + _word(keys, at + 8), 37) * factor) ^ (w1 * weight)
        y = _rotate(y + v1 + _word(keys, at + 48), 42) * factor + v0 * weight + _word(keys, at + 40)
        z = _rotate(z + w0, 33) * factor
        v0, v1 = _absorb(keys, at, v1 * factor, x + w0)
        w0, w1 = _absorb(keys, at + 32, z + w1, y + _word(keys, at + 16))
        x, z = z, x
    return _fold(_fold(v0, w0, factor) + _mix(y) * _K0 + z, _fold(v1, w1, factor) + x, factor)


def _absorb(keys: Array, at: int, a: Array, b: Array) -> tuple[Array, Array]:
    start, last = a + _word(keys, at), _word(keys, at + 24)
    total = start + _word(keys, at + 8) + _word(keys, at + 16)
    return total + last, _rotate(b + start + last, 21) + _rotate(total, 44) + start


def _word(keys: Array, at: int, size: int = 8) -> Array:
    return np.frombuffer(keys[:, at : at + size].tobytes(), f"<u{size}").astype(U64)


def _rotate(x: Array, bits: int) -> Array:
    return (x >> bits) | (x << (64 - bits))


def _mix(x: Array) -> Array:
    return np.asarray(x ^ (x >> 47))


def _fold(u: Array, v: Array, factor: Array) -> Array:
    return np.asarray(_mix((v ^ _mix((u ^ v) * factor)) * factor) * factor)
