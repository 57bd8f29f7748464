"""Reports as one self-contained HTML page, without scripts."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison import tables, wording
from tflite_shim.commands.comparison.report import DatasetReport, LayerReport, Report
from tflite_shim.commands.measurement.profiles import by_kind

_MOST_BARS = 10
_WIDTH, _HEIGHT, _LEFT, _BOTTOM = 960, 170, 56, 22
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --ink: #1d2430; --soft: #5d6878; --line: #dde2ea; --paper: #fff;
  --good: #157a46; --bad: #c2362b; --warn: #9a6700; --bar: #3b6fd4 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ef; --soft: #9aa5b5; --line: #333c4a; --paper: #14181f;
  --good: #4cc38a; --bad: #ff7b72; --warn: #e3b341; --bar: #6d9bf5 } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1060px;
  margin: 24px auto; padding: 0 20px }
section + section { margin-top: 48px; border-top: 2px solid var(--line) }
h1 { font-size: 22px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 24px 0 6px }
p { margin: 4px 0; overflow-wrap: anywhere } .soft { color: var(--soft); font-size: 13px }
.verdict { font-size: 18px; font-weight: 600 }
.match, .ok { color: var(--good) } .mismatch, .differs, .failed { color: var(--bad) }
.inconclusive, .interrupted, .weak { color: var(--warn) }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 5px 8px; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap }
th { color: var(--soft); font-weight: 500 } .text { text-align: left } a { color: inherit }
td.text:first-child { white-space: normal; overflow-wrap: anywhere }
.samples { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 12px;
  font-size: 13px }
.sample { display: grid; grid-template-columns: 1fr 1fr; gap: 2px 10px; align-content: start; padding: 8px 10px;
  border: 1px solid var(--line); border-radius: 6px } .sample > p { grid-column: 1 / -1; margin: 0 }
figure { margin: 0; min-width: 0 } figure img { display: block; width: 100%; height: 190px; object-fit: contain }
.bars { display: grid; grid-template-columns: minmax(120px, 28%) 1fr max-content; gap: 5px 12px; font-size: 13px;
  align-items: center; overflow-wrap: anywhere }
.bars i { display: block; height: 13px; min-width: 1px; border-radius: 2px; background: var(--bar) }
svg { width: 100%; overflow: visible } svg text { fill: var(--soft); font-size: 11px } svg line { stroke: var(--line) }
svg .limit { stroke: var(--bad); stroke-dasharray: 4 3 } rect { fill: var(--bar) } rect.differs { fill: var(--bad) }
"""


class _Bar(NamedTuple):
    layer: LayerReport
    share: float
    figure: str
    is_marked: bool


def render_page(reports: Sequence[Report]) -> str:
    sections = "".join(_section(number, report) for number, report in enumerate(reports))
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>tflite-shim comparison</title><style>{_STYLE}</style></head>"
        f"<body>{_overview(reports)}{sections}</body></html>\n"
    )


def _tag(name: str, text: str, style: str = "") -> str:
    """The only way by which text enters the page."""
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(wording.printable(text))}</{name}>"


def _overview(reports: Sequence[Report]) -> str:
    if len(reports) < 2:
        return ""
    title, table = _tag("h1", wording.tally_text(reports)), _table(tables.model_table(reports), links=True)
    return f"<section>{title}{table}</section>"


def _section(number: int, report: Report) -> str:
    parts = [_tag("h1", report.model), _tag("p", wording.verdict_text(report), f"verdict {report.verdict}")]
    parts += [_tag("p", text) for text in (*wording.finding_texts(report), *wording.speed_texts(report))]
    parts += [_tag("p", note, "weak") for note in report.notes]
    if report.dataset and report.dataset.worst:
        parts += [_tag("h2", "The samples that differ most"), _samples(report.dataset, wording.side_titles(report))]
    if report.outputs:
        explanation = "Errors are against the nearest of TFLite's kernel sets. Its spread is how far apart those are."
        explanation = "Errors are in real values." if report.against else explanation
        explanation += " They are those of the worst samples." if report.dataset and report.dataset.samples > 1 else ""
        parts += [_tag("h2", "Outputs"), _tag("p", explanation, "soft"), *map(_table, tables.output_tables(report))]
    if checked := sorted((layer for layer in report.layers if layer.skipped is None), key=lambda layer: layer.node):
        parts += [
            _tag("h2", "Error by layer"),
            *(_added_errors if report.worst_layer else _layer_errors)(report, checked),
        ]
    if report.dispatches:
        explanation = "Operators that were fused into one kernel count together."
        parts += [_tag("h2", "Time by operator"), _tag("p", explanation, "soft"), _time_chart(report)]
    return f'<section id="model{number}">{"".join(parts)}</section>'


def _table(table: tables.Table, *, links: bool = False) -> str:
    """With `links`, each row leads to its model's section."""
    aligned = ["text" if place < table.text_columns else "" for place in range(len(table.columns))]
    rows = ["".join(_tag("th", column, style) for column, style in zip(table.columns, aligned, strict=True))]
    for number, row in enumerate(table.rows):
        cells = [
            _tag("td", cell, f"{style} {cell}" if column in ("Result", "Verdict") else style)
            for cell, column, style in zip(row, table.columns, aligned, strict=True)
        ]
        if links:
            cells[0] = f'<td class="text"><a href="#model{number}">{_tag("span", row[0])}</a></td>'
        rows.append("".join(cells))
    title = _tag("p", table.title) if table.title else ""
    return f'{title}<div class="scroll"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>'


def _samples(dataset: DatasetReport, titles: Sequence[str]) -> str:
    cards = []
    for sample in tables.shown_samples(dataset):
        facts = [f"agreement {wording.share_text(sample.agreement)}"] if sample.agreement is not None else []
        facts += [f"max error {sample.max_error:.2g}", *([f"truth: {sample.truth}"] if sample.truth else [])]
        parts = [
            _tag("p", sample.input, "" if sample.agreement in (1, None) else "differs"),
            _tag("p", ", ".join(facts), "soft"),
        ]
        for side, (title, decided) in enumerate(zip(titles, (sample.ours, sample.reference), strict=True)):
            encoded = base64.b64encode(sample.pictures[side]).decode() if len(sample.pictures) > side else ""
            picture = encoded and f'<img alt="" src="data:image/jpeg;base64,{encoded}">'
            if picture or decided:
                parts.append(f"<figure>{picture}{_tag('p', title, 'soft')}{_tag('p', decided)}</figure>")
        cards.append(f'<div class="sample">{"".join(parts)}</div>')
    return f'<div class="samples">{"".join(cards)}</div>'


def _layer_errors(report: Report, layers: Sequence[LayerReport]) -> list[str]:
    explanation = "Each operator's error as a share of what rounding explains. No bar means no difference at all."
    shares = [each.max_error / each.allowed if each.allowed else math.inf if each.max_error else 0 for each in layers]
    bars = [
        _Bar(each, share, f"{each.max_error:.3g}", not each.passed) for each, share in zip(layers, shares, strict=True)
    ]
    labels = {decade: f"{10.0**decade:g}x" if decade else "allowed" for decade in range(-3, 3)}
    return [_tag("p", explanation, "soft"), _layer_chart(bars, labels)]


def _added_errors(report: Report, layers: Sequence[LayerReport]) -> list[str]:
    explanation = "The RMS error that each layer adds on the exact model's own input to it, as a share of its result."
    bars = [_Bar(each, each.added_error or 0, wording.added_text(each), each is report.worst_layer) for each in layers]
    top = math.ceil(math.log10(min(max(bar.share for bar in bars), 10) or 1))
    labels = {decade: f"{10.0 ** (decade + 2):g}%" for decade in range(top - 3, top + 1)}
    return [
        _tag("p", explanation, "soft"),
        _layer_chart(bars, labels),
        *map(_table, filter(None, [tables.ranking_table(report)])),
    ]


def _layer_chart(bars: Sequence[_Bar], labels: Mapping[int, str]) -> str:
    """On a logarithmic axis, with a line for each power of ten in `labels`."""
    floor, pitch, lowest = _HEIGHT - _BOTTOM, (_WIDTH - _LEFT) / len(bars), min(labels) - 1

    def level(share: float) -> float:
        decades = min(max(math.log10(share), lowest + 0.1), max(labels)) - lowest if share else 0
        return floor - decades / len(labels) * (floor - 8)

    shapes = []
    for decade, label in labels.items():
        y, style = level(10.0**decade), "limit" if label == "allowed" else ""
        shapes.append(f'<line class="{style}" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{label}</text>')
    shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{floor}" y2="{floor}"/>')
    for position, (layer, share, figure, is_marked) in enumerate(bars):
        x, width, top = _LEFT + (position + 0.5) * pitch, min(pitch * 0.8, 28), level(share)
        tip = _tag("title", f"node {layer.node}, {layer.operator} ({layer.output}): error {figure}")
        place = f'x="{x - width / 2:.1f}" y="{top:.1f}" width="{width:.1f}" height="{floor - top:.1f}"'
        shapes.append(f'<rect class="{"differs" if is_marked else ""}" {place}>{tip}</rect>')
        if position % math.ceil(len(bars) / 12) == 0:
            shapes.append(f'<text x="{x:.1f}" y="{_HEIGHT - 6}" text-anchor="middle">node {layer.node}</text>')
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Error by layer">{"".join(shapes)}</svg>'


def _time_chart(report: Report) -> str:
    kinds = [(kind.operators, round(kind.microseconds * 1000)) for kind in by_kind(report.dispatches)]
    bars, total = kinds[:_MOST_BARS], sum(time for _, time in kinds)
    if rest := sum(time for _, time in kinds[_MOST_BARS:]):
        bars.append(("all others", rest))
    return f'<div class="bars">{"".join(_bars(bars, total or 1))}</div>'


def _bars(bars: Sequence[tuple[str, int]], total: int) -> Iterable[str]:
    longest = max(nanoseconds for _, nanoseconds in bars) or 1
    for name, nanoseconds in bars:
        figure = f"{wording.duration_text(nanoseconds / 1e6)} ({nanoseconds / total:.0%})"
        bar = f'<span><i style="width:{nanoseconds / longest:.1%}"></i></span>'
        yield _tag("span", name) + bar + _tag("span", figure)
