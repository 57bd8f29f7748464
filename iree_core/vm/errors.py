"""The status codes of the VM, the exception that carries one, and the messages of `fail`.

In those, `{}` stands for an integer, and `{{` and `}}` for literal braces.
"""

from __future__ import annotations

import re
from enum import IntEnum

_BRACES = r"\{\{|\}\}|\{\}"


class Status(IntEnum):
    """The canonical status codes. Their numbers are stored in bytecode and returned by emitted C."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13


class VmError(RuntimeError):
    """A failed VM operation. `str()` gives the bare message."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[type[VmError], tuple[Status, str]]:
        return type(self), (self.status, str(self))


def escape(text: str) -> str:
    """The message that reads as `text`, whatever it holds."""
    return text.replace("{", "{{").replace("}", "}}")


def count_placeholders(message: str) -> int:
    return re.findall(_BRACES, message).count("{}")


def fill_placeholders(message: str, values: tuple[int, ...]) -> str:
    remaining = iter(values)
    return re.sub(_BRACES, lambda match: str(next(remaining)) if match[0] == "{}" else match[0][0], message)
