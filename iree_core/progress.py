"""Tells a listener what the compiler is doing. A library has none; the commands set one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

Listener = Callable[[str], None]
"""Gets a few words, from any thread, and an empty text when a stage ends."""

_listeners: list[Listener] = []


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def report(text: str) -> None:
    for listener in _listeners:
        listener(text)


@contextlib.contextmanager
def stage(text: str) -> Iterator[None]:
    report(text)
    try:
        yield
    finally:
        report("")
