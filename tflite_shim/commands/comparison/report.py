"""What a comparison finds. The fields are also the keys of `compare --json`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from tflite_shim.commands.measurement.profiles import DispatchTime
from tflite_shim.commands.measurement.timing import Race

Verdict = Literal["match", "mismatch", "inconclusive"]


@dataclass(frozen=True)
class OutputReport:
    """One output at one set of input shapes, at its worst over the invokes.

    Errors are real values, measured against `kernel_set`, the nearest of TFLite's. They are infinite where shapes,
    strings or NaNs differ. `spread` is the largest distance between TFLite's own kernel sets.
    """

    name: str
    signature: str | None
    input_shapes: tuple[tuple[int, ...], ...]
    shape: tuple[int, ...]
    dtype: str
    kernel_set: str
    max_error: float
    rms_error: float
    steps: float | None  # `max_error` in quantisation steps.
    cosine: float | None
    top_k_agreement: float | None  # The share of TFLite's top five, along the last axis, that are ours too.
    spread: float
    allowed: float
    passed: bool
    weak: bool  # TFLite's own spread allows as much as the output varies.


@dataclass(frozen=True)
class LayerReport:
    """One operator of the first graph that is compared, fed with TFLite's own inputs. `skipped` gives a reason."""

    node: int
    operator: str
    output: str
    max_error: float = 0.0
    allowed: float = 0.0
    passed: bool = True
    skipped: str | None = None


@dataclass(frozen=True)
class Report:
    """`verdict` is "inconclusive" when TFLite itself gave no answers. `notes` say what went wrong or weakens it."""

    model: str
    oracle: str
    verdict: Verdict
    outputs: tuple[OutputReport, ...] = ()
    layers: tuple[LayerReport, ...] = ()
    speed: Race | None = None
    dispatches: tuple[DispatchTime, ...] = ()
    notes: tuple[str, ...] = ()
    signature_speeds: dict[str, Race] = field(default_factory=dict, hash=False)  # If several were compared.

    @property
    def passed(self) -> bool:
        return self.verdict == "match"

    @property
    def speedup(self) -> float | None:
        """TFLite's time over ours."""
        return self.speed.speedup if self.speed else None

    @property
    def first_divergence(self) -> LayerReport | None:
        return next((layer for layer in self.layers if not layer.passed), None)

    def __bool__(self) -> bool:
        return self.passed
