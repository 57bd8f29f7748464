"""All figures of one model, for both sides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tflite_shim.measurement.driver import Driver, Step
from tflite_shim.measurement.oracle import NoOracle, Oracle
from tflite_shim.measurement.startup import Startup, measure_startup
from tflite_shim.measurement.timing import Race, race


@dataclass(frozen=True)
class Benchmark:
    """`note` says why TFLite's figures are missing."""

    model: str
    input_shapes: tuple[tuple[int, ...], ...]
    threads: int
    oracle: str | None
    latency: Race
    startup: Startup
    tflite_startup: Startup | None
    note: str | None


def benchmark(
    ours: Driver,
    oracle: Oracle | NoOracle,
    model: str,
    threads: int,
    step: Step,
    seconds: float,
    progress: Callable[[str], None],
) -> Benchmark:
    """`ours` has the model loaded."""
    progress("compiling")
    ours.run(step)
    progress("timing")
    latency, theirs, note = None, None, None
    if not ours.interpreter._interpreter.program.can_compile:
        note = "TFLite cannot run a compiled module; give the .tflite file to see its figures too."
    elif isinstance(oracle, NoOracle):
        note = f"Note that {oracle}"
    else:
        try:
            oracle.call(Driver.load, model, threads)
            latency, theirs = race(ours, oracle, step, seconds), measure_startup(oracle.module, model, threads, step)
        except RuntimeError as error:
            note = f"TFLite could not run the model: {error}"
    latency = latency or race(ours, None, step, seconds)
    progress("starting new processes")
    startup = measure_startup("tflite_shim", model, threads, step)
    shapes = tuple(value.shape for value in step.inputs.values())
    name = oracle.name if isinstance(oracle, Oracle) else None
    return Benchmark(model, shapes, threads, name, latency, startup, theirs, note)
