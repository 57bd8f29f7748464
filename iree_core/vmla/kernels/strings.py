"""Strings as bytes, or as UTF-8 where an operator asks for characters."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from iree_core.dtypes import I32, I64, STRING, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.ragged import checked_splits
from iree_core.vmla.kernels.sparse import row_coordinates

_CHARACTER = re.compile(rb"[^\x80-\xbf][\x80-\xbf]*")


def string_array(strings: Iterable[bytes], shape: Sequence[int] = (-1,)) -> Array:
    return np.array(list(strings), STRING).reshape(shape)


def map_strings(function: Callable[[bytes], bytes], x: Array) -> Array:
    return string_array(map(function, x.flat), x.shape)


@kernel
def change_case(call: Call, x: Array, *, upper: bool, is_unicode: bool) -> Array:
    """To TensorFlow, Unicode text ends at a zero."""
    if not is_unicode:
        return map_strings(bytes.upper if upper else bytes.lower, x)
    change = str.upper if upper else str.lower
    return map_strings(lambda text: change(text.partition(b"\0")[0].decode(errors="replace")).encode(), x)


@kernel
def justify(call: Call, x: Array, *, width: int, longest: int | None, to_left: bool) -> Array:
    return map_strings(lambda text: text[:longest].ljust(width) if to_left else text[:longest].rjust(width), x)


@kernel
def strip(call: Call, x: Array) -> Array:
    return map_strings(bytes.strip, x)


@kernel
def length(call: Call, x: Array, *, in_characters: bool) -> Array:
    return np.array([len(_CHARACTER.findall(text) if in_characters else text) for text in x.flat], I32).reshape(x.shape)


@kernel
def substring(call: Call, x: Array, starts: Array, lengths: Array, *, in_characters: bool) -> Array:
    """A negative start counts from the end. A negative length takes all the bytes that follow, but no characters."""

    def cut(text: bytes, start: int, length: int) -> bytes:
        units: Sequence[bytes] | bytes = _CHARACTER.findall(text) if in_characters else text
        if abs(start) > len(units):
            raise KernelError(f"the position {start} is out of range for a string of length {len(units)}")
        kept = units[start:] if length < 0 and not in_characters else units[start:][: max(length, 0)]
        return kept if isinstance(kept, bytes) else b"".join(kept)

    columns = (each.ravel().tolist() for each in np.broadcast_arrays(x, starts, lengths))
    return string_array(map(cut, *columns), call.result.shape)


def _as_sparse(rows: Sequence[Sequence[bytes]]) -> tuple[Array, Array, Array]:
    """The indices, the values, and an empty tensor that is as long as the longest row."""
    sizes = list(map(len, rows))
    return row_coordinates(sizes), string_array(itertools.chain(*rows)), np.empty((max(sizes, default=0), 0), I64)


@kernel
def split(call: Call, x: Array, separator: Array, *, most: int) -> tuple[Array, Array, Array]:
    """An empty separator stands for any run of white space."""
    rows = [text.split(separator.item() or None, most) if most else [text] for text in x.flat]
    if not separator.item():  # After the last split that is allowed, the rest is a word even if it is empty.
        rows = [[*words, b""] if len(words) == most > 0 else words for words in rows]
    return _as_sparse(rows)


@kernel
def split_at_any(call: Call, x: Array, separators: Array, *, skips_empty: bool) -> tuple[Array, Array, Array]:
    """Each byte of the separators is one. If there are none, each byte of the text is a word."""
    marks = bytes(set(separators.item()))
    as_first = bytes.maketrans(marks, marks[:1] * len(marks))

    def words(text: bytes) -> list[bytes]:
        if not marks or not text:
            return [bytes([byte]) for byte in text]
        return [word for word in text.translate(as_first).split(marks[:1]) if word or not skips_empty]

    return _as_sparse(list(map(words, x.flat)))


@kernel
def join(call: Call, rows: Array, *, separator: bytes) -> Array:
    *shape, width = rows.shape
    return string_array(map(separator.join, rows.reshape(math.prod(shape), width).tolist()), shape)


@kernel
def join_segments(call: Call, x: Array, ids: Array, *, separator: bytes) -> Array:
    count, *inner = call.result.shape
    members: list[list[int]] = [[] for _ in range(count)]
    for row, segment in enumerate(ids.ravel().tolist()):
        if not 0 <= segment < count:
            raise KernelError(f"the segment id {segment} is not in [0, {count})")
        members[segment].append(row)
    columns = x.reshape(ids.size, math.prod(inner)).T
    # TensorFlow writes no separator while a result is still empty.
    joined = (separator.join(itertools.dropwhile(b"".__eq__, column[rows])) for rows in members for column in columns)
    return string_array(joined, call.result.shape)


@kernel
def ngrams(
    call: Call,
    words: Array,
    splits: Array,
    *,
    widths: tuple[int, ...],
    separator: bytes,
    pads: tuple[bytes, bytes],
    padding: int,
    keeps_short: bool,
) -> tuple[Array, Array]:
    """A negative padding is as much as a width allows. If it `keeps_short` rows, each gives at least one n-gram."""

    def padded(row: list[bytes], count: int) -> list[bytes]:
        return [pads[0]] * count + row + [pads[1]] * count

    if not words.size:  # Then TensorFlow does not pad either.
        return words, np.zeros_like(splits)
    rows = []
    for start, stop in itertools.pairwise(checked_splits(splits, len(words)).tolist()):
        row, grams = words[start:stop].tolist(), []
        for width in widths:
            line = padded(row, width - 1 if padding < 0 else min(padding, width - 1))
            grams += [separator.join(line[first : first + width]) for first in range(len(line) - width + 1)]
        rows.append(grams if grams or not (keeps_short and row) else [separator.join(padded(row, max(padding, 0)))])
    return string_array(itertools.chain(*rows)), np.cumsum([0, *map(len, rows)], dtype=splits.dtype)
