"""Regular expressions. They come from a model, so RE2 runs them: a match takes time linear in the text."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np
import re2

from iree_core.dtypes import BOOL, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.strings import map_strings

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.?", re.DOTALL)
_ASCII_CLASS = re.compile(rb"\[(?!\^)(?:\\[^\w\x80-\xff]|[^\\\]\x80-\xff])+\]")
_REMEMBERED_PATTERNS = 32


@functools.lru_cache(_REMEMBERED_PATTERNS)
def _compiled(pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0]
        shown = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise KernelError(f"the pattern {pattern!r} is not valid: {shown!r}") from None


@functools.lru_cache(_REMEMBERED_PATTERNS)
def _members(ascii_class: bytes) -> bytes:
    return bytes(code for code in range(128) if _compiled(ascii_class).fullmatch(bytes([code])))


def _template(rewrite: bytes, groups: int) -> list[bytes | int]:
    """Texts and the numbers of groups."""
    pieces: list[bytes | int] = []
    for position, piece in enumerate(_ESCAPE.split(rewrite)):
        if position % 2 == 0 or piece == b"\\":
            pieces.append(piece)
        elif piece.isdigit() and int(piece) <= groups:
            pieces.append(int(piece))
        else:
            raise KernelError(f"the rewrite {rewrite!r} has an escape that names no group of the pattern")
    return pieces


@kernel
def replace(call: Call, x: Array, pattern: Array, rewrite: Array, *, everywhere: bool) -> Array:
    """Unlike Python, RE2 takes no empty match right after another match, and never one within a character."""
    expression = _compiled(pattern.item())
    template = _template(rewrite.item(), expression.groups)
    if everywhere and not rewrite.item() and _ASCII_CLASS.fullmatch(pattern.item()):  # As Keras strips punctuation.
        members = _members(pattern.item())
        return map_strings(lambda text: text.translate(None, members), x)

    def replaced(text: bytes) -> bytes:
        pieces, copied, start = list[bytes](), 0, 0
        while start <= len(text) and (match := expression.search(text, start)):
            first, last = match.span()
            if pieces and first == last == copied:
                start += max(len(_CHARACTER.findall(text, start, start + 4)[0]), 1)
                continue
            pieces.append(text[copied:first])
            pieces += [piece if isinstance(piece, bytes) else match[piece] or b"" for piece in template]
            copied = start = last
            if not everywhere:
                break
        return b"".join([*pieces, text[copied:]])

    return map_strings(replaced, x)


@kernel
def full_match(call: Call, x: Array, pattern: Array) -> Array:
    expression = _compiled(pattern.item())
    return np.array([expression.fullmatch(text) is not None for text in x.flat], BOOL).reshape(x.shape)
