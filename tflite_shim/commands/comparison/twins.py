"""Compares a model with a twin, such as its float original. Both run here, on the same real values."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import numpy as np

from tflite_shim.commands.comparison.conditions import RACE_SECONDS, Conditions, ReportDraft, Side
from tflite_shim.commands.comparison.judging import Judge, Values, dequantization_step
from tflite_shim.commands.comparison.pairing import Pairing, with_shared_metadata
from tflite_shim.commands.comparison.report import OutputReport, Report, Verdict
from tflite_shim.commands.comparison.survey import Contender, Survey
from tflite_shim.commands.comparison.tally import Tally
from tflite_shim.commands.comparison.trials import Trial
from tflite_shim.commands.inputs.datasets import Dataset, gather
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.inputs.files import Opened
from tflite_shim.commands.inputs.ports import NamedValues
from tflite_shim.commands.inputs.quantization import dequantize, is_quantized
from tflite_shim.commands.inputs.scaling import range_text
from tflite_shim.commands.measurement.profiles import usual_dispatch_times
from tflite_shim.commands.measurement.timing import race_twins
from tflite_shim.commands.results.evidence import Output
from tflite_shim.commands.subject import Subject


def compare_twins(model: Side, reference: Side, conditions: Conditions, draft: ReportDraft) -> None:
    draft.update(oracle=reference.path, against=reference.path)
    if len(conditions.shapes) > 1:
        raise ValueError("two models are compared at one set of shapes")
    ours, theirs = (conditions.load(side, draft.note) for side in (model, reference))
    pairing = Pairing.of(ours.ports, theirs.ports)
    shapes = ours.ports.shapes_by_position(next(iter(conditions.shapes), ()))
    ours, theirs, guessed = with_shared_metadata(ours, theirs, pairing)
    ours = dataclasses.replace(ours, shapes=shapes)
    theirs = dataclasses.replace(theirs, shapes={pairing.inputs[position]: shape for position, shape in shapes.items()})

    sides = Contender(ours, ours.driver.run_each), Contender(theirs, theirs.driver.run_each)
    survey = Survey(sides, functools.partial(_feed_both, ours, theirs, pairing), pairing.outputs, conditions, draft)
    dataset = gather(conditions.inputs, ours.ports)
    survey.run(dataset if dataset.slots else _seeded(ours, conditions, draft))
    if survey.refused and not survey.tally.count:
        raise ValueError(f"one of the two models cannot run {survey.refused.reason}")
    trial = survey.tally.most_different
    _check_pairing(trial, pairing, draft)
    if ours.preprocessing.mean is ours.preprocessing.std is None:
        _note_scalings(trial, guessed, draft)
    draft.update(outputs=tuple(_judge_outputs(ours, survey.tally, pairing, conditions)))
    draft.update(verdict=_verdict(draft.report, conditions))
    if draft.report.verdict == "mismatch" and conditions.tolerance is None:
        draft.note("twins match only if all their decisions agree, unless --min-agreement allows less")

    if conditions.layers:
        _rank_layers(ours, theirs, reference, pairing, trial, conditions, draft)
    if conditions.speed:
        conditions.progress("timing")
        first, second = ours.invocation(trial.ours.feed), theirs.invocation(trial.theirs.feed)
        draft.update(speed=race_twins(ours.driver, first, theirs.driver, second, RACE_SECONDS))
        draft.update(dispatches=tuple(usual_dispatch_times(ours.driver, first)))


def _feed_both(ours: Subject, theirs: Subject, pairing: Pairing, opened: Mapping[int, Opened]) -> tuple[Feed, Feed]:
    """Integers and seeded values are what our side stores, so the twin gets the real values that they stand for."""
    feed, shared = ours.feeder.feed(opened), dict[int, Opened]()
    for position, (details, stored) in enumerate(zip(ours.ports.inputs, feed.values, strict=True)):
        given = opened.get(position, stored)
        is_stored = isinstance(given, np.ndarray) and given.dtype.kind in "iu" and is_quantized(details)
        shared[pairing.inputs[position]] = dequantize(stored, details) if is_stored else given
    return feed, theirs.feeder.feed(shared)


def _seeded(subject: Subject, conditions: Conditions, draft: ReportDraft) -> Dataset:
    draft.note("these samples are random values, which say little of real ones; --input takes a folder")
    rng = np.random.default_rng(conditions.preprocessing.seed)
    feeds = [subject.ports.feeds(rng) for _ in range(conditions.invokes)]
    return gather(NamedValues(pair for feed in feeds for pair in enumerate(feed)), subject.ports)


def _check_pairing(trial: Trial, pairing: Pairing, draft: ReportDraft) -> None:
    decided = draft.report.dataset and draft.report.dataset.decision
    if not pairing.outputs and decided not in ("detections", "segmentation"):
        mine, other = ([list(output.stored.shape) for output in each.outputs] for each in (trial.ours, trial.theirs))
        draft.update(dataset=None)
        raise ValueError(f"the models are no twins: the outputs of one are {mine}, and those of the other {other}")
    if alone := [each.name for position, each in enumerate(trial.ours.outputs) if position not in pairing.outputs]:
        draft.note(f"the other model has no output of the shape of {', '.join(alone)}")


def _note_scalings(trial: Trial, guessed: set[int], draft: ReportDraft) -> None:
    for position in guessed & trial.ours.feed.pictures.keys():
        scaling = range_text(trial.ours.feed.pictures[position].scaling)
        draft.note(f"pictures fill the range of the quantised input: {scaling}; --mean and --std set another")


def _judge_outputs(ours: Subject, tally: Tally, pairing: Pairing, conditions: Conditions) -> Iterator[OutputReport]:
    trials = tally.telling_trials(conditions.invokes)
    for mine, other in pairing.outputs.items():
        pairs = [(trial.ours.outputs[mine], trial.theirs.outputs[other]) for trial in trials]
        values = [Values(_real(first), {"reference": _real(second)}) for first, second in pairs]
        output = pairs[0][0]
        step = output.quantization[0] or dequantization_step(ours.ports.graph, output.details["index"])
        judge = Judge({"dtype": values[0].ours.dtype, "quantization": (0.0, 0)}, step, values, conditions.tolerance)
        shapes = tuple(value.shape for value in trials[0].ours.feed.values)
        report = judge.report(output.name, ours.signature, shapes, values, tally.ranges.get(mine))
        yield dataclasses.replace(report, dtype=output.type_name)


def _real(output: Output) -> np.ndarray:
    return output.real if output.stored.dtype.kind == "f" or output.quantization[0] else output.stored


def _verdict(report: Report, conditions: Conditions) -> Verdict:
    """Twins never give the same numbers, so their decisions count; and their numbers if the user sets a bound."""
    agreement = report.dataset.agreement if report.dataset else None
    are_near = all(output.passed for output in report.outputs)
    if conditions.tolerance is not None:
        return "match" if are_near else "mismatch"
    if agreement is None:
        return "match" if are_near else "inconclusive"
    return "match" if agreement == 1 or conditions.min_agreement is not None else "mismatch"


def _rank_layers(
    ours: Subject,
    theirs: Subject,
    reference: Side,
    pairing: Pairing,
    trial: Trial,
    conditions: Conditions,
    draft: ReportDraft,
) -> None:
    from tflite_shim.commands.comparison.excerpts import Excerpts
    from tflite_shim.commands.comparison.ranking import rank_layers

    if ours.ports.graph is None or theirs.ports.graph is None:
        return draft.note("the layers were not ranked, because a compiled module has none")
    if any(trial.ours.feed.values[a].shape != trial.theirs.feed.values[b].shape for a, b in pairing.inputs.items()):
        return draft.note("the layers were not ranked, because the models' inputs have different shapes")
    inputs = {ours.ports.inputs[a]["index"]: theirs.ports.inputs[b]["index"] for a, b in pairing.inputs.items()}
    model, invocation = Excerpts(ours.interpreter, ours.ports.subgraph), theirs.invocation(trial.theirs.feed)
    layers = rank_layers(model, reference, theirs.ports.subgraph, invocation, inputs, conditions.progress)
    draft.update(layers=tuple(layers))
