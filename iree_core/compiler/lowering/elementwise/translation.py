"""From an elementwise node or a chain to its recipe."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.elementwise.recipe import Recipe, RecipeStep, cost_of
from iree_core.compiler.kernels.epilogue import working_dtype
from iree_core.compiler.lowering.elementwise.formulas import formula
from iree_core.compiler.lowering.elementwise.terms import Term, constant, tabulated
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.fused import elementwise_parts, operand_shapes
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import C64, I8, U8, U64, Array, DType
from iree_core.tuples import NamedTuple

_LARGEST_FOLDED_CONSTANT = 4096  # Folding widens the elements, which costs more than it saves on a large one.
_TABLE_ALIGNMENT = 64
_CHEAP_LOOKUP_COST = 5


class Translation(NamedTuple):
    recipe: Recipe
    operands: list[tuple[Value, Shape]]
    parameters: Array

    def parameter_binding(self, site: Site, name: str = "parameters") -> dict[str, View]:
        return {name: site.constant(self.parameters)} if self.recipe.has_parameters else {}


def translate(node: Node, produced: Value | None = None, cheap_lookups: bool = False) -> Translation:
    """If given, `produced` becomes the first operand, which arrives in working lanes."""
    first = None if produced is None else read(produced, operand_shapes(node)[produced], in_working_lanes=True)
    last = term_of(node, {produced: first} if produced and first else {}, cheap_lookups)
    return assemble((produced is None and last.as_bytes) or last, node.output.dtype, first)


def term_of(node: Node, given: Mapping[Value, Term], cheap_lookups: bool = False) -> Term:
    """The operands that are not `given` are read from memory."""

    def noting_bytes(term: Term, value: Value) -> Term:
        lookup_cost = _CHEAP_LOOKUP_COST if cheap_lookups else cost_of("lookup")
        return tabulated(term, value.dtype, lookup_cost) if value.dtype in (I8, U8) else term

    terms = {
        value: noting_bytes(given.get(value) or read(value, shape), value)
        for value, shape in operand_shapes(node).items()
    }
    for part in elementwise_parts(node):
        arguments = [terms[value] for value in part.operands]
        with np.errstate(all="ignore"):
            term = arguments[0] if isinstance(part.op, Reshape) else formula(part, *arguments)
        terms[part.output] = noting_bytes(term, part.output)
    return terms[node.output]


def assemble(last: Term, dtype: DType, first: Term | None) -> Translation:
    """The recipe for results of this type. What `first` reads becomes its first operand."""
    assembler = _Assembler()
    if first is not None:
        assembler.add(first)
    return assembler.finish(last, dtype)


def read(value: Value, shape: Shape, *, in_working_lanes: bool = False) -> Term:
    if value.dtype == C64:
        return Term("operand", U64, tensor=(value, shape))  # One lane holds both parts.
    working = working_dtype(value.dtype)
    if value.constant is not None and value.constant.size <= _LARGEST_FOLDED_CONSTANT:
        static_shape = [dims.estimate(dim) for dim in shape] if value.constant.size != 1 else []
        return constant(value.constant.reshape(static_shape), working)
    operand = Term("operand", working if in_working_lanes else value.dtype, tensor=(value, shape))
    return operand.astype(working)


class _Assembler:
    def __init__(self) -> None:
        self._steps: list[RecipeStep] = []
        self._numbers: dict[Term, int] = {}
        self._operands: list[tuple[Value, Shape]] = []
        self._parameters = bytearray()

    def add(self, term: Term) -> int:
        pending = [term]  # Long chains nest too deeply for recursion.
        while pending:
            missing = [argument for argument in pending[-1].arguments if argument not in self._numbers]
            if missing:
                pending.append(missing[0])
            elif (ready := pending.pop()) not in self._numbers:
                self._numbers[ready] = len(self._steps)
                self._steps.append(self._step(ready))
        return self._numbers[term]

    def finish(self, term: Term, dtype: DType) -> Translation:
        if (number := self.add(term)) != len(self._steps) - 1:
            self._steps.append(RecipeStep("cast", term.dtype, (number,)))
        operands = tuple(step.dtype for step in self._steps if step.kind == "operand")
        recipe = Recipe(tuple(self._steps), operands, dtype)
        return Translation(recipe, self._operands, np.frombuffer(bytes(self._parameters), U8))

    def _step(self, term: Term) -> RecipeStep:
        arguments = tuple(self._numbers[argument] for argument in term.arguments)
        if term.tensor is not None:
            return self._operand(term, *term.tensor)
        if term.data is None:
            return RecipeStep(term.kind, term.dtype, arguments)
        if term.kind == "literal":
            return RecipeStep("literal", term.dtype, immediate=int.from_bytes(term.data.tobytes(), "little"))
        if term.kind == "lookup":
            return RecipeStep("lookup", term.dtype, arguments, self._place(term.data, _TABLE_ALIGNMENT))
        if term.data.ndim:
            return self._operand(term, Value.of(term.data), term.data.shape)
        return RecipeStep("parameter", term.dtype, immediate=self._place(term.data, term.dtype.itemsize))

    def _operand(self, term: Term, value: Value, shape: Shape) -> RecipeStep:
        self._operands.append((value, shape))
        return RecipeStep("operand", term.dtype, immediate=len(self._operands) - 1)

    def _place(self, data: Array, alignment: int) -> int:
        self._parameters += bytes(-len(self._parameters) % alignment) + data.tobytes()
        return len(self._parameters) - data.nbytes
