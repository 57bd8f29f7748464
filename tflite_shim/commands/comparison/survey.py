"""Runs every sample of a dataset on two sides, and keeps only counts and the few samples that differ most."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import math
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import NamedTuple

from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.conditions import Conditions, Draft
from tflite_shim.commands.comparison.decisions import Decider, agreement, top_class
from tflite_shim.commands.comparison.judging import Tolerance
from tflite_shim.commands.comparison.report import DatasetReport, SampleReport
from tflite_shim.commands.errors import USER_ERRORS, error_text
from tflite_shim.commands.inputs.datasets import Dataset, Sample
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.inputs.files import Opened
from tflite_shim.commands.inputs.truth import Truth, find_truth, has_folder_truth
from tflite_shim.commands.measurement.driver import Invocation, Outcome
from tflite_shim.commands.notes import Notes
from tflite_shim.commands.results import drawing
from tflite_shim.commands.results.evidence import Output, Scene
from tflite_shim.commands.results.records import Result
from tflite_shim.commands.results.summaries import summary
from tflite_shim.commands.streaming import in_threads, with_progress
from tflite_shim.commands.subject import Subject

_MOST_SHOWN = 8
_MOST_REASONS = 10
_THUMBNAIL = (280, 220)

Runner = Callable[[list[Invocation]], list[Outcome]]


class Contender(NamedTuple):
    """`subject` says what the outputs mean, and `run` gives them."""

    subject: Subject
    run: Runner


class Answer(NamedTuple):
    """One side's, for one sample."""

    feed: Feed
    outputs: list[Output]
    scene: Scene
    decision: Sequence[Result] = ()


class Trial(NamedTuple):
    """One sample on both sides. `errors` are in real values, and `excesses` are those less the user's tolerance."""

    sample: Sample
    ours: Answer
    theirs: Answer
    agreement: float
    errors: list[float]
    excesses: list[float]
    extremes: list[tuple[float, float]]  # The least and the greatest of the reference's values.

    @property
    def difference(self) -> tuple[float, float]:
        return 1 - self.agreement, max(self.errors, default=0)


class _PassedOver(NamedTuple):
    """`feed` is there if the sample was read. `is_our_fault` if only our side could not run it."""

    sample: Sample
    reason: str
    feed: Feed | None = None
    is_our_fault: bool = False


class Survey:
    """`feed` gives both sides' values for a sample, and `pairs` maps positions of our outputs to theirs."""

    def __init__(
        self,
        sides: tuple[Contender, Contender],
        feed: Callable[[Mapping[int, Opened]], tuple[Feed, Feed]],
        pairs: Mapping[int, int],
        conditions: Conditions,
        draft: Draft,
    ) -> None:
        self._sides, self._feed, self._pairs, self._conditions, self._draft = sides, feed, pairs, conditions, draft
        self._locks = [threading.Lock() for _ in sides]
        self._deciders: list[Decider] = []
        self._truth = Truth()
        self._note_reason = Notes(draft.note, _MOST_REASONS)
        self._count = self._differing = self._labelled = 0
        self._agreement, self._right = 0.0, [0, 0]
        self._unreadable: list[str] = []
        self._most_different: list[Trial] = []
        self._furthest: dict[int, Trial] = {}
        self._extremes: list[tuple[float, float]] = []
        self.refused: _PassedOver | None = None

    def run(self, dataset: Dataset) -> None:
        """Puts what it finds into the draft, even if it is interrupted. It stops if a side cannot run the first."""
        self._conditions.progress("compiling")
        try:
            with contextlib.closing(self._outcomes(dataset)) as outcomes:
                for outcome in with_progress(outcomes, len(dataset), self._conditions.progress):
                    self._count_in(outcome)
        finally:
            if self._count:
                self._draft.update(dataset=self._report())

    def telling_trials(self) -> list[Trial]:
        """The one that is furthest off for each output, and those that differ most. They stand for all."""
        trials = {trial.sample.number: trial for trial in self._furthest.values()}
        for trial in self._most_different:
            if len(trials) < self._conditions.invokes:
                trials[trial.sample.number] = trial
        return sorted(trials.values(), key=lambda trial: trial.sample.number)

    @property
    def ranges(self) -> dict[int, float]:
        """That of the reference's values over all samples, for each position of our outputs that has one."""
        pairs = zip(self._pairs, self._extremes, strict=False)
        return {position: highest - lowest for position, (lowest, highest) in pairs if 0 <= highest - lowest < math.inf}

    @property
    def most_different(self) -> Trial:
        return self._most_different[0]

    def _outcomes(self, dataset: Dataset) -> Generator[Trial | _PassedOver]:
        samples, damaged = iter(dataset), list[_PassedOver]()
        for sample in samples:
            (first,) = self._try([sample], dataset)
            if isinstance(first, Trial):
                yield from damaged
                yield first
                yield from in_threads(self._try, samples)
                return
            if first.feed:
                self.refused = first
                return
            damaged.append(first)
        others = f"; nor can the other {len(damaged) - 1:,} file(s) be read" if damaged[1:] else ""
        raise ValueError(damaged[0].reason + others)

    def _try(self, samples: list[Sample], first_of: Dataset | None = None) -> list[Trial | _PassedOver]:
        feeds = [self._read(sample, is_first=first_of is not None) for sample in samples]
        ready = [each for each in feeds if not isinstance(each, _PassedOver)]
        outcomes = []
        for position, (side, lock) in enumerate(zip(self._sides, self._locks, strict=True)):
            invocations = [side.subject.invocation(pair[position]) for pair in ready]
            with lock:
                outcomes.append(side.run(invocations) if invocations else [])
        both = zip(*outcomes, strict=True)
        return [
            each if isinstance(each, _PassedOver) else self._trial(sample, each, next(both), first_of)
            for sample, each in zip(samples, feeds, strict=True)
        ]

    def _read(self, sample: Sample, *, is_first: bool) -> tuple[Feed, Feed] | _PassedOver:
        """What goes wrong with the first sample that can be opened is a mistake in the options."""
        try:
            opened = self._sides[0].subject.feeder.open(sample.sources)
        except USER_ERRORS as error:
            return _PassedOver(sample, error_text(error))
        try:
            return self._feed(opened)
        except USER_ERRORS as error:
            if is_first:
                raise
            return _PassedOver(sample, f"{sample.name}: {error_text(error)}")

    def _trial(
        self, sample: Sample, feeds: tuple[Feed, Feed], outcomes: tuple[Outcome, ...], first_of: Dataset | None
    ) -> Trial | _PassedOver:
        ours, theirs = outcomes
        if isinstance(ours, str) or isinstance(theirs, str):
            reason = f"{sample.name}: {theirs if isinstance(theirs, str) else ours}"
            return _PassedOver(sample, reason, feeds[0], is_our_fault=not isinstance(theirs, str))
        answers = [
            Answer(feed, *side.subject.evidence(feed, values))
            for side, feed, values in zip(self._sides, feeds, (ours, theirs), strict=True)
        ]
        if first_of:
            self._prepare(answers, first_of)
        paired = [(answers[0].outputs[mine], answers[1].outputs[other]) for mine, other in self._pairs.items()]
        errors = [_error(*pair) for pair in paired]
        tolerance = self._conditions.tolerance
        excesses = errors if tolerance is None else [_excess(*pair, tolerance) for pair in paired]
        reference = self._decided(answers[1], 1)
        is_same = self._sides[0].subject is self._sides[1].subject and not any(errors)
        own = reference if is_same else self._decided(answers[0], 0)
        alike = 1.0 if is_same else agreement(own.decision, reference.decision)
        return Trial(sample, own, reference, alike, errors, excesses, [_extremes(output) for _, output in paired])

    def _decided(self, answer: Answer, side: int) -> Answer:
        return answer._replace(decision=self._deciders[side].decide(self._in_order(answer, side), answer.scene))

    def _in_order(self, answer: Answer, side: int) -> list[Output]:
        """A side's outputs, in the reference's order."""
        order = sorted(range(len(answer.outputs)), key=lambda each: each if side else self._pairs.get(each, each))
        return [answer.outputs[position] for position in order]

    def _prepare(self, answers: Sequence[Answer], dataset: Dataset) -> None:
        """The first sample shows what kind of decision the model makes, and what its classes are."""
        query, given = dataclasses.replace(self._conditions.query, note=Notes(self._draft.note)), self._conditions.truth
        has_truth = given is not None or dataset.truth is not None or has_folder_truth(dataset)
        self._deciders = [
            Decider(self._in_order(answer, side), answer.scene, query, has_truth=has_truth)
            for side, answer in enumerate(answers)
        ]
        ours, theirs = self._deciders
        if ours.kind != theirs.kind and theirs.kind:
            query = dataclasses.replace(query, kind=theirs.kind)
            self._deciders[0] = Decider(self._in_order(answers[0], 0), answers[0].scene, query, has_truth=has_truth)
        if theirs.kind in ("classes", "detections"):
            self._truth = find_truth(given, dataset, theirs.names, theirs.class_count, self._draft.note)
        elif given is not None:
            raise ValueError("the truth names classes, but the model's outputs are no classes or detections; see --as")

    def _count_in(self, outcome: Trial | _PassedOver) -> None:
        if isinstance(outcome, _PassedOver):
            self._unreadable.append(outcome.sample.name)
            self._note_reason(f"passed over: {outcome.reason}")
            self.refused = self.refused or (outcome if outcome.is_our_fault else None)
            return
        self._count += 1
        self._agreement += outcome.agreement
        self._differing += outcome.agreement < 1
        if right := self._truth.classes(outcome.sample.number):
            self._labelled += 1
            for side, answer in enumerate((outcome.ours, outcome.theirs)):
                self._right[side] += top_class(answer.decision) in right
        so_far = zip(self._extremes or outcome.extremes, outcome.extremes, strict=True)
        self._extremes = [(min(old[0], new[0]), max(old[1], new[1])) for old, new in so_far]
        kept = self._most_different
        if len(kept) < _MOST_SHOWN or outcome.difference > kept[-1].difference:
            self._most_different = sorted([*kept, outcome], key=lambda each: each.difference, reverse=True)[
                :_MOST_SHOWN
            ]
        for output, excess in enumerate(outcome.excesses):
            if output not in self._furthest or excess > self._furthest[output].excesses[output]:
                self._furthest[output] = outcome

    def _report(self) -> DatasetReport:
        kind = self._deciders[1].kind
        accuracy, reference_accuracy = (right / self._labelled if self._labelled else None for right in self._right)
        return DatasetReport(
            samples=self._count,
            decision=kind,
            agreement=self._agreement / self._count if kind else None,
            differing=self._differing,
            labelled=self._labelled,
            accuracy=accuracy,
            reference_accuracy=reference_accuracy,
            unreadable=tuple(self._unreadable),
            worst=tuple(self._sample_report(trial, kind) for trial in self._most_different if any(trial.difference)),
        )

    def _sample_report(self, trial: Trial, kind: str | None) -> SampleReport:
        answers = trial.ours, trial.theirs
        return SampleReport(
            input=trial.sample.name,
            agreement=trial.agreement if kind else None,
            max_error=trial.difference[1],
            ours=summary(trial.ours.decision),
            reference=summary(trial.theirs.decision),
            truth=self._truth.label(trial.sample.number),
            pictures=tuple(filter(None, map(_thumbnail, answers))),
        )


def _error(ours: Output, theirs: Output) -> float:
    if ours.stored.dtype == theirs.stored.dtype and ours.quantization == theirs.quantization:
        return metrics.largest_gap(ours.stored, theirs.stored) * (ours.quantization[0] or 1)
    return metrics.largest_gap(ours.real, theirs.real)


def _extremes(output: Output) -> tuple[float, float]:
    if not output.is_numeric or not output.stored.size:
        return math.inf, -math.inf
    scale, zero_point = output.quantization
    lowest, highest = (
        (float(each) - (zero_point or 0)) * (scale or 1) for each in (output.stored.min(), output.stored.max())
    )
    return lowest, highest


def _excess(ours: Output, theirs: Output, tolerance: Tolerance) -> float:
    if not (ours.is_numeric and theirs.is_numeric and ours.stored.shape == theirs.stored.shape and ours.stored.size):
        return _error(ours, theirs)
    return float((metrics.gaps(ours.real, theirs.real) - tolerance.bounds(theirs.real)).max())


def _thumbnail(answer: Answer) -> bytes | None:
    """The sample with what was decided drawn on it, as a JPEG file."""
    with contextlib.suppress(ValueError):
        image, encoded = (
            drawing.draw(answer.decision, answer.scene, or_input=True, within=_THUMBNAIL).convert("RGB"),
            io.BytesIO(),
        )
        image.thumbnail(_THUMBNAIL)
        image.save(encoded, "JPEG", quality=85)
        return encoded.getvalue()
    return None
