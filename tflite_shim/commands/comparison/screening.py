"""Runs all samples here and on TFLite, and picks the few that its three kernel sets must judge: one is very slow."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np

from iree_core.dtypes import Array
from tflite_shim import interpreter as our_module
from tflite_shim.commands.comparison.conditions import Conditions, ReportDraft, Side
from tflite_shim.commands.comparison.survey import Contender, Runner, Survey
from tflite_shim.commands.inputs.datasets import Dataset
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.inputs.files import Opened
from tflite_shim.commands.measurement.driver import KERNEL_SETS, Driver, Invocation, Outcome
from tflite_shim.commands.measurement.oracle import Oracle, OracleError
from tflite_shim.commands.subject import Subject

_LARGEST_BATCH_BYTES = 1 << 20

Arrays = dict[int, Array]
"""Values of inputs, by their positions."""


@dataclasses.dataclass
class _Kernels:
    """One kernel set of TFLite as a side of a survey. After a crash, the new process loads the model again."""

    oracle: Oracle
    path: str
    threads: int
    name: str
    is_loaded: bool = False

    def __call__(self, invocations: list[Invocation]) -> list[Outcome]:
        try:
            if not self.is_loaded:
                self.oracle.call(Driver.load, self.path, self.threads, KERNEL_SETS[self.name])
                self.is_loaded = True
            return self.oracle.call(Driver.run_each, invocations)
        except OracleError as error:
            self.is_loaded = False
            return [str(error)] * len(invocations)


@dataclasses.dataclass
class Screening:
    """`ranges` are those of TFLite's values over all samples, by subgraph and tensor."""

    dataset: Dataset
    oracle: Oracle
    subject: Subject
    conditions: Conditions
    draft: ReportDraft
    ranges: dict[tuple[int, int], float] = dataclasses.field(default_factory=dict)

    def telling_samples(self, side: Side) -> list[Arrays]:
        """Plain arrays for one invoke need no screening."""
        dataset, feeder, ports = self.dataset, self.subject.feeder, self.subject.ports
        if not dataset.is_many and self.conditions.truth is None and not dataset.has_media:
            return [_given(feeder.feed(feeder.open(sample.sources))) for sample in dataset if sample.sources]
        ours = Driver(our_module, side.load(self.conditions.threads))
        for name in "default", "builtin":
            survey = self._survey(ours.run_each, self._kernels(self.oracle, name), self.draft)
            if survey.tally.count:
                break
        self.ranges = {(ports.subgraph, ports.outputs[at]["index"]): each for at, each in survey.tally.ranges.items()}
        refused = [_given(survey.refused.feed)] if survey.refused and survey.refused.feed else []
        return [*self._batch(), *self._worst(survey), *refused]

    def samples_that_split_tflite(self) -> list[Arrays]:
        """Our worst of many samples is only fairly held against the worst of as many between TFLite's own kernels."""
        aside = ReportDraft(self.subject.path)
        with Oracle() as second:
            survey = self._survey(self._kernels(second, "builtin"), self._kernels(self.oracle, "default"), aside)
        if (found := aside.report.dataset) and found.decision:
            self.draft.note(
                f"TFLite's own builtin and default kernels decide differently on {found.differing:,} sample(s)."
            )
        return self._worst(survey)

    def _kernels(self, oracle: Oracle, name: str) -> Runner:
        return _Kernels(oracle, self.subject.path, self.conditions.threads, name)

    def _survey(self, ours: Runner, theirs: Runner, draft: ReportDraft) -> Survey:
        def feed_both(opened: Mapping[int, Opened]) -> tuple[Feed, Feed]:
            feed = self.subject.feeder.feed(opened)
            return feed, feed

        sides = Contender(self.subject, ours), Contender(self.subject, theirs)
        pairs = {position: position for position in range(len(self.subject.ports.outputs))}
        survey = Survey(sides, feed_both, pairs, self.conditions, draft)
        survey.run(self.dataset)
        return survey

    def _worst(self, survey: Survey) -> list[Arrays]:
        return [_given(trial.ours.feed) for trial in survey.tally.telling_trials(self.conditions.invokes)]

    def _batch(self) -> list[Arrays]:
        """Where the model is meant for batches, the start of a stack is checked as one too."""
        dataset, arrays, inputs = self.dataset, self.dataset.arrays or {}, self.subject.ports.inputs
        is_batch = [
            array.ndim == len(inputs[position]["shape"]) and inputs[position]["shape_signature"][:1].tolist() == [-1]
            for position, array in arrays.items()
            if array.shape[:1] == (len(dataset),)
        ]
        if is_batch.count(True) == len(inputs) > 0:
            count = max(_LARGEST_BATCH_BYTES * len(dataset) // max(sum(each.nbytes for each in arrays.values()), 1), 2)
            with contextlib.suppress(ValueError):  # Its bytes may be pictures, which the input cannot hold as they are.
                return [_given(self.subject.feeder.feed({at: np.array(each[:count]) for at, each in arrays.items()}))]
        return []


def _given(feed: Feed) -> Arrays:
    return {position: feed.values[position] for position in feed.given}
