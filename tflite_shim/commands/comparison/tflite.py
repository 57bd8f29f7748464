"""Holds a model's answers here against those of the installed TFLite, which runs in another process."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim import interpreter as our_module
from tflite_shim.commands.comparison.cases import Case, plan_cases
from tflite_shim.commands.comparison.conditions import RACE_SECONDS, Conditions, ReportDraft, Side
from tflite_shim.commands.comparison.judging import HALF_SHARE, Judge, Values, dequantization_step
from tflite_shim.commands.comparison.report import OutputReport, Verdict, worst_verdict
from tflite_shim.commands.comparison.screening import Arrays, Screening
from tflite_shim.commands.families import families
from tflite_shim.commands.inputs.datasets import gather
from tflite_shim.commands.measurement.driver import KERNEL_SETS, Driver, Invocation
from tflite_shim.commands.measurement.oracle import Oracle, OracleCrash, OracleError
from tflite_shim.commands.measurement.profiles import usual_dispatch_times
from tflite_shim.commands.measurement.timing import Race, race
from tflite_shim.commands.subject import Subject
from tflite_shim.file.records import Model
from tflite_shim.runtime.loading.arithmetic import FULL, HALF

Answers = list[list[Array] | None]
"""The outputs of each invocation of each case, in order."""


def compare_with_tflite(side: Side, source: str, conditions: Conditions, draft: ReportDraft) -> None:
    """`source` is the .tflite file, which differs from our side's if that is a compiled module."""
    subject = dataclasses.replace(
        conditions.load(side._replace(path=source), draft.note), shapes=next(iter(conditions.shapes), ())
    )
    dataset = gather(conditions.inputs, subject.ports)
    if len(conditions.shapes) > 1 and any(not isinstance(value, np.ndarray) for _, value in dataset.slots):
        raise ValueError("--input goes with at most one --shape, since a file has one shape")
    if conditions.truth is not None and not dataset.slots:
        raise ValueError("the truth is that of samples, so it needs --input")
    with Oracle() as oracle:
        draft.update(oracle=oracle.name)
        screening = Screening(dataset, oracle, subject, conditions, draft)
        samples = screening.telling_samples(side)
        run = _Comparison(Driver(our_module), oracle, side, subject, conditions, draft, screening.ranges)
        verdict = run.check_outputs(samples)
        if verdict == "mismatch" and dataset.is_many and draft.report.outputs and conditions.tolerance is None:
            verdict = run.check_outputs(samples + screening.samples_that_split_tflite())
        draft.update(verdict=verdict)
        if conditions.layers and run.answered:
            run.check_layers()
        if conditions.speed and draft.report.outputs:
            run.measure_speed()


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
    side: Side
    subject: Subject
    conditions: Conditions
    draft: ReportDraft
    ranges: Mapping[tuple[int, int], float]
    answered: list[_Answered] = dataclasses.field(default_factory=list)

    def check_outputs(self, samples: Sequence[Arrays]) -> Verdict:
        conditions, described = self.conditions, self.subject.interpreter
        seed = conditions.preprocessing.seed
        cases = plan_cases(described, samples, conditions.shapes, conditions.invokes, seed, conditions.signature)
        verdicts, outputs, refusals, self.answered = list[Verdict](), list[OutputReport](), [], []
        for group in _independent_groups(cases, described._interpreter.program.model):
            try:
                verdict, found = self._check_group(group)
            except _NobodyCanRun as refusal:
                refusals.append(str(refusal))
                verdict, found = "inconclusive", []
            verdicts.append(verdict)
            outputs += found
        if len(refusals) == len(verdicts):
            raise ValueError(refusals[0])
        for text in refusals:
            self.draft.note(text)
        if weak := list(dict.fromkeys(output.name for output in outputs if output.weak)):
            names = ", ".join(name for name, _ in families(weak, str, lambda _: None))
            advice = "Go by the decisions" if self.draft.report.dataset else "Supply real inputs"
            self.draft.note(
                f"TFLite's own kernel sets are so far apart on {names} that a match there means little. "
                f"{advice}, or check each operator with --layers."
            )
        self.draft.update(outputs=tuple(outputs))
        return worst_verdict(verdicts)

    def check_layers(self) -> None:
        from tflite_shim.commands.comparison.excerpts import Excerpts
        from tflite_shim.commands.comparison.layers import compare_layers
        from tflite_shim.commands.comparison.ranking import rank_layers

        subgraph, invocation, kernel_set = self.answered[0]
        excerpts = Excerpts(self.subject.interpreter, subgraph)
        if self.draft.report.precision == HALF:  # Every layer differs from TFLite's then, so say which differs most.
            full, inputs = Side(self.subject.path, {"precision": FULL}), {each: each for each in excerpts.graph.inputs}
            ranked = rank_layers(excerpts, full, subgraph, invocation, inputs, self.conditions.progress)
            return self.draft.update(layers=tuple(ranked))
        try:
            self.oracle.call(Driver.load, self.subject.path, 1, kernel_set, keep_tensors=True)
            self.oracle.call(Driver.run, invocation)
            theirs = self.oracle.call(Driver.tensors, excerpts.computed_tensors(), subgraph)
        except OracleError as error:
            return self.draft.note(f"The layers were not checked, because TFLite could not keep its tensors: {error}")
        self.draft.update(layers=tuple(compare_layers(excerpts, theirs, self.conditions.progress)))
        if self.draft.report.first_divergence:
            self.draft.update(verdict="mismatch")

    def measure_speed(self) -> None:
        outputs = self.draft.report.outputs
        compared = {output.signature for output in outputs}
        first, *others = (each for each in self.answered if each.invocation.signature in compared)
        speed = self._race(first)
        self.draft.update(speed=speed, dispatches=tuple(usual_dispatch_times(self.ours, first.invocation)))
        signatures = {each.invocation.signature: each for each in (*others, first) if each.invocation.signature}
        keys = [key for key in dict.fromkeys(output.signature for output in outputs) if key in signatures]
        speeds = {key: speed if signatures[key] is first else self._race(signatures[key]) for key in keys if keys[1:]}
        self.draft.update(signature_speeds=speeds)

    def _race(self, answered: _Answered) -> Race:
        self.conditions.progress(f"timing {answered.invocation.signature or ''}".strip())
        try:
            self.oracle.call(Driver.load, self.subject.path, self.conditions.threads, answered.kernel_set)
            return race(self.ours, self.oracle, answered.invocation, RACE_SECONDS)
        except OracleError as error:
            self.draft.note(f"TFLite could not be timed: {error}")
            return race(self.ours, None, answered.invocation, RACE_SECONDS)

    def _check_group(self, cases: list[Case]) -> tuple[Verdict, list[OutputReport]]:
        invocations = [invocation for case in cases for invocation in case.invocations]
        subject = _subject(cases[0])
        theirs, problems = self._ask_tflite(invocations, subject)
        if not theirs and 0 < len(runnable := self._runnable(cases)) < len(cases):
            verdict, outputs = self._check_group(runnable)
            return worst_verdict([verdict, "inconclusive"]), outputs
        for name, problem in problems.items():
            self.draft.note(f"TFLite's {name} kernels gave no answer: {problem}")
        if theirs:
            kernel_set = KERNEL_SETS[next(iter(theirs))]
            self.answered += [_Answered(case.ports.subgraph, case.invocations[0], kernel_set) for case in cases]
        self.conditions.progress(f"compiling and running {subject}")
        try:
            self.ours.interpreter = None  # Two large models may not fit in memory.
            self.ours.interpreter = self.side.load(self.conditions.threads)
            ours = [self.ours.run(invocation) for invocation in invocations]
        except (RuntimeError, ValueError) as error:
            if not theirs and not any(isinstance(problem, OracleCrash) for problem in problems.values()):
                what = self.side.path if cases[0].ports.signature is None else f"{subject} of {self.side.path}"
                raise _NobodyCanRun(f"neither TFLite nor tflite-shim can run {what} on these inputs: {error}") from None
            self.draft.note(f"tflite-shim could not run {subject}: {error}")
            return "mismatch" if theirs else "inconclusive", []
        if not theirs:
            return "inconclusive", []
        outputs = list(map(self._excused, self._judge_outputs(cases, ours, theirs)))
        if len(theirs) == 1 and not self.conditions.tolerance and not all(each.passed for each in outputs):
            theirs |= self._ask_with_nudged_inputs(invocations, next(iter(theirs)))
            outputs = list(map(self._excused, self._judge_outputs(cases, ours, theirs)))
        return "match" if all(each.passed for each in outputs) else "mismatch", outputs

    def _judge_outputs(
        self, cases: Sequence[Case], ours: Answers, theirs: Mapping[str, Answers]
    ) -> Iterator[OutputReport]:
        by_case: defaultdict[tuple[int, int], list[Values]] = defaultdict(list)
        by_tensor: defaultdict[tuple[int, int], list[Values]] = defaultdict(list)
        numbers = (number for number, case in enumerate(cases) for _ in case.invocations)
        for invocation, (number, values) in enumerate(zip(numbers, ours, strict=True)):
            answered = {name: found for name, answers in theirs.items() if (found := answers[invocation]) is not None}
            for position, details in enumerate(cases[number].ports.outputs if answered and values else ()):
                sample = Values((values or [])[position], {name: found[position] for name, found in answered.items()})
                by_case[number, position].append(sample)
                by_tensor[cases[number].ports.subgraph, details["index"]].append(sample)
        for (number, position), samples in by_case.items():
            ports = cases[number].ports
            details = ports.outputs[position]
            tensor, name = (ports.subgraph, details["index"]), details["name"] or f"output {position}"
            judge = Judge(
                details,
                dequantization_step(ports.graph, details["index"]),
                by_tensor[tensor],
                self.conditions.tolerance,
                is_half=self.draft.report.precision == HALF,
            )
            yield judge.report(name, ports.signature, cases[number].shapes, samples, self.ranges.get(tensor))

    def _excused(self, output: OutputReport) -> OutputReport:
        """At half precision, among many samples some tie flips a class or swaps two boxes. The agreement counts."""
        report, data = self.draft.report, self.draft.report.dataset
        if output.passed or report.precision != HALF or self.conditions.tolerance or not data:
            return output
        is_decision = data.decision == "detections" or ("int" in output.dtype and output.steps is None)
        is_near = math.isfinite(output.max_error) and (data.agreement or 0) >= 1 - HALF_SHARE
        return dataclasses.replace(output, passed=is_decision and is_near)

    def _ask_with_nudged_inputs(self, invocations: Sequence[Invocation], name: str) -> dict[str, Answers]:
        """A kernel set that alone runs the model has no spread, but its rounding shows when the last bits change."""
        with contextlib.suppress(OracleError):
            self.oracle.call(Driver.load, self.subject.path, 1, KERNEL_SETS[name])
            answers = [self.oracle.call(Driver.run, _nudged(invocation)) for invocation in invocations]
            self.draft.note(f"The spread is that of TFLite's {name} kernels when each float input moves by one bit.")
            return {"nudged": answers}
        return {}

    def _runnable(self, cases: list[Case]) -> list[Case]:
        """Signatures that share state go together, but one that needs Flex must not take the others with it."""
        if len({case.ports.subgraph for case in cases}) == 1:
            return []
        asked = [self._ask_tflite(case.invocations[:1], _subject(case)) for case in cases]
        runnable = [case for case, (answers, _) in zip(cases, asked, strict=True) if answers]
        for case, (answers, problems) in zip(cases, asked, strict=True):
            if runnable and not answers:
                self.draft.note(f"TFLite cannot run {_subject(case)}, so it is not checked: {problems['default']}")
        return runnable

    def _ask_tflite(
        self, invocations: Sequence[Invocation], subject: str
    ) -> tuple[dict[str, Answers], dict[str, OracleError]]:
        """The answers of each kernel set that has any, and the errors of the others."""
        answers, problems = {}, {}
        for name, kernel_set in KERNEL_SETS.items():
            self.conditions.progress(f"running {subject} on TFLite's {name} kernels")
            try:
                self.oracle.call(Driver.load, self.subject.path, 1, kernel_set)
                answers[name] = [self.oracle.call(Driver.run, invocation) for invocation in invocations]
            except OracleError as error:
                problems[name] = error
        return answers, problems


def _subject(case: Case) -> str:
    return "the model" if case.ports.signature is None else f"signature {case.ports.signature}"


def _nudged(invocation: Invocation) -> Invocation:
    def nudged(value: Array) -> Array:
        return np.where(np.isfinite(value), np.nextafter(value, np.zeros_like(value)), value)

    floats = {key: nudged(value) for key, value in invocation.inputs.items() if value.dtype.kind == "f"}
    return invocation._replace(inputs=invocation.inputs | floats)


class _NobodyCanRun(Exception):
    pass
