"""Runs a model here and on TFLite, and reports how the answers and the speeds compare."""

from __future__ import annotations

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim import interpreter as our_module
from tflite_shim.comparison.cases import Case, plan_cases
from tflite_shim.comparison.judging import Judge, Sample, Tolerance
from tflite_shim.comparison.report import LayerReport, OutputReport, Report
from tflite_shim.file.records import Model
from tflite_shim.inputs.ports import PerInput
from tflite_shim.interpreter import Interpreter
from tflite_shim.measurement.driver import Driver, Step
from tflite_shim.measurement.oracle import Oracle, OracleCrash, OracleError
from tflite_shim.measurement.profiles import dispatch_times, profile
from tflite_shim.measurement.timing import race

KERNEL_SETS = {"default": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}
_RACE_SECONDS = 0.35
_PROFILE_RUNS = 5

Answers = list[list[Array] | None]
"""The outputs of each step of each case, in order."""


def compare(
    model: str | os.PathLike[str],
    *,
    inputs: PerInput[Array] | Array = (),
    shapes: Sequence[Sequence[int] | PerInput[Sequence[int]]] = (),
    invokes: int = 3,
    seed: int = 0,
    num_threads: int = 1,
    atol: float | None = None,
    rtol: float | None = None,
    layers: bool = False,
    speed: bool = True,
    against: str | os.PathLike[str] | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Report:
    """Holds our answers for `model` against those of the installed TFLite, which runs in another process.

    `inputs` are arrays, in order or by name; the other inputs are seeded. Each item of `shapes` is one set of input
    shapes to try, in order or by name, or the shape of the first input. `atol` and `rtol` replace the allowance that
    is derived from TFLite's own spread. `layers` also checks each operator alone. A compiled module is held `against`
    its .tflite file, by default the one beside it.

    Raises RuntimeError if no TFLite is installed, and ValueError for a model or inputs that neither side accepts.
    """
    if invokes < 1 or min(atol or 0, rtol or 0) < 0:
        raise ValueError("invokes must be at least 1, and atol and rtol must not be negative")
    path, ours = os.fspath(model), Driver(our_module)
    ours.load(path, num_threads)
    source = os.fspath(against or (path if ours.interpreter._interpreter.program.can_compile else _tflite_beside(path)))
    described = Interpreter(source)
    supplied = [inputs] if isinstance(inputs, np.ndarray) else inputs
    cases = list(plan_cases(described, supplied, [_per_input(each) for each in shapes], invokes, seed))
    tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
    with Oracle() as oracle:
        run = _Comparison(ours, oracle, source, num_threads, cases, progress)
        report = run.check_outputs(path, tolerance)
        if layers and report.verdict != "inconclusive":
            report = run.check_layers(report, described._interpreter.program.model)
        if speed and report.outputs:
            report = run.measure_speed(report)
    return dataclasses.replace(report, notes=tuple(run.notes))


@dataclasses.dataclass
class _Comparison:
    ours: Driver
    oracle: Oracle
    source: str
    threads: int
    cases: list[Case]
    progress: Callable[[str], None]
    notes: list[str] = dataclasses.field(default_factory=list)
    kernel_set: str = "AUTO"  # The first that ran the model.

    @property
    def steps(self) -> list[Step]:
        return [step for case in self.cases for step in case.steps]

    def check_outputs(self, model: str, tolerance: Tolerance | None) -> Report:
        theirs, crashed = self._ask_tflite()
        self.progress("compiling and running")
        try:
            ours = [self.ours.run(step) for step in self.steps]
        except (RuntimeError, ValueError) as error:
            if not theirs and not crashed:
                raise ValueError(f"neither TFLite nor tflite-shim can run {model} on these inputs: {error}") from None
            self.notes.append(f"tflite-shim could not run the model: {error}")
            return Report(model, self.oracle.name, "mismatch" if theirs else "inconclusive")
        if not theirs:
            return Report(model, self.oracle.name, "inconclusive")
        outputs = tuple(_judge_outputs(self.cases, ours, theirs, tolerance))
        if weak := dict.fromkeys(output.name for output in outputs if output.weak):
            self.notes.append(
                f"TFLite's own kernel sets are so far apart on {', '.join(weak)} that a match there means little. "
                "Supply real inputs, or check each operator with --layers."
            )
        return Report(model, self.oracle.name, "match" if all(each.passed for each in outputs) else "mismatch", outputs)

    def check_layers(self, report: Report, model: Model) -> Report:
        from tflite_shim.comparison.layers import compare_layers, computed_tensors

        layers: tuple[LayerReport, ...] = ()
        try:
            self.oracle.call(Driver.load, self.source, 1, self.kernel_set, keep_tensors=True)
            self.oracle.call(Driver.run, self.steps[0])
            theirs = self.oracle.call(Driver.tensors, computed_tensors(model.subgraphs[0]))
        except OracleError as error:
            self.notes.append(f"The layers were not checked, because TFLite could not keep its tensors: {error}")
        else:
            layers = tuple(compare_layers(model, theirs, self.progress))
        verdict = report.verdict if all(layer.passed for layer in layers) else "mismatch"
        return dataclasses.replace(report, layers=layers, verdict=verdict)

    def measure_speed(self, report: Report) -> Report:
        self.progress("timing")
        try:
            self.oracle.call(Driver.load, self.source, self.threads, self.kernel_set)
            speed = race(self.ours, self.oracle, self.steps[0], _RACE_SECONDS)
        except OracleError as error:
            self.notes.append(f"TFLite could not be timed: {error}")
            speed = race(self.ours, None, self.steps[0], _RACE_SECONDS)
        dispatches = dispatch_times(profile(self.ours, self.steps[0], _PROFILE_RUNS), _PROFILE_RUNS)
        return dataclasses.replace(report, speed=speed, dispatches=tuple(dispatches))

    def _ask_tflite(self) -> tuple[dict[str, Answers], bool]:
        """The answers of each kernel set that has any, and whether one crashed."""
        answers, crashed = {}, False
        for name, kernel_set in KERNEL_SETS.items():
            self.progress(f"running TFLite's {name} kernels")
            try:
                self.oracle.call(Driver.load, self.source, 1, kernel_set)
                answers[name] = [self.oracle.call(Driver.run, step) for step in self.steps]
            except OracleError as error:
                crashed |= isinstance(error, OracleCrash)
                self.notes.append(f"TFLite's {name} kernels gave no answer: {error}")
        self.kernel_set = KERNEL_SETS[next(iter(answers), "default")]
        return answers, crashed


def _judge_outputs(
    cases: Sequence[Case], ours: Answers, theirs: Mapping[str, Answers], tolerance: Tolerance | None
) -> Iterator[OutputReport]:
    by_case: defaultdict[tuple[int, int], list[Sample]] = defaultdict(list)
    by_tensor: defaultdict[tuple[int, int], list[Sample]] = defaultdict(list)
    numbers = (number for number, case in enumerate(cases) for _ in case.steps)
    for step, (number, values) in enumerate(zip(numbers, ours, strict=True)):
        answered = {name: found for name, answers in theirs.items() if (found := answers[step]) is not None}
        for position, details in enumerate(cases[number].ports.outputs if answered and values else ()):
            sample = Sample((values or [])[position], {name: found[position] for name, found in answered.items()})
            by_case[number, position].append(sample)
            by_tensor[cases[number].ports.subgraph, details["index"]].append(sample)
    for (number, position), samples in by_case.items():
        ports = cases[number].ports
        details = ports.outputs[position]
        judge = Judge(details, ports.graph, by_tensor[ports.subgraph, details["index"]], tolerance)
        yield judge.report(details["name"] or f"output {position}", ports.signature, cases[number].shapes, samples)


def _per_input(shapes: Any) -> PerInput[Sequence[int]]:
    is_one_shape = not isinstance(shapes, Mapping) and any(np.ndim(extent) == 0 for extent in shapes)
    return [shapes] if is_one_shape else shapes


def _tflite_beside(module: str) -> Path:
    source = Path(module).with_suffix(".tflite")
    if not source.exists():
        raise ValueError(f"TFLite cannot run the compiled module {module}; name its .tflite file with --against")
    return source
