"""Holds models against TFLite, or against a twin, and reports how the answers and the speeds compare."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from iree_core.system.paths import LongPath
from tflite_shim.commands.comparison.conditions import Conditions, ReportDraft, Side
from tflite_shim.commands.comparison.judging import Tolerance
from tflite_shim.commands.comparison.models import find_models
from tflite_shim.commands.comparison.report import Interrupted, Report, worst_verdict
from tflite_shim.commands.comparison.tflite import compare_with_tflite
from tflite_shim.commands.comparison.twins import compare_twins
from tflite_shim.commands.errors import USER_ERRORS, error_text
from tflite_shim.commands.inputs.datasets import Inputs
from tflite_shim.commands.inputs.feeding import Preprocessing
from tflite_shim.commands.inputs.labels import LabelSource, labels_from
from tflite_shim.commands.inputs.ports import PerInput, one_set_of_shapes
from tflite_shim.commands.inputs.truth import TruthSource
from tflite_shim.commands.measurement.oracle import NoOracle
from tflite_shim.commands.results.evidence import Query
from tflite_shim.interpreter import Interpreter
from tflite_shim.runtime.loading.arithmetic import FULL, requested_precision
from tflite_shim.runtime.loading.program import Program

ModelPath = str | os.PathLike[str]


def compare(
    model: ModelPath | Iterable[ModelPath],
    *,
    against: ModelPath | None = None,
    signature: str | None = None,
    inputs: Inputs = (),
    shapes: Sequence[Sequence[int] | PerInput[Sequence[int]]] = (),
    truth: TruthSource | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    sample_rate: int | None = None,
    labels: LabelSource | None = None,
    label_offset: int | None = None,
    threshold: float | None = None,
    kind: str | None = None,
    invokes: int = 3,
    seed: int = 0,
    num_threads: int = 1,
    precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    min_agreement: float | None = None,
    layers: bool = False,
    speed: bool = True,
    progress: Callable[[str], None] = lambda message: None,
    on_report: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Holds our answers for `model` against those of the installed TFLite, or `against` those of another model.

    The options are the flags of `tflite-shim compare`. `inputs` are arrays, files, pictures or a folder, in order or by
    name; the other inputs are seeded. Each item of `shapes` is one set of input shapes to try, in order or by name, or
    the shape of the first input.

    For a folder, a bundle or a list of models, the result has each one's in `reports`, and `on_report` gets each when
    it is ready. Raises RuntimeError if no TFLite is installed, and ValueError if a single model or its inputs cannot
    be used. Ctrl-C raises a KeyboardInterrupt whose `report` has what was found until then.
    """
    if invokes < 1 or min(atol or 0, rtol or 0) < 0:
        raise ValueError("invokes must be at least 1, and atol and rtol must not be negative")
    if not 0 <= (min_agreement or 0) <= 1:
        raise ValueError("the least agreement is a share from 0 to 1, such as 0.99")
    paths = [os.fspath(model)] if isinstance(model, str | os.PathLike) else [os.fspath(each) for each in model]
    models = [found for path in paths for found in find_models(path)]
    is_single = isinstance(model, str | os.PathLike) and models == paths
    conditions = Conditions(
        signature=signature,
        inputs=list(inputs) if isinstance(inputs, Iterator) else inputs,
        shapes=[one_set_of_shapes(each) for each in shapes],
        preprocessing=Preprocessing.of(mean, std, sample_rate, seed),
        query=Query(kind, labels_from(labels), label_offset, None, threshold, False, lambda text: None),
        truth=truth,
        invokes=invokes,
        threads=num_threads,
        precision=requested_precision(precision),
        tolerance=None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0),
        min_agreement=min_agreement,
        layers=layers,
        speed=speed,
        progress=progress,
    )
    reports: list[Report] = []
    for path in models:
        if reports and reports[-1].interrupted:
            reports.append(Report(path, "", "inconclusive", interrupted=True))
            continue
        if not is_single:
            prefix = f"{len(reports) + 1} of {len(models)}, {path}"
            conditions = dataclasses.replace(conditions, progress=functools.partial(_prefixed, progress, prefix))
        reports.append(_compare_one(path, os.fspath(against) if against else None, conditions, reraise=is_single))
        on_report(reports[-1])
    report = reports[0] if is_single else _summary(", ".join(paths), reports)
    if report.interrupted:
        raise Interrupted(report)
    return report


def _compare_one(path: str, against: str | None, conditions: Conditions, *, reraise: bool) -> Report:
    draft = ReportDraft(path)
    try:
        program = Interpreter(path, precision=conditions.precision)._interpreter.program
        draft.update(precision=program.precision)
        side = Side(path, {"precision": program.precision})
        if against and (program.can_compile or not _may_be_source(against, program)):
            compare_twins(side, Side(against, {"precision": FULL}), conditions, draft)
        else:
            compare_with_tflite(
                side, path if program.can_compile else against or _tflite_beside(path), conditions, draft
            )
        _require_agreement(conditions.min_agreement, draft)
    except KeyboardInterrupt:
        draft.update(interrupted=True, verdict=worst_verdict([draft.report.verdict, "inconclusive"]))
    except USER_ERRORS as error:
        if reraise or isinstance(error, NoOracle):
            raise
        draft.update(verdict="failed", error=error_text(error))  # One bad file does not hide the others' results.
    return draft.report


def _may_be_source(path: str, module: Program) -> bool:
    """Whether a module can have been compiled from that file, which is otherwise a twin."""

    def outline(program: Program) -> object:
        main = program.interface.entries[0]
        return main.tensor_count, [(each.number, each.type, each.scales) for each in (*main.inputs, *main.outputs)]

    source = Interpreter(path)._interpreter.program
    return source.can_compile and outline(source) == outline(module)


def _require_agreement(least: float | None, draft: ReportDraft) -> None:
    report = draft.report
    if least is None or not report.passed:
        return
    if report.dataset is None or report.dataset.agreement is None:
        draft.note("there are no decisions to hold against --min-agreement; see --input and --as")
        draft.update(verdict="inconclusive")
    elif report.dataset.agreement < least:
        draft.update(verdict="mismatch")


def _summary(title: str, reports: Sequence[Report]) -> Report:
    if not reports:
        raise ValueError("there are no models to compare")
    oracle = next((report.oracle for report in reports if report.oracle), "")
    verdict = worst_verdict(report.verdict for report in reports)
    return Report(title, oracle, verdict, interrupted=reports[-1].interrupted, reports=tuple(reports))


def _prefixed(progress: Callable[[str], None], prefix: str, message: str) -> None:
    progress(f"{prefix}: {message}")


def _tflite_beside(module: str) -> str:
    source = LongPath(module).with_suffix(".tflite")
    if not source.exists():
        raise ValueError(f"TFLite cannot run the compiled module {module}; name its .tflite file with --against")
    return str(source)
