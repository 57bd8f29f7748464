"""Custom and Flex operators that the user writes in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

ShapeRule = Callable[[list[Any], Any], Sequence[Sequence[Any]]]
Compute = Callable[[list[Any], Any], Any]


class PythonOperator:
    def __init__(self, shapes: ShapeRule, compute: Compute) -> None:
        self.shapes, self.compute = shapes, compute


_OPERATORS: dict[str, PythonOperator] = {}


def register_operator(name: str, shapes: ShapeRule, compute: Compute) -> None:
    """Defines the custom operator `name`, such as "MyOp" or "FlexErf", for interpreters allocated from now on.

    `shapes(input_shapes, options)` gives a list with the shape of each output, in which None is an extent that data
    decides. `compute(inputs, options)` gives the output array, or a list of them, and must depend on nothing else.
    `options` is the operator's FlexBuffer decoded, the attributes of a Flex operator, or else the raw bytes.
    """
    if not isinstance(name, str) or not callable(shapes) or not callable(compute):
        raise TypeError("register_operator takes a name, a shape rule and a function.")
    _OPERATORS[name] = PythonOperator(shapes, compute)


def unregister_operator(name: str) -> None:
    _OPERATORS.pop(name, None)


def registered(names: Iterable[str]) -> dict[str, PythonOperator]:
    return {name: _OPERATORS[name] for name in names if name in _OPERATORS}
