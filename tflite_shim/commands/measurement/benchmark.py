"""All figures of one model, for both sides."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.oracle import NoOracle, Oracle, OracleCrash, OracleError
from tflite_shim.commands.measurement.startup import Startup, measure_startup
from tflite_shim.commands.measurement.timing import Race, race
from tflite_shim.file.paths import is_bundled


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
    signature: str | None


def benchmark(
    ours: Driver,
    oracle: Oracle | NoOracle,
    model: str,
    threads: int,
    invocation: Invocation,
    seconds: float,
    progress: Callable[[str], None],
) -> Benchmark:
    """`ours` has the model loaded."""
    progress("compiling")
    ours.run(invocation)
    progress("timing")
    latency, theirs, note = None, None, None
    program = ours.interpreter._interpreter.program
    if not program.can_compile:
        note = "TFLite cannot run a compiled module; give the .tflite file to see its figures too."
    elif isinstance(oracle, NoOracle):
        note = f"Note that {oracle}"
    else:
        try:
            oracle.call(Driver.load, model, threads)
            needs_genai = any(name.startswith("odml.update_") for name in program.interface.custom_operators)
            latency = race(ours, oracle, invocation, seconds)
            theirs = measure_startup(oracle.module, model, threads, invocation, needs_genai=needs_genai)
            if is_bundled(model):
                note = "TFLite opens no bundles, so its starts include receiving the model's bytes through a pipe."
        except RuntimeError as error:
            note = f"TFLite could not run the model: {error}"
    latency = latency or race(ours, None, invocation, seconds)
    progress("starting new processes")
    startup = measure_startup("tflite_shim", model, threads, invocation)
    shapes = tuple(value.shape for value in invocation.inputs.values())
    name = oracle.name if isinstance(oracle, Oracle) else None
    return Benchmark(model, shapes, threads, name, latency, startup, theirs, note, invocation.signature)


def race_signatures(
    ours: Driver, oracle: Oracle | None, invocations: Iterable[Invocation], seconds: float, note: Callable[[str], None]
) -> dict[str, Race]:
    """The latency of each signature that runs. Both sides have the model loaded."""
    races = {}
    for invocation in invocations:
        key = str(invocation.signature)
        try:
            try:
                races[key] = race(ours, oracle, invocation, seconds)
            except OracleError as error:
                note(f"TFLite could not run signature {key}: {error}")
                oracle = None if isinstance(error, OracleCrash) else oracle  # A new process has no model loaded.
                races[key] = race(ours, None, invocation, seconds)
        except (RuntimeError, ValueError) as error:
            note(f"signature {key} cannot run on seeded inputs: {error}")
    return races
