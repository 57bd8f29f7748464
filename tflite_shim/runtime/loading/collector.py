"""Keeps Python's garbage collector from walking graphs and modules, which are many small objects that stay."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_MANY_IMPORTS = 100  # As only a process's first compile makes.
_MOST_FROZEN_BY_PYTHON = 1000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    (young, *older), modules = gc.get_threshold(), len(sys.modules)
    gc.set_threshold(young and max(young, _OBJECTS_BETWEEN_COLLECTIONS), *older)
    try:
        yield
    finally:
        if len(sys.modules) - modules >= _MANY_IMPORTS:
            _treat_all_as_old()
        gc.set_threshold(young, *older)


def _treat_all_as_old() -> None:
    """Saves the two walks that would find nearly all alive. What a program has frozen must stay so."""
    if gc.get_freeze_count() <= _MOST_FROZEN_BY_PYTHON:
        gc.freeze()
        gc.unfreeze()
