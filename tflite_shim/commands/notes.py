"""Keeps ten thousand samples from giving ten thousand notes."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Notes:
    """Passes each note on once, up to a limit."""

    def __init__(self, show: Callable[[str], None], limit: int = 12) -> None:
        self._show, self._limit = show, limit
        self._shown: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, text: str) -> None:
        with self._lock:
            if text not in self._shown and len(self._shown) <= self._limit:
                self._shown.add(text)
                self._show(text if len(self._shown) <= self._limit else "further notes of this kind are left out")
