"""What a comparison is asked to do, and the report that it fills in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison.judging import Tolerance
from tflite_shim.commands.comparison.report import Report
from tflite_shim.commands.inputs.datasets import Inputs
from tflite_shim.commands.inputs.feeding import Preprocessing
from tflite_shim.commands.inputs.ports import PerInput
from tflite_shim.commands.inputs.truth import TruthSource
from tflite_shim.commands.results.evidence import Query
from tflite_shim.commands.subject import Subject
from tflite_shim.interpreter import Interpreter

RACE_SECONDS = 0.35


class Side(NamedTuple):
    """A model, and the options of its `Interpreter`."""

    path: str
    options: Mapping[str, Any]

    def load(self, threads: int, **more_options: Any) -> Interpreter:
        return Interpreter(self.path, num_threads=threads, **self.options, **more_options)


@dataclass(frozen=True)
class Conditions:
    """The arguments of `compare`, which are the same for each of its models."""

    signature: str | None
    inputs: Inputs
    shapes: Sequence[PerInput[Sequence[int]]]
    preprocessing: Preprocessing
    query: Query
    truth: TruthSource | None
    invokes: int
    threads: int
    precision: str | None
    tolerance: Tolerance | None
    min_agreement: float | None
    layers: bool
    speed: bool
    progress: Callable[[str], None]

    def load(self, side: Side, note: Callable[[str], None]) -> Subject:
        return Subject.load(
            side.path, self.signature, (), self.preprocessing, note, num_threads=self.threads, **side.options
        )


class ReportDraft:
    """The report so far, which is what remains of a comparison that is interrupted."""

    def __init__(self, model: str) -> None:
        self._report = Report(model, "", "inconclusive")
        self._notes: dict[str, None] = {}

    @property
    def report(self) -> Report:
        return dataclasses.replace(self._report, notes=tuple(self._notes))

    def update(self, **fields: Any) -> None:
        self._report = dataclasses.replace(self._report, **fields)

    def note(self, text: str) -> None:
        self._notes[text] = None
