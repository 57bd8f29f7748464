"""The words and figures of a report, shared by the terminal and the page."""

from __future__ import annotations

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_shim.commands.comparison.report import DatasetReport, LayerReport, OutputReport, Report
from tflite_shim.commands.families import SHORT_LIST, families
from tflite_shim.commands.measurement.timing import Race
from tflite_shim.runtime.loading.arithmetic import FULL

_ERROR_COLUMNS = ("Max error", "RMS error", "Steps", "Cosine", "Top-k")
_JUDGING_COLUMNS = ("TFLite's spread", "Allowed", "Result")
_LONGEST_INPUTS = 40
_LONGEST_NAME = 48
_RANKED_LAYERS = 8
_FEW_SAMPLES = 3
_AGREEMENTS = {"classes": "of the top classes", "detections": "of the boxes", "segmentation": "of the pixels"}


class Table(NamedTuple):
    """The first `text_columns` hold text, and the others figures."""

    title: str | None
    columns: tuple[str, ...]
    rows: list[list[str]]
    text_columns: int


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


def output_tables(report: Report) -> list[Table]:
    """One table, or one for each signature and set of shapes if a single one would be too long or too wide."""
    outputs, is_judged = report.outputs, report.against is None
    columns = _ERROR_COLUMNS + (_JUDGING_COLUMNS if is_judged else ("Range",))
    cases = [list(case) for _, case in itertools.groupby(outputs, lambda each: (each.signature, each.input_shapes))]
    if all(len(case) <= SHORT_LIST and len(shape_text(case[0].input_shapes)) <= _LONGEST_INPUTS for case in cases):
        rows = [
            [_full_name(each), shape_text(each.input_shapes), _type(each), *_figures([each], is_judged)]
            for each in outputs
        ]
        return [Table(None, ("Output", "Inputs", "Type", *columns), rows, 3)] if rows else []
    tables = []
    for case in cases:
        subject = "Main graph" if case[0].signature is None else f"Signature {case[0].signature}"
        folded = families(case, lambda each: each.name, lambda each: (_type(each), _result(each)))
        rows = [[name, _type(members[0]), *_figures(members, is_judged)] for name, members in folded]
        title = f"{subject}, inputs {shape_text(case[0].input_shapes)}"
        tables.append(Table(title, ("Output", "Type", *columns), rows, 2))
    return tables


def sample_table(report: Report) -> Table | None:
    """The samples on which the decisions differ most, and then the values."""
    if report.dataset is None:
        return None
    rows = [
        [each.input, each.ours, each.reference, each.truth or "", share_text(each.agreement), f"{each.max_error:.2g}"]
        for place, each in enumerate(report.dataset.worst)
        if place < _FEW_SAMPLES or each.agreement not in (1, None)
    ]
    columns = "Sample", *side_titles(report), "Truth", "Agreement", "Max error"
    return _without_empty_columns(Table("The samples that differ most:", columns, rows, 4)) if rows else None


def ranking_table(report: Report) -> Table | None:
    ranked = [layer for layer in report.layers if layer.added_error][:_RANKED_LAYERS]
    rows = [[str(each.node), each.operator, _shortened(each.output), added_text(each)] for each in ranked]
    columns = "Node", "Operator", "Output", "Added error"
    return Table("The layers that add most error:", columns, rows, 3) if rows else None


def model_table(reports: Sequence[Report]) -> Table:
    rows = []
    for report in reports:
        furthest, data = _furthest(report), report.dataset
        shares = (data.agreement, data.accuracy, data.reference_accuracy) if data else (None,) * 3
        is_doubtful = report.speed and not report.speed.reliable
        speed = "" if report.speedup is None else f"{report.speedup:.2f}x{'?' if is_doubtful else ''}"
        verdict = "interrupted" if report.interrupted else report.verdict
        rows.append([report.model, verdict, _difference(furthest) if furthest else "", *map(share_text, shares), speed])
    columns = "Model", "Verdict", "Largest difference", "Agreement", "Accuracy", "Reference's", "Speed"
    return _without_empty_columns(Table(None, columns, rows, 3))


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


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}\u2026"


def _without_empty_columns(table: Table) -> Table:
    kept = [place for place in range(len(table.columns)) if any(row[place] for row in table.rows)]
    rows = [[row[place] for place in kept] for row in table.rows]
    return Table(
        table.title,
        tuple(table.columns[place] for place in kept),
        rows,
        sum(place < table.text_columns for place in kept),
    )


def _full_name(output: OutputReport) -> str:
    return output.name if output.signature is None else f"{output.signature}: {output.name}"


def _type(output: OutputReport) -> str:
    return f"{output.dtype}{list(output.shape)}"


def _result(output: OutputReport) -> str:
    return "differs" if not output.passed else "weak" if output.weak else "ok"


def _figures(family: Sequence[OutputReport], is_judged: bool) -> list[str]:
    """Those of the member that is nearest to its allowance, or furthest past it."""
    output = max(family, key=lambda each: each.max_error / (each.allowed or sys.float_info.min))
    return [
        f"{output.max_error:.2g}",
        f"{output.rms_error:.2g}",
        "" if output.steps is None else f"{output.steps:.0f}",
        "" if output.cosine is None else f"{output.cosine:.6f}",
        "" if output.top_k_agreement is None else f"{output.top_k_agreement:.0%}",
        *([f"{output.spread:.2g}", f"{output.allowed:.2g}", _result(output)] if is_judged else [_range(output)]),
    ]


def _range(output: OutputReport) -> str:
    return "" if output.value_range is None else f"{output.value_range:.3g}"


def _furthest(report: Report) -> OutputReport | None:
    """The output whose error is the largest share of its range. Those that fail come first."""
    return max(
        report.outputs, key=lambda each: (not each.passed, each.default_error / (each.value_range or 1)), default=None
    )


def _difference(output: OutputReport) -> str:
    if not output.default_error:
        return "none"
    if math.isinf(output.default_error):
        return "another shape, text or NaN"
    return f"{output.default_error:.2g}" + (f" on a range of {_range(output)}" if output.value_range else "")


def verdict_text(report: Report) -> str:
    if report.error:
        return f"FAILED: {report.error}"
    if report.interrupted:
        return "INTERRUPTED: the comparison is not complete."
    at = "" if report.precision == FULL else f"at {report.precision} precision, "
    return f"{report.verdict.upper()}: {at}{(_twin_verdict if report.against else _tflite_verdict)(report)}."


def _tflite_verdict(report: Report) -> str:
    furthest, oracle = _furthest(report), report.oracle
    if furthest is None:
        return (
            f"{oracle} gave no answers to compare with"
            if report.verdict == "inconclusive"
            else f"only {oracle} runs it"
        )
    if not furthest.default_error:
        found = f"the same answers as {oracle}"
    elif not furthest.passed:
        return f"the answers differ from those of {oracle}, by up to {_difference(furthest)}"
    else:
        found = f"the answers differ from those of {oracle} by up to {_difference(furthest)}, {_excuse(furthest)}"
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
    furthest, data = _furthest(report), report.dataset
    if furthest and not furthest.default_error and not (data and data.differing):
        return f"the same answers as {report.oracle}"
    parts = [f"the values differ from those of {report.oracle} by up to {_difference(furthest)}"] if furthest else []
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
