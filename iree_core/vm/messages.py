"""Messages of `fail`: `{}` stands for an integer, and `{{` and `}}` for literal braces."""

from __future__ import annotations

import re

_BRACES = r"\{\{|\}\}|\{\}"


def escape(text: str) -> str:
    """The message that reads as `text`, whatever it holds."""
    return text.replace("{", "{{").replace("}", "}}")


def count_placeholders(message: str) -> int:
    return re.findall(_BRACES, message).count("{}")


def fill_placeholders(message: str, values: tuple[int, ...]) -> str:
    remaining = iter(values)
    return re.sub(_BRACES, lambda match: str(next(remaining)) if match[0] == "{}" else match[0][0], message)
