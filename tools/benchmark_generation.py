"""Races text generation against LiteRT, on language models from litert-torch, and gives the limit that memory sets.

    python tools/benchmark_generation.py MODEL.tflite --threads 1

Every run is a new process that reads a prompt with the longest prefill signature and then decodes seeded tokens.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OURS, RIVAL = "tflite_shim", "ai_edge_litert"
CACHE_PREFIX = "kv_cache"
ROUNDS, PROMPTS, STEPS = 3, 3, 32
LEAST_CORRELATION = 0.98

Arrays = dict[str, Any]
Shapes = dict[str, dict[str, tuple[int, ...]]]
Call = Callable[[str, Arrays], Any]


class Figures(NamedTuple):
    prefill_ms: float
    decode_ms: float
    peak_mib: float
    start_ms: float


class Job(NamedTuple):
    package: str
    api: str
    path: str
    threads: int
    shapes: Shapes


def by_runners(job: Job) -> Call:
    interpreter = importlib.import_module(f"{job.package}.interpreter").Interpreter(job.path, num_threads=job.threads)
    runners = {key: interpreter.get_signature_runner(key) for key in job.shapes}
    cache = empty_cache(job)

    def call(key: str, feeds: Arrays) -> Any:
        results = runners[key](**feeds, **cache)
        cache.update((name, results[name]) for name in cache)
        return results.get("logits")

    return call


def by_buffers(job: Job) -> Call:
    options = importlib.import_module(f"{job.package}.options")
    model = importlib.import_module(f"{job.package}.compiled_model").CompiledModel.from_file(
        job.path, options=options.Options(cpu_options=options.CpuOptions(num_threads=job.threads))
    )
    present = {name: model.create_input_buffer_by_name("decode", name) for name in empty_cache(job)}
    for name, zeros in empty_cache(job).items():
        present[name].write(zeros)
    following = present
    if job.api == "two sets of buffers":
        following = {name: model.create_output_buffer_by_name("decode", name) for name in present}
    caches, names = [present, following], model.get_signature_list()
    inputs, outputs = (
        {key: {name: create(key, name) for name in names[key][side] if name not in present} for key in job.shapes}
        for side, create in [
            ("inputs", model.create_input_buffer_by_name),
            ("outputs", model.create_output_buffer_by_name),
        ]
    )
    vocabulary = int(model.get_output_tensor_details("decode")["logits"]["shape"][-1])

    def call(key: str, feeds: Arrays) -> Any:
        for name, value in feeds.items():
            inputs[key][name].write(value)
        model.run_by_name(key, inputs[key] | caches[0], outputs[key] | caches[1])
        caches.reverse()
        return outputs[key]["logits"].read(vocabulary, np.float32) if key == "decode" else None

    return call


APIS = {"buffers in place": by_buffers, "two sets of buffers": by_buffers, "signature runners": by_runners}


def empty_cache(job: Job) -> Arrays:
    shapes = job.shapes["decode"].items()
    return {name: np.zeros(shape, np.float32) for name, shape in shapes if name.startswith(CACHE_PREFIX)}


def generate(job: Job, launched: float) -> tuple[Figures, Any]:
    """Also gives the logits of the first step."""
    call, prefill = APIS[job.api](job), next(iter(job.shapes))
    length = job.shapes[prefill]["tokens"][1]
    tokens = np.random.default_rng(0).integers(100, 5000, (1, length + STEPS), np.int32)

    def step(key: str, start: int, end: int) -> tuple[float, Any]:
        feeds: Arrays = {"tokens": tokens[:, start:end].copy(), "input_pos": np.arange(start, end, dtype=np.int32)}
        if mask_shape := job.shapes[key].get("mask"):
            hidden = np.full(mask_shape, -np.inf, np.float32)
            feeds["mask"] = np.triu(hidden, start + 1)
        began = time.perf_counter()
        logits = call(key, feeds)
        return (time.perf_counter() - began) * 1e3, logits

    step(prefill, 0, length)
    _, logits = step("decode", length, length + 1)
    start_ms = (time.time() - launched) * 1e3
    decode_ms = statistics.median(step("decode", at, at + 1)[0] for at in range(length + 1, length + STEPS))
    prefill_ms = statistics.median(step(prefill, 0, length)[0] for _ in range(PROMPTS))
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Figures(prefill_ms, decode_ms, int(peak_kib) / 1024, start_ms), np.ravel(logits)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def signature_shapes(path: str) -> Shapes:
    """Of the longest prefill signature, and of decode."""
    interpreter = importlib.import_module(f"{RIVAL}.interpreter").Interpreter(path)
    shapes = {}
    for key in interpreter.get_signature_list():
        details = interpreter.get_signature_runner(key).get_input_details()
        shapes[key] = {name: tuple(each["shape"].tolist()) for name, each in details.items()}
    return {key: shapes[key] for key in (max(shapes, key=lambda key: shapes[key]["tokens"][1]), "decode")}


def reading_ms(size: int) -> float:
    """How long one core takes to read so many bytes."""
    memory = np.ones(size, np.uint8)
    return min(timeit.repeat(memory.max, number=1, repeat=9)) * 1e3


def race(path: Path, threads: int) -> None:
    shapes, size = in_new_process(signature_shapes, str(path)), path.stat().st_size
    jobs = [Job(package, api, str(path), threads, shapes) for api in APIS for package in (OURS, RIVAL)]
    cold, _ = in_new_process(generate, jobs[0], time.time())
    runs: dict[int, list[Figures]] = {}
    logits = []
    for number, job in list(enumerate(jobs)) * ROUNDS:
        figures, first_logits = in_new_process(generate, job, time.time())
        runs.setdefault(number, []).append(figures)
        logits.append(first_logits)
    agreement = np.corrcoef(logits)[-1]  # With LiteRT's runner.
    if min(agreement[::2]) < LEAST_CORRELATION:
        raise SystemExit(f"{path.name}: our logits differ from LiteRT's; see tflite-shim compare")

    print(f"\n{path.name}, {threads} thread(s); ours / LiteRT's.", end=" ")
    print(f"One core reads the file's {size / 2**20:.0f} MiB in {reading_ms(size):.1f} ms.", end=" ")
    print(f"Our first start takes {cold.start_ms:.0f} ms.\n")
    print("| API | Prefill (ms) | Decode (ms) | Peak memory (MiB) | Start (ms) |\n| --- | ---: | ---: | ---: | ---: |")
    for number, api in enumerate(APIS):
        ours, theirs = (np.median(runs[2 * number + side], axis=0) for side in range(2))
        print(f"| {api} | {' | '.join(f'{a:.4g} / {b:.4g}' for a, b in zip(ours, theirs, strict=True))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for path in arguments.models:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TFLITE_SHIM_CACHE"] = cache
            race(path, arguments.threads)


if __name__ == "__main__":
    main()
