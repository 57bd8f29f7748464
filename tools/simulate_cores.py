"""Estimates what 4, 8 and 16 cores gain on some models: `python -m tools.simulate_cores MODELS`.

Each command is timed on one thread. A dispatch's time is divided equally among its workgroups, which go to whichever
core is free, in the jobs that the executor would form. So this shows too few workgroups and serial stretches, but not
the cores' contest for memory.
"""

import argparse
import heapq
import math
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iree_core.compiler.emit.recording import jobs_of, label_of
from iree_core.compiler.ir import dims
from iree_core.compiler.machine.costs import LEAST_SHARED_PS
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.commands import Copy, Dispatch, Fill
from iree_core.compiler.schedule.steps import Segment, walk_steps
from tests.support.modules import Compiled
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry
from tools.benchmark import find_models, input_shapes

CORES = (4, 8, 16)
_JOINING_NS = 1000  # For workers to enter a job, and the caller to see them leave.
_RUNS = 7


class Task(NamedTuple):
    name: str
    nanoseconds: float
    workgroups: int = 1
    estimate: int = 0  # The compiler's, from which the executor decides whether to share a job.


class Job(NamedTuple):
    """Tasks that may run side by side. The times are those of one of its `calls`."""

    tasks: list[Task]
    calls: int

    def nanoseconds(self, cores: int) -> float:
        tasks = self.tasks
        if (
            cores == 1
            or sum(t.workgroups for t in tasks) == 1
            or sum(t.estimate for t in tasks) < LEAST_SHARED_PS / 1000
        ):
            return self.calls * sum(task.nanoseconds for task in tasks)
        ends = [0.0] * cores
        for task in tasks:
            for _ in range(task.workgroups):
                heapq.heapreplace(ends, ends[0] + task.nanoseconds / task.workgroups)
        return self.calls * (max(ends) + _JOINING_NS)


def timings(model: Compiled) -> dict[str, list[tuple[float, int]]]:
    """By label and in order, the least time of one call of each command, and its number of calls."""
    rng = np.random.default_rng(0)
    inputs = model.entry.graph.inputs
    model.run([rng.uniform(0, 1 + (x.dtype.kind != "f"), x.type.static_shape).astype(x.dtype) for x in inputs])
    runs = []
    for _ in range(_RUNS):
        with model.device.profile() as profile:
            model.call("", model.inputs, model.outputs, model.state)
        runs.append(profile.commands)
    found = defaultdict(list)
    for same in zip(*runs, strict=True):
        found[same[0].label].append((min(each.nanoseconds / each.calls for each in same), same[0].calls))
    return found


def measured_jobs(path: Path) -> list[Job]:
    data, request = path.read_bytes(), Request(shapes=tuple(map(tuple, input_shapes(path))) or None)
    times = timings(Compiled(data, request, guard_pages=False))
    steps = walk_steps(plan(import_entry(read_model(data), request), Target.host()).steps)
    jobs = []
    for commands in (job for step in steps if isinstance(step, Segment) for job in jobs_of(step)):
        tasks, calls = [], 0
        for command in commands:
            count = math.prod(map(dims.estimate, command.workgroups)) if isinstance(command, Dispatch) else 1
            waiting = times[label_of(command) or "copy"]
            if count and waiting and isinstance(command, Dispatch | Copy | Fill):
                nanoseconds, calls = waiting.pop(0)
                is_dispatch = isinstance(command, Dispatch)
                name = type(command.kernel if is_dispatch else command).__name__
                tasks.append(Task(name, nanoseconds, count, dims.estimate(command.cost) if is_dispatch else 0))
        jobs += [Job(tasks, calls)] if tasks else []
    return jobs


def losses(jobs: list[Job], cores: int) -> str:
    """The kernels that lose most against perfect sharing, as shares of the whole time."""
    lost, total = Counter[str](), sum(job.nanoseconds(cores) for job in jobs)
    for job in jobs:
        lost[max(job.tasks, key=lambda task: task.nanoseconds).name] += (
            job.nanoseconds(cores) - job.nanoseconds(1) / cores
        )
    return ", ".join(f"{name} {time / total:.0%}" for name, time in lost.most_common(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="+", type=Path, help="model files, folders or .txt lists")
    parser.add_argument("--least-ms", type=float, default=2.0, help="leave faster models out of the means")
    arguments = parser.parse_args()
    print(
        f"| Model | 1 core (ms) | {' | '.join(map(str, CORES))} | Lost on {CORES[-1]} |\n{'| --- ' * (3 + len(CORES))}|"
    )
    counted = []
    for path in find_models(arguments.places):
        jobs = measured_jobs(path)
        alone, *shared = (sum(job.nanoseconds(cores) for job in jobs) / 1e6 for cores in (1, *CORES))
        gains = [alone / each for each in shared]
        counted += [gains] if alone >= arguments.least_ms else []
        print(
            f"| {path.stem} | {alone:.3f} | {' | '.join(f'{gain:.1f}' for gain in gains)} | {losses(jobs, CORES[-1])} |"
        )
    means = (f"{statistics.geometric_mean(gains):.2f}" for gains in zip(*counted, strict=True))
    print(f"| Mean of {len(counted)} | | {' | '.join(means)} | |")


if __name__ == "__main__":
    main()
