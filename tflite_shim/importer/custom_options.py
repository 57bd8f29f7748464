"""Typed access to the FlexBuffer options of a custom operator."""

from __future__ import annotations

import math

import numpy as np

from tflite_shim.importer.conversion import Conversion

_LARGEST_INTEGER = 2**31 - 1


class CustomOptions:
    """As in LiteRT, numbers convert to the type that is asked for, and a missing one is zero."""

    def __init__(self, c: Conversion) -> None:
        self._c, self._values = c, c.custom_options()

    def real(self, name: str) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(self._number(name, 0)))

    def integer(self, name: str, default: int = 0) -> int:
        value = self._number(name, default)
        self._c.require(abs(value) <= _LARGEST_INTEGER, "the option {} is out of range: {}", name, value)
        return int(value)

    def flag(self, name: str) -> bool:
        return bool(self.integer(name))

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def positive(self, name: str) -> int:
        """An integer that must be there."""
        self._c.require(self.has(name), "the option {} is missing", name)
        value = self.integer(name)
        self._c.require(value > 0, "the option {} is {}, expected a positive integer", name, value)
        return value

    def choice(self, name: str, allowed: tuple[str, ...]) -> str:
        self._c.require(self.has(name), "the option {} is missing", name)
        value = self._values[name]
        self._c.require(
            value in allowed, "the option {} is {}, expected one of {}", name, repr(value), ", ".join(allowed)
        )
        return str(value)

    def _number(self, name: str, default: float) -> float:
        value = self._values.get(name)
        if value is None:
            return default
        if not isinstance(value, int | float) or math.isnan(value):
            self._c.fail("the option {} is no number", name)
        return value
