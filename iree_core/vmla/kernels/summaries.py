"""Tensors written out as TensorFlow prints them."""

from __future__ import annotations

import re

import numpy as np

from iree_core.dtypes import BOOL, F32, STRING, Array
from iree_core.vmla.call import Call, kernel

_ESCAPED = re.compile(rb"[\x00-\x1f\x7f\"'\\]")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}


def _element(x: Array) -> bytes:
    if x.dtype == STRING:
        return b'"%s"' % _ESCAPED.sub(lambda match: b"\\" + _ESCAPES.get(match[0], b"%03o" % match[0][0]), x.item())
    if x.dtype.kind != "f":
        return b"%d" % x.item()
    short, exact = (b"%.*g" % (digits, x.item()) for digits in ((6, 9) if x.dtype == F32 else (15, 17)))
    return short if x.dtype.type(float(short)) == x else exact


def _nested(x: Array, edge: int, depth: int) -> bytes:
    if not x.ndim:
        return _element(x)
    count, separator = len(x), b"\n" * (x.ndim - 1) + b" " * (depth if x.ndim > 1 else 1)
    if count and not edge:
        return b"[%s...]" % separator
    shown = [*range(edge), None, *range(count - edge, count)] if 2 * edge < count else range(count)
    return b"[%s]" % separator.join(b"..." if row is None else _nested(x[row, ...], edge, depth + 1) for row in shown)


def _summary(x: Array, edge: int) -> bytes:
    edge = x.size if edge < 0 else min(edge, x.size)
    if x.dtype.kind == "c":  # TensorFlow shows neither their values nor their shape.
        marks = b" ".join([b"?"] * edge) + b"..." * (edge < x.size)
        return b"[%s]" % marks if x.ndim else marks
    if not edge and x.dtype == BOOL:
        return b""
    return _nested(x, edge, 1) if edge or x.ndim else b"..."


@kernel
def fill(call: Call, *tensors: Array, texts: tuple[bytes, ...], edge: int) -> Array:
    """The tensors stand between the texts. Of a long axis, `edge` entries are shown at each end."""
    summaries = [*(_summary(x, edge) for x in tensors), b""]
    return np.array(b"".join(text + summary for text, summary in zip(texts, summaries, strict=True)), STRING)
