import ctypes
import gc
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from iree_core.hal import native
from iree_core.hal.buffers import Buffer
from iree_core.hal.commands import CommandBuffer
from iree_core.hal.cpu import data_cache_bytes
from iree_core.hal.device import Device
from iree_core.hal.executable import Executable
from iree_core.hal.recorder import Recorder
from tests.support.hal import CC, EXPENSIVE, Entry, one_dispatch, read_words, words
from tests.support.systems import LINUX, needs_fork, needs_proc, only_on_linux

CPUS = Device(2**20).num_threads
needs_two_cpus = pytest.mark.skipif(CPUS < 2, reason="needs two CPUs")


def threads():
    return set(os.listdir("/proc/self/task"))


def eventually(condition):
    for _ in range(2000):
        if condition():
            return True
        time.sleep(0.005)
    return False


def meeting():
    """A dispatch that succeeds only if two threads run it."""
    return one_dispatch(Entry.meet, (2, 1, 1), [0], [words(0, 2)], cost=EXPENSIVE)


@pytest.mark.parametrize("requested, expected", [(-1, 1), (0, 1), (1, 1), (10**30, CPUS)])
def test_the_thread_count_is_between_one_and_the_cpu_count(requested, expected):
    assert Device(requested).num_threads == expected


def test_the_system_tells_of_its_cpus_and_their_caches():
    assert 1 <= CPUS <= (len(os.sched_getaffinity(0)) if LINUX else os.cpu_count())
    sizes = [data_cache_bytes(level) for level in (1, 2)]
    assert sizes == [0, 0] or 16 << 10 <= sizes[0] < sizes[1] <= 64 << 20


@needs_two_cpus
@needs_proc
def test_workers_start_when_needed_sleep_when_idle_and_end_with_the_device(create):
    before = threads()
    cheap = create(one_dispatch(Entry.mark, (8, 1, 1), [], [words(0, 8)], cost=100), threads=2)
    cheap.execute([], [Buffer(32)])
    assert threads() <= before

    commands = create(meeting(), threads=2)
    commands.execute([], [Buffer(8)])
    (worker,) = threads() - before
    assert eventually(lambda: "sleeping" in Path(f"/proc/self/task/{worker}/status").read_text())
    commands.execute([], [Buffer(8)])

    del commands
    gc.collect()
    assert eventually(lambda: worker not in threads())


@needs_two_cpus
def test_independent_dispatches_run_at_the_same_time(create):
    recorder = Recorder()
    for side in 0, 1:
        recorder.dispatch(Entry.meet, (1, 1, 1), [side], [words(0, 2)], cost=EXPENSIVE, barrier=False)
    flags = Buffer(8)
    create(recorder, threads=2).execute([], [flags])
    assert read_words(flags) == [1, 1]


@needs_two_cpus
@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("child_runs", [True, False])
def test_a_forked_child_gets_its_own_workers(create, child_runs):
    commands = create(meeting(), threads=2)
    commands.execute([], [Buffer(8)])
    child = os.fork()
    if child == 0:
        status = 1
        try:
            if child_runs:
                commands.execute([], [Buffer(8)])
            del commands
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    commands.execute([], [Buffer(8)])


def test_threads_may_share_a_device(library):
    device, executable = Device(2, guard_pages=False), Executable(library)
    recording = one_dispatch(Entry.mark, (100, 1, 1), [], [words(0, 100)], cost=EXPENSIVE).finish()

    def run(_):
        commands, out = CommandBuffer(device, executable, recording), Buffer(400)
        for _ in range(500):
            commands.execute([], [out])
        return read_words(out)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [list(range(500, 50_500, 500))] * 4


@pytest.mark.parametrize("thread_count", [1, 2])
def test_kernels_flush_denormals_and_the_caller_does_not(create, thread_count):
    count, smallest_normal = 200_000, np.finfo(np.float32).tiny
    values = Buffer.from_array(np.full(count, smallest_normal))
    recorder = one_dispatch(Entry.halve, (count, 1, 1), [], [words(0, count)], cost=EXPENSIVE)
    create(recorder, thread_count).execute([], [values])
    assert not any(read_words(values))
    assert (smallest_normal * np.float32(0.5)).view(np.uint32) == 1 << 22


@pytest.fixture(scope="module")
def cpu_quota(tmp_path_factory):
    path = tmp_path_factory.mktemp("quota") / "quota.so"
    subprocess.run([*CC, "-shared", "-fPIC", native.DIRECTORY / "system_linux_quota.c", "-o", path], check=True)
    return ctypes.CDLL(path).hal_cpu_quota


@only_on_linux("control groups")
@pytest.mark.parametrize(
    "membership, files, cpus",
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 0),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("3:memory:/x\n2:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "150", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
        ("2:cpuset:/", {"cpu/cpu.cfs_quota_us": "100", "cpu/cpu.cfs_period_us": "100"}, 0),
        ("damaged", {"cpu.max": ""}, 0),
    ],
)
def test_the_tightest_quota_of_any_control_group_counts(cpu_quota, tmp_path, membership, files, cpus):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(bytes(tmp_path / "membership"), bytes(tmp_path)) == cpus
