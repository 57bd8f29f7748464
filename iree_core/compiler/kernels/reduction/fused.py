"""Several passes over each row in one kernel, while the row is in cache."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise.recipe import Evaluator, Recipe
from iree_core.compiler.kernels.reduction.folds import fold
from iree_core.compiler.kernels.reduction.lines import Line, Lines, LineStep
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

    Each operand is a source and the name of its binding or pass. The recipe's parameters are bound to `name`.
    """

    name: str
    kind: str
    recipe: Recipe
    operands: tuple[tuple[Source, str], ...]


@frozen
class RowFusionKernel(Kernel):
    """The last pass makes the result."""

    lines: Lines
    passes: tuple[Pass, ...]

    def emit(self, k: Builder) -> None:
        bindings = {name: k.binding(name, F32) for name in self.bindings}
        for line in self.lines.walk(k):
            summaries: dict[str, Vector] = {}
            for current in self.passes:
                evaluate = _Evaluation(line, current, bindings, summaries, self.lines.lanes)
                if current.kind == "store":
                    whole = {name for source, name in current.operands if source is Source.ELEMENTS}
                    for step in line.steps():
                        for name in (name for name in self.bindings if name in whole or name == "result"):
                            step.fetch_next_line(bindings[name])
                        step.store(bindings["result"], evaluate(step))
                elif current.kind == "summary":
                    summaries[current.name] = evaluate(None)
                elif current.kind == "mean":
                    depth = k.value(k.extent(self.lines.depth)).astype(F32)
                    summaries[current.name] = fold(line, "sum", evaluate, F32) / depth
                else:
                    summaries[current.name] = fold(line, current.kind, evaluate, F32)
            if self.passes[-1].kind != "store":
                line.store_summary(bindings["result"], summaries[self.passes[-1].name])


class _Evaluation:
    """Runs the recipe of one pass at any step. What is the same for all steps is loaded once."""

    def __init__(
        self, line: Line, current: Pass, bindings: Mapping[str, Pointer], summaries: Mapping[str, Vector], lanes: int
    ) -> None:
        evaluator = Evaluator(line.k, current.recipe, current.name)
        lanes = line.lanes if current.kind == "summary" else lanes
        self._evaluate = functools.partial(evaluator.evaluate, live=lanes, loaded=evaluator.load_parameters(lanes))
        self._operands, self._bindings = current.operands, bindings
        self._invariant: dict[tuple[Source, str], Vector] = {}
        for source, name in current.operands:
            if source is Source.PASS:
                self._invariant[source, name] = summaries[name]
            elif source is Source.PER_ROW:
                self._invariant[source, name] = line.load_summary(bindings[name])
            elif source is Source.SCALAR:
                self._invariant[source, name] = bindings[name].load()
        self._invariant = {key: line.k.broadcast(value, lanes) for key, value in self._invariant.items()}

    def __call__(self, step: LineStep | None) -> Vector:
        return self._evaluate([self._read(step, *operand) for operand in self._operands])

    def _read(self, step: LineStep | None, source: Source, name: str) -> Vector:
        if step is None or (source, name) in self._invariant:
            return self._invariant[source, name]
        return (step.load if source is Source.ELEMENTS else step.load_parameter)(self._bindings[name])
