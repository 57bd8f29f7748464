"""Straight-line recipes over vectors.

What differs between layers of one kind (scales, zero points, tables) is read from a block of parameters, so those
layers have equal recipes and share their kernels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise.primitives import PRIMITIVES
from iree_core.dtypes import U8, DType
from iree_core.tuples import NamedTuple

_OTHER_COSTS = {"operand": 0, "literal": 0, "parameter": 0, "cast": 1, "lookup": 13, "require": 2}


def cost_of(kind: str) -> int:
    return _OTHER_COSTS[kind] if kind in _OTHER_COSTS else PRIMITIVES[kind].cost


class RecipeStep(NamedTuple):
    """A primitive applied to earlier steps, or one of these kinds:

    - `operand` number `immediate`; a `literal` with these bits; the `parameter` at this byte offset;
    - `lookup` in the table at this byte offset; `cast` to `dtype`;
    - `require`, which fails unless its second argument holds, and yields its first.
    """

    kind: str
    dtype: DType
    arguments: tuple[int, ...] = ()
    immediate: int = 0


@frozen
class Recipe:
    """The last step is the result, which is stored as `dtype`."""

    steps: tuple[RecipeStep, ...]
    operands: tuple[DType, ...]
    dtype: DType

    @property
    def cost(self) -> int:
        return sum(cost_of(step.kind) for step in self.steps)

    @property
    def may_be_negative(self) -> bool:
        """False if it plainly ends by raising its values to zero."""
        last = self.steps[-1]
        return last.kind != "at_least" or self.steps[last.arguments[1]] != RecipeStep("literal", last.dtype)

    @property
    def has_parameters(self) -> bool:
        return any(step.kind in ("parameter", "lookup") for step in self.steps)


class Evaluator:
    """Emits a recipe. `parameters` is the binding that holds them, if it has any."""

    def __init__(self, k: Builder, recipe: Recipe, parameters: str = "parameters") -> None:
        self._k, self._recipe, self._parameters = k, recipe, parameters

    def load_parameters(self, lanes: int) -> dict[RecipeStep, Vector]:
        """For `evaluate`, which otherwise loads them each time."""
        return {step: self._emit(step, [], lanes, lanes) for step in self._recipe.steps if step.kind == "parameter"}

    def evaluate(self, operands: Sequence[Vector], live: Index, loaded: Mapping[RecipeStep, Vector]) -> Vector:
        lanes = max(operand.lanes for operand in operands)
        values: list[Vector] = []
        for step in self._recipe.steps:
            if step.kind == "operand":
                values.append(self._k.broadcast(operands[step.immediate], lanes))
            elif step in loaded and loaded[step].lanes >= lanes:
                values.append(self._k.slice(loaded[step], 0, lanes))
            else:
                values.append(self._emit(step, [values[index] for index in step.arguments], lanes, live))
        return values[-1]

    def _data(self, step: RecipeStep) -> Pointer:
        return (self._k.binding(self._parameters, U8) + step.immediate).view(step.dtype)

    def _emit(self, step: RecipeStep, arguments: Sequence[Vector], lanes: int, live: Index) -> Vector:
        k = self._k
        match step.kind:
            case "literal":
                bits = step.immediate.to_bytes(step.dtype.itemsize, "little")
                return k.constant(np.frombuffer(bits, step.dtype).item(), step.dtype, lanes)
            case "parameter":
                return self._data(step).broadcast(0, lanes)
            case "cast":
                return arguments[0].astype(step.dtype)
            case "lookup" if step.dtype.itemsize == 1:
                return k.lookup_bytes(self._data(step), arguments[0])
            case "lookup":
                return self._data(step).gather(arguments[0])
            case "require":
                k.fail_if(~arguments[1] & k.lane_mask(lanes, live))
                return arguments[0]
        return PRIMITIVES[step.kind].emit(k, *arguments)
