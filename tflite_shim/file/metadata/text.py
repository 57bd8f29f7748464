"""The lines of a text file, attached to a model or not."""

from __future__ import annotations

import re

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_END_OF_FILE_MARK = "\x1a"


def read_lines(content: bytes, name: str) -> list[str]:
    """Without the spaces around them, and without blank ones at the end."""
    text = read_text(content, name)
    return [line.strip() for line in re.split(r"\r\n|\r|\n", text)] if text else []


def read_text(content: bytes, name: str) -> str:
    import charset_normalizer

    # The library's scores suit prose, and would take "£10" for "Â£10". So all pass, and our order decides.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=float("inf"))
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError(f"{name} is not text; save it as UTF-8, or as UTF-16 with a byte-order mark")
    return text.rstrip(_END_OF_FILE_MARK).rstrip()
