"""Reports as one self-contained HTML page, without scripts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape

from tflite_shim.commands.comparison import wording
from tflite_shim.commands.comparison.report import LayerReport, Report
from tflite_shim.commands.measurement.profiles import by_kind

_MOST_BARS = 10
_DECADES = range(-4, 3)  # Of an error's share of its allowance.
_WIDTH, _HEIGHT, _LEFT, _BOTTOM = 960, 170, 56, 22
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
.match, .ok { color: var(--good) } .mismatch, .differs { color: var(--bad) } .inconclusive, .weak { color: var(--warn) }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 5px 8px; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap }
th { color: var(--soft); font-weight: 500 } tr > :nth-child(-n+3) { text-align: left }
td:first-child { white-space: normal; overflow-wrap: anywhere; min-width: 140px }
.bars { display: grid; grid-template-columns: minmax(120px, 28%) 1fr max-content; gap: 5px 12px; font-size: 13px;
  align-items: center; overflow-wrap: anywhere }
.bars i { display: block; height: 13px; min-width: 1px; border-radius: 2px; background: var(--bar) }
svg { width: 100%; overflow: visible } svg text { fill: var(--soft); font-size: 11px } svg line { stroke: var(--line) }
svg .limit { stroke: var(--bad); stroke-dasharray: 4 3 } rect { fill: var(--bar) } rect.differs { fill: var(--bad) }
"""


def render_page(reports: Sequence[Report]) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>tflite-shim comparison</title><style>{_STYLE}</style></head>"
        f"<body>{''.join(map(_section, reports))}</body></html>\n"
    )


def _tag(name: str, text: str, style: str = "") -> str:
    """The only way by which text enters the page."""
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(wording.printable(text))}</{name}>"


def _section(report: Report) -> str:
    parts = [_tag("h1", report.model), _tag("p", wording.verdict_text(report), f"verdict {report.verdict}")]
    parts += [_tag("p", text) for text in (*wording.speed_texts(report), wording.layers_text(report)) if text]
    parts += [_tag("p", note, "weak") for note in report.notes]
    if report.outputs:
        explanation = "Errors are against the nearest of TFLite's kernel sets. Its spread is how far apart those are."
        parts += [_tag("h2", "Outputs"), _tag("p", explanation, "soft"), _outputs(report)]
    if checked := [layer for layer in report.layers if layer.skipped is None]:
        explanation = "Each operator's error as a share of what rounding explains. No bar means no difference at all."
        parts += [_tag("h2", "Error by layer"), _tag("p", explanation, "soft"), _layer_chart(checked)]
    if report.dispatches:
        explanation = "Operators that were fused into one kernel count together."
        parts += [_tag("h2", "Time by operator"), _tag("p", explanation, "soft"), _time_chart(report)]
    return f"<section>{''.join(parts)}</section>"


def _outputs(report: Report) -> str:
    parts = []
    for table in wording.output_tables(report.outputs):
        rows = ["".join(_tag("th", column) for column in table.columns)]
        for *cells, result in table.rows:
            rows.append("".join(_tag("td", cell) for cell in cells) + _tag("td", result, result))
        parts += [_tag("p", table.title)] if table.title else []
        parts.append(f'<div class="scroll"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>')
    return "".join(parts)


def _layer_chart(layers: Sequence[LayerReport]) -> str:
    floor, pitch = _HEIGHT - _BOTTOM, (_WIDTH - _LEFT) / len(layers)

    def level(share: float) -> float:
        decades = min(max(math.log10(share), _DECADES[0] + 0.1), _DECADES[-1]) - _DECADES[0] if share else 0
        return floor - decades / (len(_DECADES) - 1) * (floor - 8)

    shapes = []
    for decade in _DECADES[1:]:
        y, label = level(10.0**decade), f"{10.0**decade:g}x" if decade else "allowed"
        shapes.append(f'<line class="{"" if decade else "limit"}" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{label}</text>')
    shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{floor}" y2="{floor}"/>')
    for position, layer in enumerate(layers):
        x, width = _LEFT + (position + 0.5) * pitch, min(pitch * 0.8, 28)
        top = level(layer.max_error / layer.allowed if layer.allowed else math.inf if layer.max_error else 0)
        tip = _tag("title", f"node {layer.node}, {layer.operator} ({layer.output}): error {layer.max_error:.3g}")
        place = f'x="{x - width / 2:.1f}" y="{top:.1f}" width="{width:.1f}" height="{floor - top:.1f}"'
        shapes.append(f'<rect class="{"" if layer.passed else "differs"}" {place}>{tip}</rect>')
        if position % math.ceil(len(layers) / 12) == 0:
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
