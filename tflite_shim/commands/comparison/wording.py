"""The sentences and figures of a report, shared by the terminal and the page."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from tflite_shim.commands.comparison.report import DatasetReport, LayerReport, OutputReport, Report
from tflite_shim.commands.families import SHORT_LIST
from tflite_shim.commands.measurement.timing import Race
from tflite_shim.runtime.loading.arithmetic import FULL

_AGREEMENTS = {"classes": "of the top classes", "detections": "of the boxes", "segmentation": "of the pixels"}


def printable(text: str) -> str:
    """Text from a model, with escapes for what a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def shape_text(shapes: Sequence[Sequence[int]]) -> str:
    texts = ["x".join(map(str, shape)) or "scalar" for shape in shapes]
    if len(texts) <= SHORT_LIST:
        return " ".join(texts)
    return ", ".join(text if count == 1 else f"{count} of {text}" for text, count in Counter(texts).items())


def duration_text(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.2f} s"
    return f"{milliseconds:.3g} ms" if milliseconds >= 1 else f"{milliseconds * 1000:.3g} \u00b5s"


def tally_text(reports: Sequence[Report]) -> str:
    failures = sum(report.error is not None for report in reports)
    failed = f"; {failures} could not be compared" if failures else ""
    return f"{sum(report.passed for report in reports)} of {len(reports)} models match{failed}."


def side_titles(report: Report) -> tuple[str, str]:
    return ("This model", "The other") if report.against else ("tflite-shim", "TFLite")


def share_text(share: float | None) -> str:
    """Never 100% unless it is all."""
    if share is None:
        return ""
    digits = next((digits for digits in range(1, 9) if share == 1 or round(100 * share, digits) < 100), 8)
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def added_text(layer: LayerReport) -> str:
    return f"{100 * (layer.added_error or 0):.3g}%"


def range_text(output: OutputReport) -> str:
    return "" if output.value_range is None else f"{output.value_range:.3g}"


def furthest_output(report: Report) -> OutputReport | None:
    """The output whose error is the largest share of its range. Those that fail come first."""
    return max(
        report.outputs, key=lambda each: (not each.passed, each.default_error / (each.value_range or 1)), default=None
    )


def difference_text(output: OutputReport) -> str:
    if not output.default_error:
        return "none"
    if math.isinf(output.default_error):
        return "another shape, text or NaN"
    return f"{output.default_error:.2g}" + (f" on a range of {range_text(output)}" if output.value_range else "")


def verdict_text(report: Report) -> str:
    if report.error:
        return f"FAILED: {report.error}"
    if report.interrupted:
        return "INTERRUPTED: the comparison is not complete."
    at = "" if report.precision == FULL else f"at {report.precision} precision, "
    return f"{report.verdict.upper()}: {at}{(_twin_verdict if report.against else _tflite_verdict)(report)}."


def _tflite_verdict(report: Report) -> str:
    furthest, oracle = furthest_output(report), report.oracle
    if furthest is None:
        return (
            f"{oracle} gave no answers to compare with"
            if report.verdict == "inconclusive"
            else f"only {oracle} runs it"
        )
    if not furthest.default_error:
        found = f"the same answers as {oracle}"
    elif not furthest.passed:
        return f"the answers differ from those of {oracle}, by up to {difference_text(furthest)}"
    else:
        found = f"the answers differ from those of {oracle} by up to {difference_text(furthest)}, {_excuse(furthest)}"
    if report.dataset and report.dataset.differing:
        found += f"; {_differing(report.dataset)}"
    if report.verdict == "mismatch" and (report.first_divergence or not (report.dataset and report.dataset.differing)):
        found += "; but a layer diverges" if report.first_divergence else "; but see the notes"
    return f"{found}; but not all could be checked" if report.verdict == "inconclusive" else found


def _excuse(output: OutputReport) -> str:
    if output.basis == "tolerance":
        return "within the given tolerance" + (
            "" if output.kernel_set == "default" else f" of its {output.kernel_set} kernels"
        )
    if output.basis == "rounding":
        return "which rounding explains"
    if output.basis == "precision":
        return "which that precision explains"
    if output.default_error <= output.spread:
        return f"within the {output.spread:.2g} by which TFLite's own kernel sets differ"
    return f"and TFLite's own kernel sets differ by {output.spread:.2g}"


def _twin_verdict(report: Report) -> str:
    furthest, data = furthest_output(report), report.dataset
    if furthest and not furthest.default_error and not (data and data.differing):
        return f"the same answers as {report.oracle}"
    parts = (
        [f"the values differ from those of {report.oracle} by up to {difference_text(furthest)}"] if furthest else []
    )
    if furthest and furthest.basis == "tolerance":
        parts[0] += f", {'within' if furthest.passed else 'beyond'} the given tolerance"
    if data and data.decision:
        parts.append(_differing(data))
    elif report.verdict == "inconclusive":
        parts.append("they are no decisions, so --atol or --rtol must say how much is too much")
    return "; ".join(parts)


def speed_texts(report: Report) -> Iterator[str]:
    races = {f"Speed of {key}": race for key, race in report.signature_speeds.items()}
    races = races or ({"Speed": report.speed} if report.speed else {})
    for title, race in races.items():
        if rival := race.tflite or race.twin:
            ours, theirs = duration_text(race.ours.p50_ms), duration_text(rival.p50_ms)
            whose = "the other model's" if race.twin else "TFLite's"
            yield f"{title}: {race.speedup:.2f}x {whose} ({ours} a call here, {theirs} there)."
    yield from dict.fromkeys(filter(None, map(busy_text, races.values())))


def busy_text(race: Race) -> str | None:
    if not race.reliable:
        return "The machine was busy, so these times may be far off. Time again when it is idle, or on one thread."
    return "The machine was busy; the time that other work took is left out." if race.busy else None


def finding_texts(report: Report) -> Iterator[str]:
    """What the samples and the layers show."""
    if report.dataset:
        yield from _dataset_texts(report.dataset, "the other model" if report.against else "TFLite")
    skipped = sum(layer.skipped is not None for layer in report.layers)
    others = f"; {skipped} more could not be {'ranked alone' if report.worst_layer else 'checked'}" if skipped else ""
    if first := report.first_divergence:
        yield (
            f"First divergence: node {first.node}, {first.operator} ({first.output}), "
            f"with an error of {first.max_error:.3g} where {first.allowed:.3g} is allowed."
        )
    elif worst := report.worst_layer:
        most = f"node {worst.node}, {worst.operator}, adds most error ({added_text(worst)})"
        most = most if worst.added_error else "none adds any error"
        yield f"Layers: of {len(report.layers) - skipped}, {most}{others}."
    elif report.layers and report.against:
        yield "Layers: none could be matched with one of the other model."
    elif report.layers:
        yield f"Layers: all {len(report.layers) - skipped} operators agree, each on TFLite's own inputs{others}."


def _dataset_texts(data: DatasetReport, reference: str) -> Iterator[str]:
    passed_over = f" {len(data.unreadable):,} more could not be read or run." if data.unreadable else ""
    if data.decision is None:
        yield f"Compared {_samples(data.samples)}. The outputs are no classes, boxes or masks.{passed_over}"
    else:
        differing = f"; {data.differing:,} differ{'s' if data.differing == 1 else ''}" if data.differing else ""
        alike = f"{share_text(data.agreement)} {_AGREEMENTS[data.decision]}"
        yield f"Agreement: {alike}, on {_samples(data.samples)}{differing}.{passed_over}"
    if data.labelled:
        ours, theirs = share_text(data.accuracy), share_text(data.reference_accuracy)
        yield f"Accuracy: {ours} here, and {theirs} for {reference}, on {_samples(data.labelled)} with a label."


def _differing(data: DatasetReport) -> str:
    return (
        f"decisions differ on {data.differing:,} of {_samples(data.samples)}"
        if data.differing
        else "no decision differs"
    )


def _samples(count: int) -> str:
    return f"{count:,} sample{'' if count == 1 else 's'}"
