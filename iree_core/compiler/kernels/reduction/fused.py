"""Several passes over each row in one kernel, while the row is in cache."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise.recipe import Evaluator, Recipe
from iree_core.compiler.kernels.reduction.folds import fold
from iree_core.compiler.kernels.reduction.lines import Line, Lines, Step
from iree_core.dtypes import F32


class Source(enum.Enum):
    """Where an operand is found: in a binding of some layout, or as the summary that an earlier pass made."""

    ELEMENTS = enum.auto()
    PER_ROW = enum.auto()
    PER_POSITION = enum.auto()
    SCALAR = enum.auto()
    PASS = enum.auto()


@frozen
class Pass:
    """`kind` is a reduction of the recipe's values, "summary" if it runs once per row, or "store".

    Each operand is a source and the number of its binding or pass. `parameters` is the binding of the recipe's own.
    """

    kind: str
    recipe: Recipe
    operands: tuple[tuple[Source, int], ...]
    parameters: int


@frozen
class RowFusionKernel(Kernel):
    """The last pass makes the result, which is binding number `result`."""

    lines: Lines
    passes: tuple[Pass, ...]
    result: int

    def emit(self, k: Builder) -> None:
        bindings = [k.binding(index, F32) for index in range(self.result + 1)]
        for line in self.lines.walk(k):
            summaries: list[Vector] = []
            for current in self.passes:
                evaluate = _Evaluation(line, current, bindings, summaries, self.lines.lanes)
                if current.kind == "store":
                    whole = {number for source, number in current.operands if source is Source.ELEMENTS}
                    for step in line.steps():
                        for number in (*sorted(whole), self.result):
                            step.fetch_next_line(bindings[number])
                        step.store(bindings[-1], evaluate(step))
                elif current.kind == "summary":
                    summaries.append(evaluate(None))
                elif current.kind == "mean":
                    depth = k.value(k.extent(self.lines.depth)).astype(F32)
                    summaries.append(fold(line, "sum", evaluate, F32) / depth)
                else:
                    summaries.append(fold(line, current.kind, evaluate, F32))
            if self.passes[-1].kind != "store":
                line.store_summary(bindings[-1], summaries[-1])


class _Evaluation:
    """Runs the recipe of one pass at any step. What is the same for all steps is loaded once."""

    def __init__(
        self, line: Line, current: Pass, bindings: Sequence[Pointer], summaries: Sequence[Vector], lanes: int
    ) -> None:
        evaluator = Evaluator(line.k, current.recipe, current.parameters)
        lanes = line.lanes if current.kind == "summary" else lanes
        self._evaluate = functools.partial(evaluator.evaluate, live=lanes, loaded=evaluator.load_parameters(lanes))
        self._operands, self._bindings = current.operands, bindings
        self._invariant: dict[tuple[Source, int], Vector] = {}
        for source, number in current.operands:
            if source is Source.PASS:
                self._invariant[source, number] = summaries[number]
            elif source is Source.PER_ROW:
                self._invariant[source, number] = line.load_summary(bindings[number])
            elif source is Source.SCALAR:
                self._invariant[source, number] = bindings[number].load()
        self._invariant = {key: line.k.broadcast(value, lanes) for key, value in self._invariant.items()}

    def __call__(self, step: Step | None) -> Vector:
        return self._evaluate([self._read(step, *operand) for operand in self._operands])

    def _read(self, step: Step | None, source: Source, number: int) -> Vector:
        if step is None or (source, number) in self._invariant:
            return self._invariant[source, number]
        return (step.load if source is Source.ELEMENTS else step.load_parameter)(self._bindings[number])
