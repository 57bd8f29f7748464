"""Reads a list of class names, as people save one."""

from __future__ import annotations

import codecs
import csv
import re
from pathlib import Path

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_INDEXED = re.compile(r"(\d{1,9})(?:\s*([,;])|\s*:|[.)]?\s)\s*(\S.*)")


def read_labels(path: Path) -> dict[int, str]:
    """Names by class number: one a line, each perhaps led by its number, in which case a header may come first."""
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", _decode(path).rstrip("\x1a"))]
    names = [line for line in lines if line]
    if not names:
        raise ValueError(f"{path} holds no labels")
    for rows in (names, names[1:]):
        matches = [match for row in rows if (match := _INDEXED.fullmatch(row))]
        indexed = {int(match[1]): _last_field(match[3], match[2]) for match in matches}
        if len(indexed) == len(rows) > len(names) - len(rows):
            return indexed
    return dict(enumerate(names))


def _last_field(text: str, delimiter: str | None) -> str:
    """In a table such as `index,id,name`, the name comes last. A comma and a space are part of a name."""
    if delimiter is None or (f"{delimiter} " in text and '"' not in text):
        return text
    return next(csv.reader([text], delimiter=delimiter))[-1]


def _decode(path: Path) -> str:
    content = path.read_bytes()
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")  # What Windows calls ANSI.
    if "\0" in text:
        raise ValueError(f"{path} is not text; save it as UTF-8, or as UTF-16 with a byte-order mark")
    return text
