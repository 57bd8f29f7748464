"""Races `tflite_shim.generation` against Google's litert-lm, and gives the limit that memory sets.

    python tools/benchmark_generation.py MODEL.litertlm --threads 1

Every run is a new process. Prefill is the time to the first token of a new prompt, and decode that of each later one.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iree_core.system.usage import peak_resident_bytes

ROUNDS, PROMPTS, STEPS = 3, 3, 32
SENTENCE = "The river town had a mill, a bridge and a market where farmers sold apples. "
ENDING = "The river town"  # A model goes on repeating, rather than stop.

Complete = Callable[[str, int], str]


class Figures(NamedTuple):
    prefill_ms: float
    decode_ms: float
    peak_mib: float
    start_ms: float


def ours(path: Path, threads: int, cache: str) -> Complete:
    os.environ["TFLITE_SHIM_CACHE"] = cache
    from tflite_shim.generation import LanguageModel

    model = LanguageModel(path, threads)

    def complete(text: str, count: int) -> str:
        answer = "".join(model.complete(text, max_tokens=count, temperature=0))
        if model.usage.tokens_written < count:
            raise SystemExit(f"{path.name} stopped after {model.usage.tokens_written} tokens; try other --sentences")
        return answer

    return complete


def theirs(path: Path, threads: int, cache: str) -> Complete:
    import litert_lm

    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    engine = litert_lm.Engine(str(path), backend=litert_lm.Backend.CPU(thread_count=threads), cache_dir=cache)
    options = {"apply_prompt_template": False, "sampler_config": litert_lm.SamplerConfig(top_k=1)}

    def complete(text: str, count: int) -> str:
        with engine.create_session(max_output_tokens=count, **options) as session:
            session.run_prefill([text])
            return session.run_decode().texts[0]

    return complete


def measure(load: Callable[..., Complete], arguments: tuple[Path, int, str], story: str, launched: float) -> Figures:
    """No two prompts start alike, so neither side can keep one's cache for the next."""
    complete = load(*arguments)
    complete(story, 1)
    start_ms = (time.time() - launched) * 1e3

    def median_ms(count: int) -> float:
        prompts = (f"{number}{count}. {story}" for number in range(PROMPTS))
        return statistics.median(timeit.repeat(lambda: complete(next(prompts), count), number=1, repeat=PROMPTS)) * 1e3

    prefill_ms = median_ms(1)
    return Figures(prefill_ms, (median_ms(1 + STEPS) - prefill_ms) / STEPS, peak_resident_bytes() / 2**20, start_ms)


def reading_ms(size: int) -> float:
    """How long one core takes to read so many bytes."""
    memory = np.ones(size, np.uint8)
    return min(timeit.repeat(memory.max, number=1, repeat=9)) * 1e3


def race(path: Path, threads: int, story: str, cache: str) -> None:
    def in_new_process(load: Callable[..., Complete]) -> Figures:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, load, (path, threads, cache), story, time.time()).result()

    first, *rounds = [[in_new_process(ours), in_new_process(theirs)] for _ in range(1 + ROUNDS)]
    size, cells = path.stat().st_size, [*np.median(rounds, axis=0).T, [side.start_ms for side in first]]
    print(f"\n{path.name}, {threads} thread(s); ours / litert-lm's.", end=" ")
    print(f"One core reads the file's {size / 2**20:.0f} MiB in {reading_ms(size):.1f} ms.\n")
    print("| Prefill (ms) | Decode (ms) | Peak memory (MiB) | Warm start (ms) | First start (ms) |")
    print("| ---: " * len(cells) + "|")
    print(f"| {' | '.join(f'{own:.4g} / {rival:.4g}' for own, rival in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sentences", type=int, default=14, help="in the prompt, of about 17 tokens each")
    arguments = parser.parse_args()
    for path in arguments.bundles:
        with tempfile.TemporaryDirectory() as cache:
            race(path, arguments.threads, SENTENCE * arguments.sentences + ENDING, cache)


if __name__ == "__main__":
    main()
