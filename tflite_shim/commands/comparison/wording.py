"""The words and figures of a report, shared by the terminal and the page."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_shim.commands.comparison.families import SHORT_LIST, families
from tflite_shim.commands.comparison.report import OutputReport, Report

_FIGURE_COLUMNS = ("Max error", "RMS error", "Steps", "Cosine", "Top-k", "TFLite's spread", "Allowed", "Result")
_LONGEST_INPUTS = 40
_VERDICTS = {
    "match": "the same answers as {}",
    "mismatch": "the answers differ from those of {}",
    "inconclusive": "{} gave no answers to compare with",
}


class OutputTable(NamedTuple):
    """The first `text_columns` hold text, and the others figures."""

    title: str | None
    columns: tuple[str, ...]
    rows: list[list[str]]
    text_columns: int


def printable(text: str) -> str:
    """Text from a model, with escapes for what a terminal would obey or hide."""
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


def output_tables(outputs: Sequence[OutputReport]) -> list[OutputTable]:
    """One table, or one for each signature and set of shapes if a single one would be too long or too wide."""
    cases = [list(case) for _, case in itertools.groupby(outputs, lambda each: (each.signature, each.input_shapes))]
    if all(len(case) <= SHORT_LIST and len(shape_text(case[0].input_shapes)) <= _LONGEST_INPUTS for case in cases):
        rows = [[_full_name(each), shape_text(each.input_shapes), _type(each), *_figures([each])] for each in outputs]
        return [OutputTable(None, ("Output", "Inputs", "Type", *_FIGURE_COLUMNS), rows, 3)] if rows else []
    tables = []
    for case in cases:
        subject = "Main graph" if case[0].signature is None else f"Signature {case[0].signature}"
        folded = families(case, lambda each: each.name, lambda each: (_type(each), _result(each)))
        rows = [[name, _type(members[0]), *_figures(members)] for name, members in folded]
        title = f"{subject}, inputs {shape_text(case[0].input_shapes)}"
        tables.append(OutputTable(title, ("Output", "Type", *_FIGURE_COLUMNS), rows, 2))
    return tables


def _full_name(output: OutputReport) -> str:
    return output.name if output.signature is None else f"{output.signature}: {output.name}"


def _type(output: OutputReport) -> str:
    return f"{output.dtype}{list(output.shape)}"


def _result(output: OutputReport) -> str:
    return "differs" if not output.passed else "weak" if output.weak else "ok"


def _figures(family: Sequence[OutputReport]) -> list[str]:
    """Those of the member that is nearest to its allowance, or furthest past it."""
    output = max(family, key=lambda each: each.max_error / (each.allowed or sys.float_info.min))
    return [
        f"{output.max_error:.2g}",
        f"{output.rms_error:.2g}",
        "" if output.steps is None else f"{output.steps:.0f}",
        "" if output.cosine is None else f"{output.cosine:.6f}",
        "" if output.top_k_agreement is None else f"{output.top_k_agreement:.0%}",
        f"{output.spread:.2g}",
        f"{output.allowed:.2g}",
        _result(output),
    ]


def verdict_text(report: Report) -> str:
    return f"{report.verdict.upper()}: {_VERDICTS[report.verdict].format(report.oracle)}."


def speed_texts(report: Report) -> Iterator[str]:
    for key in report.signature_speeds or [""]:
        title, race = f"Speed of {key}" if key else "Speed", report.signature_speeds.get(key, report.speed)
        if race and race.tflite:
            ours, theirs = duration_text(race.ours.p50_ms), duration_text(race.tflite.p50_ms)
            yield f"{title}: {race.speedup:.2f}x TFLite's ({ours} a call here, {theirs} there)."


def layers_text(report: Report) -> str | None:
    if first := report.first_divergence:
        return (
            f"First divergence: node {first.node}, {first.operator} ({first.output}), "
            f"with an error of {first.max_error:.3g} where {first.allowed:.3g} is allowed."
        )
    skipped = sum(layer.skipped is not None for layer in report.layers)
    checked = f"Layers: all {len(report.layers) - skipped} operators agree, each on TFLite's own inputs"
    return f"{checked}{f'; {skipped} more could not be checked' if skipped else ''}." if report.layers else None
