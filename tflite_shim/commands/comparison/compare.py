"""Runs a model here and on TFLite, and reports how the answers and the speeds compare."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iree_core.dtypes import Array
from tflite_shim import interpreter as our_module
from tflite_shim.commands.comparison.cases import Case, plan_cases
from tflite_shim.commands.comparison.families import families
from tflite_shim.commands.comparison.judging import Judge, Sample, Tolerance
from tflite_shim.commands.comparison.report import LayerReport, OutputReport, Report, Verdict
from tflite_shim.commands.inputs.ports import PerInput
from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.oracle import Oracle, OracleCrash, OracleError
from tflite_shim.commands.measurement.profiles import dispatch_times, profile
from tflite_shim.commands.measurement.timing import Race, race
from tflite_shim.file.records import Model
from tflite_shim.interpreter import Interpreter

KERNEL_SETS = {"default": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}
_RACE_SECONDS = 0.35
_PROFILE_RUNS = 5
_WORST_FIRST = ("mismatch", "inconclusive", "match")

Answers = list[list[Array] | None]
"""The outputs of each invocation of each case, in order."""


def compare(
    model: str | os.PathLike[str],
    *,
    signature: str | None = None,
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
    shapes to try, in order or by name, or the shape of the first input. Both are for the main graph, and every
    signature is compared too, unless `signature` picks one. `atol` and `rtol` replace the allowance that is derived
    from TFLite's own spread. `layers` also checks each operator alone. A compiled module is held `against` its .tflite
    file, by default the one beside it.

    Raises RuntimeError if no TFLite is installed, and ValueError for a model or inputs that neither side accepts.
    """
    if invokes < 1 or min(atol or 0, rtol or 0) < 0:
        raise ValueError("invokes must be at least 1, and atol and rtol must not be negative")
    path, ours = os.fspath(model), Driver(our_module)
    ours.load(path, num_threads)
    source = os.fspath(against or (path if ours.interpreter._interpreter.program.can_compile else _tflite_beside(path)))
    described = Interpreter(source)
    supplied = [inputs] if isinstance(inputs, np.ndarray) else inputs
    cases = plan_cases(described, supplied, [_per_input(each) for each in shapes], invokes, seed, signature)
    tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
    parsed = described._interpreter.program.model
    with Oracle() as oracle:
        run = _Comparison(ours, oracle, path, source, num_threads, progress)
        report = run.check_outputs(_independent_groups(cases, parsed), tolerance)
        if layers and run.answered:
            report = run.check_layers(report, parsed)
        if speed and report.outputs:
            report = run.measure_speed(report)
    return dataclasses.replace(report, notes=tuple(dict.fromkeys(run.notes)))


def _independent_groups(cases: Iterable[Case], model: Model) -> Iterator[list[Case]]:
    """Signatures that share no state are compared one by one, since a language model's answers take gigabytes."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors)
    shares_state = any(tensor.type == "RESOURCE" for tensor in tensors)
    for _, group in itertools.groupby(cases, lambda case: shares_state or case.ports.subgraph):
        yield list(group)


class _Answered(NamedTuple):
    """The first invoke of a case that TFLite could run, and the first kernel set that did."""

    subgraph: int
    invocation: Invocation
    kernel_set: str


@dataclasses.dataclass
class _Comparison:
    ours: Driver
    oracle: Oracle
    path: str
    source: str
    threads: int
    progress: Callable[[str], None]
    notes: list[str] = dataclasses.field(default_factory=list)
    answered: list[_Answered] = dataclasses.field(default_factory=list)

    def check_outputs(self, groups: Iterable[list[Case]], tolerance: Tolerance | None) -> Report:
        verdicts, outputs, refusals = [], list[OutputReport](), []
        for cases in groups:
            try:
                verdict, found = self._check_group(cases, tolerance)
            except _NobodyCanRun as refusal:
                refusals.append(str(refusal))
                verdict, found = "inconclusive", []
            verdicts.append(verdict)
            outputs += found
        if len(refusals) == len(verdicts):
            raise ValueError(refusals[0])
        self.notes += refusals
        if weak := list(dict.fromkeys(output.name for output in outputs if output.weak)):
            names = ", ".join(name for name, _ in families(weak, str, lambda _: None))
            self.notes.append(
                f"TFLite's own kernel sets are so far apart on {names} that a match there means little. "
                "Supply real inputs, or check each operator with --layers."
            )
        return Report(self.path, self.oracle.name, min(verdicts, key=_WORST_FIRST.index), tuple(outputs))

    def check_layers(self, report: Report, model: Model) -> Report:
        from tflite_shim.commands.comparison.layers import compare_layers, computed_tensors

        layers: tuple[LayerReport, ...] = ()
        subgraph, invocation, kernel_set = self.answered[0]
        try:
            self.oracle.call(Driver.load, self.source, 1, kernel_set, keep_tensors=True)
            self.oracle.call(Driver.run, invocation)
            theirs = self.oracle.call(Driver.tensors, computed_tensors(model.subgraphs[subgraph]), subgraph)
        except OracleError as error:
            self.notes.append(f"The layers were not checked, because TFLite could not keep its tensors: {error}")
        else:
            as_main = model._replace(subgraphs=(model.subgraphs[subgraph], *model.subgraphs[1:]))
            layers = tuple(compare_layers(as_main, theirs, self.progress))
        verdict = report.verdict if all(layer.passed for layer in layers) else "mismatch"
        return dataclasses.replace(report, layers=layers, verdict=verdict)

    def measure_speed(self, report: Report) -> Report:
        compared = {output.signature for output in report.outputs}
        first, *others = (each for each in self.answered if each.invocation.signature in compared)
        speed = self._race(first)
        dispatches = dispatch_times(profile(self.ours, first.invocation, _PROFILE_RUNS), _PROFILE_RUNS)
        signatures = {each.invocation.signature: each for each in (*others, first) if each.invocation.signature}
        keys = [key for key in dict.fromkeys(output.signature for output in report.outputs) if key in signatures]
        speeds = {key: speed if signatures[key] is first else self._race(signatures[key]) for key in keys if keys[1:]}
        return dataclasses.replace(report, speed=speed, dispatches=tuple(dispatches), signature_speeds=speeds)

    def _race(self, answered: _Answered) -> Race:
        self.progress(f"timing {answered.invocation.signature or ''}".strip())
        try:
            self.oracle.call(Driver.load, self.source, self.threads, answered.kernel_set)
            return race(self.ours, self.oracle, answered.invocation, _RACE_SECONDS)
        except OracleError as error:
            self.notes.append(f"TFLite could not be timed: {error}")
            return race(self.ours, None, answered.invocation, _RACE_SECONDS)

    def _check_group(self, cases: list[Case], tolerance: Tolerance | None) -> tuple[Verdict, list[OutputReport]]:
        invocations = [invocation for case in cases for invocation in case.invocations]
        key = cases[0].ports.signature
        subject = "the model" if key is None else f"signature {key}"
        theirs, crashed = self._ask_tflite(invocations, subject)
        if theirs:
            kernel_set = KERNEL_SETS[next(iter(theirs))]
            self.answered += [_Answered(case.ports.subgraph, case.invocations[0], kernel_set) for case in cases]
        self.progress(f"compiling and running {subject}")
        try:
            self.ours.load(self.path, self.threads)
            ours = [self.ours.run(invocation) for invocation in invocations]
        except (RuntimeError, ValueError) as error:
            if not theirs and not crashed:
                what = self.path if key is None else f"{subject} of {self.path}"
                raise _NobodyCanRun(f"neither TFLite nor tflite-shim can run {what} on these inputs: {error}") from None
            self.notes.append(f"tflite-shim could not run {subject}: {error}")
            return "mismatch" if theirs else "inconclusive", []
        if not theirs:
            return "inconclusive", []
        outputs = list(_judge_outputs(cases, ours, theirs, tolerance))
        return "match" if all(each.passed for each in outputs) else "mismatch", outputs

    def _ask_tflite(self, invocations: Sequence[Invocation], subject: str) -> tuple[dict[str, Answers], bool]:
        """The answers of each kernel set that has any, and whether one crashed."""
        answers, crashed = {}, False
        for name, kernel_set in KERNEL_SETS.items():
            self.progress(f"running {subject} on TFLite's {name} kernels")
            try:
                self.oracle.call(Driver.load, self.source, 1, kernel_set)
                answers[name] = [self.oracle.call(Driver.run, invocation) for invocation in invocations]
            except OracleError as error:
                crashed |= isinstance(error, OracleCrash)
                self.notes.append(f"TFLite's {name} kernels gave no answer: {error}")
        return answers, crashed


class _NobodyCanRun(Exception):
    pass


def _judge_outputs(
    cases: Sequence[Case], ours: Answers, theirs: Mapping[str, Answers], tolerance: Tolerance | None
) -> Iterator[OutputReport]:
    by_case: defaultdict[tuple[int, int], list[Sample]] = defaultdict(list)
    by_tensor: defaultdict[tuple[int, int], list[Sample]] = defaultdict(list)
    numbers = (number for number, case in enumerate(cases) for _ in case.invocations)
    for invocation, (number, values) in enumerate(zip(numbers, ours, strict=True)):
        answered = {name: found for name, answers in theirs.items() if (found := answers[invocation]) is not None}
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
