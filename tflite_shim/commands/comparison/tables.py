"""The tables of a report, shared by the terminal and the page."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence

from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison.report import DatasetReport, OutputReport, Report, SampleReport
from tflite_shim.commands.comparison.wording import (
    added_text,
    difference_text,
    furthest_output,
    range_text,
    shape_text,
    share_text,
    side_titles,
)
from tflite_shim.commands.families import SHORT_LIST, families

_ERROR_COLUMNS = ("Max error", "RMS error", "Steps", "Cosine", "Top-k")
_JUDGING_COLUMNS = ("TFLite's spread", "Allowed", "Result")
_LONGEST_INPUTS = 40
_LONGEST_NAME = 48
_RANKED_LAYERS = 8
_FEW_SAMPLES = 2


class Table(NamedTuple):
    """The first `text_columns` hold text, and the others figures."""

    title: str | None
    columns: tuple[str, ...]
    rows: list[list[str]]
    text_columns: int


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


def shown_samples(dataset: DatasetReport) -> list[SampleReport]:
    """Those on which the decisions differ most, or else a few on which the values do."""
    return [each for place, each in enumerate(dataset.worst) if place < _FEW_SAMPLES or each.agreement not in (1, None)]


def sample_table(report: Report) -> Table | None:
    if report.dataset is None:
        return None
    rows = [
        [each.input, each.ours, each.reference, each.truth or "", share_text(each.agreement), f"{each.max_error:.2g}"]
        for each in shown_samples(report.dataset)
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
        furthest, data = furthest_output(report), report.dataset
        shares = (data.agreement, data.accuracy, data.reference_accuracy) if data else (None,) * 3
        is_doubtful = report.speed and not report.speed.reliable
        speed = "" if report.speedup is None else f"{report.speedup:.2f}x{'?' if is_doubtful else ''}"
        verdict = "interrupted" if report.interrupted else report.verdict
        rows.append(
            [report.model, verdict, difference_text(furthest) if furthest else "", *map(share_text, shares), speed]
        )
    columns = "Model", "Verdict", "Largest difference", "Agreement", "Accuracy", "Reference's", "Speed"
    return _without_empty_columns(Table(None, columns, rows, 3))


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
        *([f"{output.spread:.2g}", f"{output.allowed:.2g}", _result(output)] if is_judged else [range_text(output)]),
    ]
