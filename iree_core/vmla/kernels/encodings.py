"""Strings to and from numbers, code points, raw bytes and Base64."""

from __future__ import annotations

import base64
import binascii
import contextlib
import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from iree_core.dtypes import BOOL, I32, I64, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.ragged import checked_splits
from iree_core.vmla.kernels.strings import map_strings, string_array

_LAST_CONTROL = 0x1F
_LONGEST_SHOWN = 80
# A character, or the longest start of one, or else one stray byte. Each that is not whole counts as one error.
_SEQUENCE = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]?"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{0,2}"
    rb"|.",
    re.DOTALL,
)


@kernel
def format_numbers(call: Call, x: Array, *, template: str) -> Array:
    if x.dtype == BOOL:
        return string_array((b"true" if flag else b"false" for flag in x.flat), x.shape)
    spaced = template.replace("%0", "%")  # C puts no zeros before "inf" or "nan".
    texts = ((template if math.isfinite(number) else spaced) % number for number in x.ravel().tolist())
    return string_array(map(str.encode, texts), x.shape)


@kernel
def parse_numbers(call: Call, x: Array) -> Array:
    dtype = call.result.dtype

    def parsed(text: bytes) -> float:
        with contextlib.suppress(ValueError):
            number = float(text) if dtype.kind == "f" else int(text)
            if b"_" not in text and (dtype.kind == "f" or np.iinfo(dtype).min <= number <= np.iinfo(dtype).max):
                return number
        raise KernelError(f"the string {text[:_LONGEST_SHOWN]!r} is no {dtype}")

    return np.array(list(map(parsed, x.flat)), dtype).reshape(x.shape)


@kernel
def decode_base64(call: Call, x: Array) -> Array:
    try:
        return map_strings(lambda text: base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True), x)
    except binascii.Error as error:
        raise KernelError(f"the input is no Base64: {error}") from None


@kernel
def encode_base64(call: Call, x: Array, *, pads: bool) -> Array:
    return map_strings(lambda text: base64.urlsafe_b64encode(text).rstrip(b"" if pads else b"="), x)


@kernel
def decode_raw(call: Call, x: Array, *, little_endian: bool) -> Array:
    dtype, sizes = call.result.dtype, sorted({len(text) for text in x.flat}) or [0]
    if len(sizes) > 1 or sizes[0] % dtype.itemsize:
        raise KernelError(f"strings of {sizes[:2]} bytes do not make rows of {dtype}")
    numbers = np.frombuffer(b"".join(x.flat), dtype).reshape(*x.shape, sizes[0] // dtype.itemsize)
    return numbers if little_endian else numbers.byteswap()


@kernel
def decode_unicode(call: Call, x: Array, *, errors: str, replacement: int, replaces_controls: bool) -> list[Array]:
    """The row splits, the code points, and where each starts in its string."""

    def decoded(text: bytes) -> Iterator[tuple[int, int]]:
        for match in _SEQUENCE.finditer(text):
            character = match[0].decode(errors="ignore")
            if not character and errors == "strict":
                raise KernelError(f"the string {text[:_LONGEST_SHOWN]!r} is not valid UTF-8")
            if character and not (replaces_controls and ord(character) <= _LAST_CONTROL):
                yield ord(character), match.start()
            elif errors != "ignore":
                yield replacement, match.start()

    rows = [list(decoded(text)) for text in x.flat]
    points, offsets = np.array(list(itertools.chain(*rows)), I64).reshape(-1, 2).T
    return [np.cumsum([0, *map(len, rows)], dtype=call.result.dtype), points.astype(I32), offsets]


@kernel
def encode_unicode(call: Call, points: Array, splits: Array, *, errors: str, replacement: int) -> Array:
    def character(point: int) -> str:
        if 0 <= point < 0xD800 or 0xE000 <= point <= 0x10FFFF:
            return chr(point)
        if errors == "strict":
            raise KernelError(f"{point} is no code point of a character")
        return chr(replacement) if errors == "replace" else ""

    rows = (points[start:stop].tolist() for start, stop in itertools.pairwise(checked_splits(splits, len(points))))
    return string_array("".join(map(character, row)).encode(errors="replace") for row in rows)
