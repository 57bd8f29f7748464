"""What a comparison finds. The fields that `repr` shows are also the keys of `compare --json`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from tflite_shim.commands.measurement.profiles import DispatchTime
from tflite_shim.commands.measurement.timing import Race

Basis = Literal["rounding", "spread", "precision", "tolerance"]
Verdict = Literal["match", "inconclusive", "mismatch", "failed"]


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
    default_error: float = 0.0  # The largest against the kernels that TFLite uses unless it is told otherwise.
    value_range: float | None = None  # From the least of TFLite's values to the greatest.
    basis: Basis = "rounding"  # Of the allowance that the error needs.


@dataclass(frozen=True)
class LayerReport:
    """One operator of the first graph that is compared, fed with the reference's own inputs. `skipped` gives a reason.

    Beside a twin, `added_error` is the RMS error that it adds, as a share of its result's RMS value.
    """

    node: int
    operator: str
    output: str
    max_error: float = 0.0
    allowed: float = 0.0
    passed: bool = True
    skipped: str | None = None
    added_error: float | None = None


@dataclass(frozen=True)
class SampleReport:
    """`ours` and `reference` say in words what each side decided, and `pictures` show it, as JPEG files."""

    input: str
    agreement: float | None
    max_error: float
    ours: str
    reference: str
    truth: str | None
    pictures: tuple[bytes, ...] = field(repr=False)


@dataclass(frozen=True)
class DatasetReport:
    """How often both sides decide alike. `decision` is the kind of result that was compared, if there is one.

    `agreement` is the mean over the samples, of which `differing` are below 1. The accuracies are shares of the
    `labelled` samples.
    """

    samples: int
    decision: str | None
    agreement: float | None
    differing: int
    labelled: int
    accuracy: float | None
    reference_accuracy: float | None
    unreadable: tuple[str, ...]
    worst: tuple[SampleReport, ...]


@dataclass(frozen=True)
class Report:
    """`verdict` is "inconclusive" when the reference left something open, and "failed" with an `error`.

    `notes` say what went wrong or weakens it. `oracle` names the reference, and `against` is the path of a twin.
    """

    model: str
    oracle: str
    verdict: Verdict
    outputs: tuple[OutputReport, ...] = ()
    layers: tuple[LayerReport, ...] = ()
    speed: Race | None = None
    dispatches: tuple[DispatchTime, ...] = ()
    notes: tuple[str, ...] = ()
    signature_speeds: dict[str, Race] = field(default_factory=dict, hash=False)  # If several were compared.
    dataset: DatasetReport | None = None
    against: str | None = None
    precision: str = "full"  # Ours. The reference's is always full.
    error: str | None = None
    interrupted: bool = False
    reports: tuple[Report, ...] = ()  # If it stands for several models.

    @property
    def passed(self) -> bool:
        return self.verdict == "match"

    @property
    def speedup(self) -> float | None:
        """The reference's time over ours."""
        return self.speed.speedup if self.speed else None

    @property
    def first_divergence(self) -> LayerReport | None:
        return next((layer for layer in self.layers if not layer.passed), None)

    @property
    def worst_layer(self) -> LayerReport | None:
        """The one that adds most error, beside a twin."""
        return next((layer for layer in self.layers if layer.added_error is not None), None)

    def __bool__(self) -> bool:
        return self.passed


class Interrupted(KeyboardInterrupt):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index)
