"""The messages of a conversation, as callers give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from iree_core.tuples import NamedTuple

Message = Mapping[str, Any]
"""A "role" and a "content", which is a text or a list of parts such as {"type": "text", "text": "Hi"}."""

_ROLES = {"system": "system", "user": "user", "assistant": "assistant", "model": "assistant"}
_UNSUPPORTED_KEYS = ("tool_calls", "images", "audio")


class Turn(NamedTuple):
    role: str
    text: str


def checked_messages(messages: Iterable[Message]) -> list[Turn]:
    turns = list(map(_turn, messages))
    if not turns:
        raise ValueError("There are no messages to answer.")
    return turns


def _turn(message: object) -> Turn:
    if not isinstance(message, Mapping):
        raise TypeError('The messages must be a list of dicts, such as [{"role": "user", "content": "Hi"}].')
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:
        raise ValueError(f"The role {role!r} is not supported: a message is from 'system', 'user' or 'assistant'.")
    for key in _UNSUPPORTED_KEYS:
        if message.get(key):
            raise ValueError(f"A message with {key!r} is not supported: only text is.")
    return Turn(_ROLES[role], "".join(map(_text, content if isinstance(content, list | tuple) else [content])))


def _text(part: object) -> str:
    if isinstance(part, Mapping):
        if (kind := part.get("type", "text")) != "text":
            raise ValueError(f"Content of the type {kind!r} is not supported: only text is.")
        part = part.get("text")
    if not isinstance(part, str):
        raise TypeError(f"The content of a message must be text, not {type(part).__name__}.")
    return part
