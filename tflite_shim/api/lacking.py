"""Members of LiteRT's classes that have no counterpart here."""

from __future__ import annotations


class Lacking:
    """Reading it says what to use instead. `hasattr` denies it, and an instance may still set its own."""

    def __init__(self, instead: str) -> None:
        self._instead = instead

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Lacking:
        if instance is None:
            return self
        raise AttributeError(f"tflite-shim does not have LiteRT's internal `{self._name}`. {self._instead}")
