"""Features of text: skip-grams and hashed projections."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np

from iree_core.dtypes import F64, I32, I64, STRING, U8, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.fingerprint import fingerprints

_MAX_GRAMS = 1 << 22  # Their number can grow exponentially with their size.


def _words(text: bytes) -> list[bytes]:
    """LiteRT never splits at the first byte, and drops a word that starts with a space unless it is the last."""
    pieces = re.split(rb"\s", text[1:])
    pieces[0] = text[:1] + pieces[0]
    return [word for word in [piece for piece in pieces[:-1] if not piece[:1].isspace()] + pieces[-1:] if word]


@kernel
def skip_grams(call: Call, text: Array, *, size: int, skip: int, includes_shorter: bool) -> Array:
    words = _words(text.flat[0])

    def extend(gram: tuple[bytes, ...], candidates: range) -> Iterator[tuple[bytes, ...]]:
        for at in candidates if len(gram) < size else ():
            longer = (*gram, words[at])
            yield from extend(longer, range(at + 1, min(at + skip + 2, len(words))))
            yield longer

    grams = extend((), range(len(words) if len(words) >= size else 0))
    joined = [b" ".join(gram) for gram in itertools.islice(grams, _MAX_GRAMS) if includes_shorter or len(gram) == size]
    if next(grams, None):
        raise KernelError(f"the text has more than {_MAX_GRAMS} skip-grams")
    return np.array(joined, STRING)


def _stored_bytes(x: Array) -> bytes:
    """A tensor as LiteRT lays it out. Strings follow their count and their offsets."""
    if x.dtype != STRING:
        return x.tobytes()
    offsets = np.cumsum([(x.size + 2) * I32.itemsize, *map(len, x.flat)])
    return np.array([x.size, *offsets], I32).tobytes() + b"".join(x.flat)


@kernel
def hash_projection(call: Call, seeds: Array, x: Array, weights: Array | None, *, packed: bool) -> Array:
    stored = np.frombuffer(_stored_bytes(x), U8)
    items = stored[: len(stored) - len(stored) % len(x)].reshape(len(x), len(stored) // len(x))
    prefixes = np.frombuffer(seeds.tobytes(), U8).reshape(seeds.size, seeds.itemsize)
    keys = np.hstack([prefixes.repeat(len(x), axis=0), np.tile(items, (seeds.size, 1))])
    votes = fingerprints(keys).view(I64).astype(F64).reshape(*seeds.shape, len(x))
    bits: Array = (votes if weights is None else votes * weights).sum(axis=2) > 0
    if not packed:
        return bits.astype(I32).ravel()
    rows, width = seeds.shape
    numbers: Array = bits @ (1 << np.arange(width)[::-1]) + (np.arange(rows) << width % 32)  # The shift wraps in C.
    return numbers.astype(I32)
