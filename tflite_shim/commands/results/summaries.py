"""What a model found, in a few words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tflite_shim.commands.results.records import Classes, Detections, Result, Segmentation

_MOST_PARTS = 6


def summary(results: Sequence[Result], top: int = 1) -> str:
    return "; ".join(_shortened([_summary(result, top) for result in results]))


def _summary(result: Result, top: int) -> str:
    match result:
        case Classes(rows=[row]):
            parts = [each.label if each.score is None else f"{each.label} ({each.score:.4f})" for each in row[:top]]
            return ", ".join(parts) or "nothing"
        case Classes():
            tops = Counter(row[0].label for row in result.rows if row)
            parts = [f"{label} in {count} of {len(result.rows)} rows" for label, count in tops.most_common()]
        case Detections():
            counts = Counter(each.label for each in result.detections)
            parts = [label if count == 1 else f"{label} \u00d7{count}" for label, count in counts.items()]
        case Segmentation():
            parts = [f"{each.label} {each.share:.1%}" for each in result.classes]
        case _:
            parts = [f"an image of {result.width}x{result.height}"]
    return ", ".join(_shortened(parts)) or "nothing"


def _shortened(parts: list[str]) -> list[str]:
    return (
        parts if len(parts) <= _MOST_PARTS else [*parts[: _MOST_PARTS - 1], f"and {len(parts) - _MOST_PARTS + 1} more"]
    )
