"""What is kept of many samples: counts, and the few that differ most."""

from __future__ import annotations

import contextlib
import io
import math

from tflite_shim.commands.comparison.decisions import top_class
from tflite_shim.commands.comparison.report import DatasetReport, SampleReport
from tflite_shim.commands.comparison.trials import Answer, Trial
from tflite_shim.commands.inputs.truth import Truth
from tflite_shim.commands.results import drawing
from tflite_shim.commands.results.summaries import summary

_MOST_SHOWN = 8
_THUMBNAIL = (280, 220)


class Tally:
    def __init__(self) -> None:
        self.truth = Truth()
        self.count = self._differing = self._labelled = 0
        self._agreement, self._right = 0.0, [0, 0]
        self.unreadable: list[str] = []
        self._most_different: list[Trial] = []
        self._furthest: dict[int, Trial] = {}
        self._extremes: dict[int, tuple[float, float]] = {}

    def add(self, trial: Trial) -> None:
        self.count += 1
        self._agreement += trial.agreement
        self._differing += trial.agreement < 1
        if right := self.truth.classes(trial.sample.number):
            self._labelled += 1
            for side, answer in enumerate((trial.ours, trial.theirs)):
                self._right[side] += top_class(answer.decision) in right
        kept = self._most_different
        if len(kept) < _MOST_SHOWN or trial.difference > kept[-1].difference:
            kept[:] = sorted([*kept, trial], key=lambda each: each.difference, reverse=True)[:_MOST_SHOWN]
        for output, (lowest, highest) in trial.extremes.items():
            least, greatest = self._extremes.get(output, (lowest, highest))
            self._extremes[output] = min(least, lowest), max(greatest, highest)
            if trial.excesses[output] > self._furthest.setdefault(output, trial).excesses[output]:
                self._furthest[output] = trial

    def telling_trials(self, count: int) -> list[Trial]:
        """The one that is furthest off for each output, and up to `count` those that differ most."""
        trials = {trial.sample.number: trial for trial in self._furthest.values()}
        for trial in self._most_different:
            if len(trials) < count:
                trials[trial.sample.number] = trial
        return sorted(trials.values(), key=lambda trial: trial.sample.number)

    @property
    def ranges(self) -> dict[int, float]:
        """That of the reference's values over all samples, for each position of our outputs that has one."""
        pairs = self._extremes.items()
        return {position: highest - lowest for position, (lowest, highest) in pairs if 0 <= highest - lowest < math.inf}

    @property
    def most_different(self) -> Trial:
        return self._most_different[0]

    def report(self, kind: str | None) -> DatasetReport:
        accuracy, reference_accuracy = (right / self._labelled if self._labelled else None for right in self._right)
        return DatasetReport(
            samples=self.count,
            decision=kind,
            agreement=self._agreement / self.count if kind else None,
            differing=self._differing,
            labelled=self._labelled,
            accuracy=accuracy,
            reference_accuracy=reference_accuracy,
            unreadable=tuple(self.unreadable),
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
            truth=self.truth.label(trial.sample.number),
            pictures=tuple(filter(None, map(_thumbnail, answers))),
        )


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
