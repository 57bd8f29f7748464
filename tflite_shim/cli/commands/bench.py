"""Measures latency, start-up time and memory, beside TFLite's if one is installed."""

from __future__ import annotations

import argparse
import contextlib
import json
from collections.abc import Sequence

from tflite_shim.cli import options
from tflite_shim.cli.terminal import Terminal
from tflite_shim.comparison.wording import duration_text, shape_text
from tflite_shim.measurement import profiles
from tflite_shim.measurement.benchmark import Benchmark, benchmark
from tflite_shim.measurement.oracle import NoOracle, Oracle

SUMMARY = "measure latency, start-up and memory"
EXAMPLE = "tflite-shim bench model.tflite --threads 2 --profile"
_MOST_PROFILED_RUNS = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_one_invoke(parser)
    add = parser.add_argument
    add("--seconds", type=options.non_negative, default=1.0, help="how long to time each side (%(default)s)")
    add("--profile", action="store_true", help="list the time of each dispatch, under its operators' names")
    add("--trace", metavar="FILE", type=options.output_file, help="write a trace that Perfetto opens")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    driver, _, step = options.load_invoke(arguments, terminal)
    with terminal.progress(arguments.model) as progress, contextlib.ExitStack() as stack:
        try:
            oracle: Oracle | NoOracle = stack.enter_context(Oracle())
        except NoOracle as absence:
            oracle = absence
        result = benchmark(driver, oracle, arguments.model, arguments.threads, step, arguments.seconds, progress)
        runs = min(result.latency.ours.calls, _MOST_PROFILED_RUNS)
        timings = profiles.profile(driver, step, runs) if arguments.profile or arguments.trace else []
    if arguments.trace:
        arguments.trace.write_text(json.dumps(profiles.chrome_trace(timings)))
    dispatches = profiles.dispatch_times(timings, runs) if arguments.profile else []
    if arguments.json:
        terminal.json({**vars(result), "dispatches": dispatches})
        return 0
    terminal.line(f"{result.model}, inputs {shape_text(result.input_shapes)}, {result.threads} thread(s)", "bold")
    _print_figures(result, terminal)
    if dispatches:
        _print_dispatches(dispatches, terminal)
    return 0


def _print_figures(result: Benchmark, terminal: Terminal) -> None:
    sides = {"tflite-shim": (result.latency.ours, result.startup)}
    if result.latency.tflite and result.tflite_startup:
        sides[str(result.oracle)] = result.latency.tflite, result.tflite_startup
    titles = ["Latency, best", "Latency, median", "Latency, 90%", "Latency, 99%", "First start", "Warm start"]
    columns = []
    for latency, start in sides.values():
        times = latency.min_ms, latency.p50_ms, latency.p90_ms, latency.p99_ms, start.first_ms, start.warm_ms
        columns.append([*map(duration_text, times), f"{start.peak_mib:.0f} MiB"])
    terminal.table(["", *sides], zip([*titles, "Peak memory"], *columns, strict=True))
    terminal.line("A start is a new process up to its first result; the first includes compiling.")
    if result.latency.speedup is not None:
        terminal.line(f"Speed: {result.latency.speedup:.2f}x TFLite's.", "bold")
    if result.note:
        terminal.line(result.note, "yellow")


def _print_dispatches(dispatches: Sequence[profiles.DispatchTime], terminal: Terminal) -> None:
    terminal.line()
    terminal.table(
        ["Operators", "Calls", "Time", "Share", "GMAC/s"],
        (
            [
                f"{each.operators} (NumPy)" if each.on_numpy else each.operators,
                f"{each.calls:g}",
                duration_text(each.microseconds / 1e3),
                f"{each.share:.1%}",
                f"{each.gmacs:.1f}" if each.gmacs else "",
            ]
            for each in dispatches
        ),
    )
