"""The words and figures of a report, shared by the terminal and the page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tflite_shim.comparison.report import OutputReport, Report

OUTPUT_COLUMNS = (
    *("Output", "Inputs", "Type", "Max error", "RMS error", "Steps", "Cosine", "Top-k"),
    *("TFLite's spread", "Allowed", "Result"),
)
_VERDICTS = {
    "match": "the same answers as {}",
    "mismatch": "the answers differ from those of {}",
    "inconclusive": "{} gave no answers to compare with",
}


def printable(text: str) -> str:
    """Text from a model, with escapes for what a terminal would obey or hide."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def shape_text(shapes: Iterable[Sequence[int]]) -> str:
    return " ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def duration_text(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.2f} s"
    return f"{milliseconds:.3g} ms" if milliseconds >= 1 else f"{milliseconds * 1000:.3g} \u00b5s"


def output_row(output: OutputReport) -> list[str]:
    return [
        output.name if output.signature is None else f"{output.signature}: {output.name}",
        shape_text(output.input_shapes),
        f"{output.dtype}{list(output.shape)}",
        f"{output.max_error:.2g}",
        f"{output.rms_error:.2g}",
        "" if output.steps is None else f"{output.steps:.0f}",
        "" if output.cosine is None else f"{output.cosine:.6f}",
        "" if output.top_k_agreement is None else f"{output.top_k_agreement:.0%}",
        f"{output.spread:.2g}",
        f"{output.allowed:.2g}",
        "differs" if not output.passed else "weak" if output.weak else "ok",
    ]


def verdict_text(report: Report) -> str:
    return f"{report.verdict.upper()}: {_VERDICTS[report.verdict].format(report.oracle)}."


def speed_text(report: Report) -> str | None:
    if report.speed is None or report.speed.tflite is None:
        return None
    ours, theirs = duration_text(report.speed.ours.p50_ms), duration_text(report.speed.tflite.p50_ms)
    return f"Speed: {report.speedup:.2f}x TFLite's ({ours} a call here, {theirs} there)."


def layers_text(report: Report) -> str | None:
    if first := report.first_divergence:
        return (
            f"First divergence: node {first.node}, {first.operator} ({first.output}), "
            f"with an error of {first.max_error:.3g} where {first.allowed:.3g} is allowed."
        )
    skipped = sum(layer.skipped is not None for layer in report.layers)
    checked = f"Layers: all {len(report.layers) - skipped} operators agree, each on TFLite's own inputs"
    return f"{checked}{f'; {skipped} more could not be checked' if skipped else ''}." if report.layers else None
