"""Runs the executor from C alone, as exported libraries do."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from iree_core.hal import native
from iree_core.hal.recorder import Binding, Parameter, Recorder
from tests.support.hal import CC, EXPENSIVE, Entry, words
from tests.support.systems import needs_elf_tools

pytestmark = needs_elf_tools

WORDS = 64
GRID = (WORDS, 1, 1)


def driver_recording():
    """Every kind of command; `driver.c` knows the results."""
    recorder = Recorder()
    top, end = recorder.new_label(), recorder.new_label()
    counts = Binding(3, 16, 12)
    recorder.fill(words(2, WORDS), 0)
    recorder.fill(counts, 0)
    for axis, count in enumerate(GRID):
        recorder.fill(Binding(3, counts.offset + 4 * axis, 1), count)
    recorder.place(top)
    forward = [Binding(0, 0, 4 * WORDS), words(1, WORDS)]
    recorder.dispatch(Entry.reverse_increment, GRID, [], forward, cost=EXPENSIVE)
    recorder.dispatch(Entry.mark, (4, 4, 4), [], [words(2, WORDS)], cost=EXPENSIVE, barrier=False)
    recorder.dispatch(Entry.use_scratch, GRID, [Parameter(1)], [], scratch=Parameter(2), barrier=False)
    recorder.copy(words(1, WORDS), words(0, WORDS))
    recorder.dispatch(Entry.reverse_increment, counts, [], forward, cost=EXPENSIVE)
    recorder.copy(words(1, WORDS), words(0, WORDS))
    recorder.dispatch(Entry.count_down, (1, 1, 1), [], [words(3, 1), Binding(3, 4, 1, writes=True)])
    recorder.jump_if_zero(Binding(3, 4, 1), end)
    recorder.jump(top)
    recorder.place(end)
    recorder.dispatch(Entry.fail_at, GRID, [Parameter(0)], [], cost=EXPENSIVE, failure="failed as asked")
    return recorder.finish()


def run_driver(folder, compiler, launcher=()):
    for name in (*native.EXECUTOR_SOURCES, *native.EXECUTOR_HEADERS):  # Shows that the two lists are complete.
        shutil.copy(native.DIRECTORY / name, folder)
    (folder / "recording").write_bytes(driver_recording())
    flags = ["-std=c11", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-I.", "-Wl,--wrap=pthread_create"]
    sources = [Path(__file__).with_name("driver.c"), *native.EXECUTOR_SOURCES]
    subprocess.run([*compiler, *flags, *sources, "-o", "driver"], cwd=folder, check=True)
    # A damaged recording can ask for gigabytes of scratch; refusing is quicker than shadowing them.
    limits = "allocator_may_return_null=1:max_allocation_size_mb=16"
    environment = os.environ | {"ASAN_OPTIONS": limits, "TSAN_OPTIONS": limits}
    command = [*launcher, "./driver", "recording"]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_executor_is_clean_under_sanitizers(tmp_path, sanitizers):
    compiler = [*CC, f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    # Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
    launcher = ["setarch", "-R"] if subprocess.run("setarch -R true", shell=True).returncode == 0 else []
    probe = subprocess.run([*compiler, "-xc", "-", "-o", tmp_path / "probe"], input=b"int main(void) { return 0; }")
    if probe.returncode or subprocess.run([*launcher, tmp_path / "probe"]).returncode:
        pytest.skip(f"-fsanitize={sanitizers} does not work here")
    run_driver(tmp_path, compiler, launcher)


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")), reason="needs AArch64 tools"
)
def test_the_executor_runs_on_aarch64(tmp_path):
    run_driver(tmp_path, ["aarch64-linux-gnu-gcc", "-O1", "-static"], ["qemu-aarch64"])
