"""Measures latency, start-up time and memory, beside TFLite's if one is installed."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.profile import print_profile
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.comparison.wording import busy_text, duration_text, shape_text
from tflite_shim.commands.inputs.datasets import gather
from tflite_shim.commands.inputs.feeding import Preprocessing
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.measurement import profiles
from tflite_shim.commands.measurement.benchmark import Benchmark, benchmark, race_signatures
from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.commands.measurement.invocations import invocation_for
from tflite_shim.commands.measurement.oracle import NoOracle, Oracle
from tflite_shim.commands.measurement.timing import Race
from tflite_shim.commands.subject import Subject
from tflite_shim.interpreter import Interpreter

SUMMARY = "measure latency, start-up and memory"
EXAMPLE = "tflite-shim bench model.tflite --threads 2 --profile"
_MOST_PROFILED_RUNS = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_one_invoke(parser)
    add = parser.add_argument
    add("--seconds", type=options.non_negative, default=1.0, help="how long to time each side (%(default)s)")
    add("--profile", action="store_true", help="list the time of each kind of dispatch, and of each one")
    add("--trace", metavar="FILE", type=options.output_file, help="write a trace that Perfetto opens")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    options.protect_files(itertools.chain([arguments.model], options.input_files(arguments)), [arguments.trace])
    keys = _signatures_to_time(arguments)
    driver, invocation = _load(arguments, keys[0] if keys else arguments.signature, terminal)
    with terminal.progress(arguments.model) as progress, contextlib.ExitStack() as stack:
        try:
            oracle: Oracle | NoOracle = stack.enter_context(Oracle())
        except NoOracle as absence:
            oracle = absence
        result = benchmark(driver, oracle, arguments.model, arguments.threads, invocation, arguments.seconds, progress)
        runs = min(result.latency.ours.calls, _MOST_PROFILED_RUNS)
        timings = profiles.profile(driver, invocation, runs) if arguments.profile or arguments.trace else []
        invocations = _seeded_invocations(driver, keys[1:], arguments.seed, progress)
        rival = oracle if isinstance(oracle, Oracle) and result.latency.tflite else None
        others = race_signatures(driver, rival, invocations, arguments.seconds, terminal.note)
    signatures = {keys[0]: result.latency, **others} if keys else {}
    if arguments.trace:
        arguments.trace.write_text(json.dumps(profiles.chrome_trace(timings)), encoding="utf-8")
    dispatches = profiles.dispatch_times(timings, runs) if arguments.profile else []
    if arguments.json:
        kinds = profiles.by_kind(dispatches)
        terminal.json({**vars(result), "signatures": signatures, "dispatch_kinds": kinds, "dispatches": dispatches})
        return 0
    subject = f"Signature {result.signature}, inputs" if result.signature else "Inputs"
    terminal.line(result.model, "bold")
    terminal.paragraph(f"{subject} {shape_text(result.input_shapes)}, {result.threads} thread(s)")
    _print_figures(result, terminal)
    if signatures:
        _print_signatures(signatures, str(result.oracle), terminal)
    if dispatches:
        print_profile(dispatches, terminal)
    return 0


def _load(arguments: argparse.Namespace, signature: str | None, terminal: Terminal) -> tuple[Driver, Invocation]:
    """Of many samples, the first is timed."""
    preprocessing = Preprocessing(arguments.mean, arguments.std, arguments.sample_rate, arguments.seed)
    subject = Subject.load(
        arguments.model, signature, arguments.shape, preprocessing, terminal.note, num_threads=arguments.threads
    )
    sample = next(iter(gather(options.given_inputs(arguments), subject.ports, split_batches=False)))
    feed = subject.feeder.feed(subject.feeder.open(sample.sources))
    return subject.driver, invocation_for(subject.ports, feed.values)


def _signatures_to_time(arguments: argparse.Namespace) -> list[str]:
    """All of several, the main graph's first, unless an option speaks of one graph."""
    if arguments.signature is not None or arguments.input or arguments.shape:
        return []
    loaded = Interpreter(arguments.model)
    ports = {key: Ports.of(loaded, key) for key in loaded.get_signature_list()}
    return sorted(ports, key=lambda key: (ports[key].may_use_files, ports[key].subgraph)) if len(ports) > 1 else []


def _seeded_invocations(
    driver: Driver, keys: Sequence[str], seed: int, progress: Callable[[str], None]
) -> Iterator[Invocation]:
    for key in keys:
        progress(f"compiling and timing {key}")
        ports = Ports.of(driver.interpreter, key)
        yield invocation_for(ports, ports.feeds(np.random.default_rng(seed)))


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
    terminal.paragraph("A start is a new process up to its first result; the first includes compiling.")
    if result.latency.speedup is not None:
        terminal.line(f"Speed: {result.latency.speedup:.2f}x TFLite's.", "bold")
    for note in filter(None, [busy_text(result.latency), result.note]):
        terminal.line(note, "yellow")


def _print_signatures(races: Mapping[str, Race], oracle: str, terminal: Terminal) -> None:
    rows = [[key, duration_text(race.ours.p50_ms)] for key, race in races.items()]
    columns = ["Median latency", "tflite-shim"]
    if any(race.tflite for race in races.values()):
        columns += [oracle, "Speed"]
        for row, race in zip(rows, races.values(), strict=True):
            row += [duration_text(race.tflite.p50_ms), f"{race.speedup:.2f}x"] if race.tflite else ["", ""]
    terminal.line()
    terminal.table(columns, rows)
    terminal.paragraph("--signature KEY gives all figures, and the profile, of another one.")
