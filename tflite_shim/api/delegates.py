"""Delegates are not supported. These fail as TFLite's do, so that a caller's fallback to the CPU runs."""

from __future__ import annotations

from collections.abc import Mapping


class Delegate:
    """Cannot be made: see `load_delegate`."""

    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        import ctypes

        ctypes.CDLL(library)
        raise ValueError(f"Failed to load delegate from {library}\nDelegates are not supported: models run on the CPU.")


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    """Raises OSError if the library cannot be loaded, and otherwise ValueError."""
    return Delegate(library, options)
