"""Races tflite-shim against the installed TFLite on any set of models, and can draw the result.

    python tools/benchmark.py FOLDER --threads 2 --chart speed.svg

A model is timed only if its answers match. It runs at its stored shapes, unless a manifest.json beside it has
{"FILE.tflite": {"resizes": [[SHAPE, ...], ...]}}, whose first set of shapes is then used.
"""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np

import tflite_shim
from tflite_shim import interpreter
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.measurement.driver import Driver
from tflite_shim.commands.measurement.invocations import invocation_for
from tflite_shim.commands.measurement.oracle import Oracle
from tflite_shim.commands.measurement.startup import measure_startup
from tflite_shim.commands.measurement.timing import race

ROW, LEFT, PLOT, TOP = 18, 260, 480, 46


def find_models(places: list[Path]) -> Iterator[Path]:
    for place in places:
        if place.suffix == ".txt":
            yield from (place.parent / line for line in place.read_text().split())
        else:
            yield from sorted(place.rglob("*.tflite")) if place.is_dir() else [place]


def input_shapes(model: Path) -> list[list[int]]:
    manifest = model.with_name("manifest.json")
    entries = json.loads(manifest.read_text()) if manifest.exists() else {}
    return next(iter(entries.get(model.name, {}).get("resizes", [])), [])


def measure(model: Path, oracle: Oracle, arguments: argparse.Namespace) -> float:
    """Prints a row of the table, and gives TFLite's time over ours."""
    path, shapes, threads = str(model), input_shapes(model), arguments.threads
    if not arguments.unchecked and not tflite_shim.compare(path, shapes=[shapes], num_threads=threads, speed=False):
        raise RuntimeError("the answers differ; see tflite-shim compare")
    ours = Driver(interpreter)
    ours.load(path, threads)
    oracle.call(Driver.load, path, threads)
    ports = Ports.of(ours.interpreter).resized(shapes)
    invocation = invocation_for(ports, ports.feeds(np.random.default_rng(0)))
    timed = race(ours, oracle, invocation, arguments.seconds)
    cells = [model.stem, f"{timed.ours.p50_ms:.3g}", f"{timed.tflite.p50_ms:.3g}", f"{timed.speedup:.2f}"]
    if arguments.startup:
        mine, theirs = (measure_startup(module, path, threads, invocation) for module in ("tflite_shim", oracle.module))
        cells += [f"{mine.first_ms:.0f}", f"{mine.warm_ms:.0f} / {theirs.warm_ms:.0f}"]
        cells += [f"{mine.peak_mib:.0f} / {theirs.peak_mib:.0f}"]
    print_row(cells)
    return timed.speedup


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def chart(speedups: dict[str, float], title: str) -> str:
    """Bars on a logarithmic axis, so that twice as fast and half as fast look alike."""
    low = min(-1, math.floor(math.log2(min(speedups.values()))))
    high = max(1, math.ceil(math.log2(max(speedups.values()))))
    width, height = LEFT + PLOT + 50, TOP + ROW * len(speedups) + 8

    def x(ratio: float) -> float:
        return round(LEFT + PLOT * (math.log2(ratio) - low) / (high - low), 1)

    parts = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    parts.append(f'<text x="8" y="18" font-size="14" font-weight="bold">{escape(title)}</text>')
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{height}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{TOP - 8}" text-anchor="middle">{tick:g}x</text>')
    for row, (name, ratio) in enumerate(sorted(speedups.items(), key=lambda item: -item[1])):
        y, (start, stop) = TOP + ROW * row, sorted([x(1), x(ratio)])
        colour = "#3b6fd4" if ratio >= 1 else "#c2362b"
        parts.append(f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{start}" y="{y + 2}" width="{stop - start:.1f}" height="{ROW - 5}" fill="{colour}"/>')
        parts.append(f'<text x="{stop + 5}" y="{y + 12}">{ratio:.2f}x</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="11" fill="#222">', *parts, "</svg>\n"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("places", nargs="+", type=Path, help="models, folders, or .txt lists of relative paths")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.7, help="how long to time each side")
    parser.add_argument("--startup", action="store_true", help="also measure new processes: time and memory")
    parser.add_argument("--unchecked", action="store_true", help="do not compare the answers first")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    arguments = parser.parse_args()
    models, speedups = list(find_models(arguments.places)), {}
    columns = ["Model", "Ours (ms)", "TFLite (ms)", "Speed-up"]
    columns += ["First start (ms)", "Warm start (ms), ours / TFLite", "Memory (MiB), ours / TFLite"] * arguments.startup
    print_row(columns)
    print_row(["---"] + ["---:"] * (len(columns) - 1))
    with Oracle() as oracle:
        for model in models:
            try:
                speedups[model.stem] = measure(model, oracle, arguments)
            except (RuntimeError, ValueError) as error:
                print(f"{model}: {error}", file=sys.stderr)
    if not speedups:
        sys.exit("no model was timed")
    mean, worst = statistics.geometric_mean(speedups.values()), min(speedups.values())
    median = statistics.median(speedups.values())
    title = f"Speed against {oracle.name}, {arguments.threads} thread(s)"
    print(
        f"\n{title}: geometric mean {mean:.2f}x, median {median:.2f}x, worst {worst:.2f}x, of {len(speedups)} models."
    )
    if arguments.chart:
        arguments.chart.write_text(chart(speedups, title))
    return int(len(speedups) < len(models))


if __name__ == "__main__":
    sys.exit(main())
