"""Runs every sample of a dataset on two sides, and reads what each decides."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Generator, Mapping, Sequence

from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison.conditions import Conditions, ReportDraft
from tflite_shim.commands.comparison.decisions import Decider, agreement
from tflite_shim.commands.comparison.tally import Tally
from tflite_shim.commands.comparison.trials import Answer, Trial
from tflite_shim.commands.errors import USER_ERRORS, error_text
from tflite_shim.commands.inputs.datasets import Dataset, Sample
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.inputs.files import Opened
from tflite_shim.commands.inputs.truth import find_truth, has_folder_truth
from tflite_shim.commands.measurement.driver import Invocation, Outcome
from tflite_shim.commands.notes import Notes
from tflite_shim.commands.results.evidence import Output
from tflite_shim.commands.streaming import in_threads, with_progress
from tflite_shim.commands.subject import Subject

_MOST_REASONS = 10

Runner = Callable[[list[Invocation]], list[Outcome]]


class Contender(NamedTuple):
    """`subject` says what the outputs mean, and `run` gives them."""

    subject: Subject
    run: Runner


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
        draft: ReportDraft,
    ) -> None:
        self._sides, self._feed, self._pairs, self._conditions, self._draft = sides, feed, pairs, conditions, draft
        self._locks = [threading.Lock() for _ in sides]
        self._deciders: list[Decider] = []
        self.tally = Tally()
        self._note_reason = Notes(draft.note, _MOST_REASONS)
        self.refused: _PassedOver | None = None

    def run(self, dataset: Dataset) -> None:
        """Puts what it finds into the draft, even if it is interrupted. It stops if a side cannot run the first."""
        self._conditions.progress("compiling")
        try:
            with contextlib.closing(self._outcomes(dataset)) as outcomes:
                for outcome in with_progress(outcomes, len(dataset), self._conditions.progress):
                    self._count_in(outcome)
        finally:
            if self.tally.count:
                self._draft.update(dataset=self.tally.report(self._deciders[1].kind))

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
        trial = Trial.of(sample, answers[0], answers[1], self._pairs, self._conditions.tolerance)
        reference = self._decided(trial.theirs, 1)
        if self._sides[0].subject is self._sides[1].subject and not any(trial.errors.values()):
            return trial._replace(ours=reference, theirs=reference)
        own = self._decided(trial.ours, 0)
        return trial._replace(ours=own, theirs=reference, agreement=agreement(own.decision, reference.decision))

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
            self.tally.truth = find_truth(given, dataset, theirs.names, theirs.class_count, self._draft.note)
        elif given is not None:
            raise ValueError("the truth names classes, but the model's outputs are no classes or detections; see --as")

    def _count_in(self, outcome: Trial | _PassedOver) -> None:
        if isinstance(outcome, _PassedOver):
            self.tally.unreadable.append(outcome.sample.name)
            self._note_reason(f"passed over: {outcome.reason}")
            self.refused = self.refused or (outcome if outcome.is_our_fault else None)
        else:
            self.tally.add(outcome)
