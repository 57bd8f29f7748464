"""Processes that lock their memory, close their descriptors, are short of memory, stall, or outlive an upgrade."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from iree_core.hal.cpu import host_architecture
from tests.support import api_models as models
from tests.support.api_models import sample
from tests.support.systems import not_on_windows, only_on_linux
from tflite_shim import Interpreter, cache

ROOT = Path(__file__).parents[2]
WEIGHTS = sample(70_000, 4)  # Enough to be mapped.
ANSWER = str(models.dense_result(np.ones((1, 4), np.float32), WEIGHTS).sum())
SERVE = """
import ctypes, os, sys, numpy as np
from tflite_shim import Interpreter
def serve(interpreter=None, batch=1):
    runner = (interpreter or Interpreter(sys.argv[1])).get_signature_runner()
    return runner(x=np.ones((batch, 4), np.float32))["y"][0].sum()
"""


@pytest.fixture
def path(tmp_path, cache_folder):
    (tmp_path / "model.tflite").write_bytes(models.dense(WEIGHTS))
    return tmp_path / "model.tflite"


@pytest.fixture
def serving(python, path):
    return lambda source, *arguments: python(SERVE + textwrap.dedent(source), path, *arguments)


@only_on_linux("mlockall")
def test_locked_memory(serving):
    present_and_future_pages_on_use = 1 | 2 | 4
    source = f"""
        from tflite_shim.runtime.loading import model_file
        model_file._CHECKED_AT_ONCE = 1 << 18
        print("refused" if ctypes.CDLL(None).mlockall({present_and_future_pages_on_use}) else serve())
    """
    if (cold := serving(source)) == "refused":
        pytest.skip("this user may not lock so much")
    assert cold == serving(source) == ANSWER


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_a_daemon_may_close_all_descriptors_and_use_their_numbers(serving, start):
    source = """
        import gc
        interpreter, unused = Interpreter(sys.argv[1]), Interpreter(sys.argv[1])
        serve(interpreter)
        os.closerange(3, 100)
        logs = [open(f"{number}.log", "wb", buffering=0) for number in range(20)]
        print(serve(interpreter, batch=2), serve(unused, batch=3))
        del interpreter, unused
        gc.collect()
        print(sum(log.write(b"x") for log in logs))
    """
    if start == "warm":
        serving("serve()")
    assert serving(source) == f"{ANSWER} {ANSWER}\n20"


@not_on_windows("way to print to a closed descriptor's successor")
def test_what_is_printed_to_a_closed_stream_lands_in_no_file(python, tmp_path):
    source = """
        import contextlib, os
        from iree_core.system.drafts import replacing
        os.closerange(0, 3)
        with replacing("saved") as stream:
            for descriptor in range(3):
                with contextlib.suppress(OSError):
                    os.write(descriptor, b"chatter")
            stream.write(b"weights")
    """
    python(source)
    assert (tmp_path / "saved").read_bytes() == b"weights"


@not_on_windows("shell that closes a stream")
def test_a_command_runs_without_standard_streams(path, tmp_path):
    command = [sys.executable, "-m", "tflite_shim", "run", path, "--output", tmp_path / "out.npz"]
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], check=True)
    assert (tmp_path / "out.npz").exists()


@only_on_linux("a limit on address space that it enforces")
@pytest.mark.parametrize("has_compiled", [False, True])
def test_a_compilation_without_room_raises_and_can_be_tried_again(serving, monkeypatch, has_compiled):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "0")
    source = f"""
        import resource
        if {has_compiled}:
            serve()
        _, unlimited = resource.getrlimit(resource.RLIMIT_AS)
        for spare in range(1, 1000, 3):
            with open("/proc/self/statm", "rb") as sizes:
                used = int(sizes.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), unlimited))
            try:
                Interpreter(sys.argv[2]).allocate_tensors()
                break
            except MemoryError:
                resource.setrlimit(resource.RLIMIT_AS, (unlimited, unlimited))
        print(1 < spare < 300)
    """
    assert serving(source, ROOT / "models/digits.tflite") == "True"


def start_compiling(path, action):
    """A process that has the model's lock, and is at `action`, once this returns."""
    source = f"""
import time
from iree_core.system import locks
locks._BEAT_SECONDS = 0.1
def at_the_compiler(event, details):
    if event == "import" and details[0] == "llvmlite":
        print(flush=True)
        {action}
sys.addaudithook(at_the_compiler)
print(serve())
"""
    command = [sys.executable, "-c", SERVE + source, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def test_a_stalled_compiler_holds_up_nobody(path, compiled, monkeypatch):
    monkeypatch.setattr("iree_core.system.locks.PATIENCE_SECONDS", 0.3)
    with start_compiling(path, "sys.stdin.read()") as stalled:
        Interpreter(path).allocate_tensors()
        assert (len(compiled), stalled.poll(), stalled.communicate()[0].strip()) == (1, None, ANSWER)


def test_a_compiler_at_work_keeps_its_turn(path, cache_folder):
    source = "while not os.path.exists(sys.argv[1] + '.seen'): pass"
    with start_compiling(path, source) as busy:
        (lock,) = cache_folder.glob(".*")
        os.utime(lock, (1000, 1000))
        while lock.stat().st_mtime == 1000 and busy.poll() is None:
            os.listdir(cache_folder)
        Path(f"{path}.seen").touch()
        assert busy.communicate()[0].strip() == ANSWER


def upgraded_while_running(path, before, addition, after):
    """What a process prints that runs on a copy of the packages, and adds to the compiler's source in between."""
    for package in ("tflite_shim", "iree_core"):
        shutil.copytree(ROOT / package, path.parent / package)
    upgrade = f"with open('iree_core/compiler/pipeline.py', 'ab') as file: file.write({addition!r})"
    command = [sys.executable, "-c", "\n".join([SERVE, before, upgrade, after]), path]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


@pytest.mark.parametrize(
    "before", ["interpreter = None", "interpreter = Interpreter(sys.argv[1])"], ids=["imported", "loaded"]
)
def test_a_process_that_outlives_an_upgrade_stores_nothing(path, before):
    after = """
from tflite_shim import cache
cache.clear()
print(serve(interpreter), [name for name in cache.entry_names("", "") if not name.endswith(cache.MODEL)])
"""
    assert upgraded_while_running(path, before, b"# The next release.", after) == f"{ANSWER} []"


def test_a_compiler_that_no_longer_fits_the_process_asks_for_a_restart(path):
    printed = upgraded_while_running(path, "", b"from iree_core.dtypes import NEXT_TYPE", "serve()")
    assert printed.endswith("since this process imported it, so it cannot compile. Restart it.")


def test_code_for_a_target_that_is_named_later_is_not_stored_for_the_first(path, monkeypatch):
    monkeypatch.delenv("TFLITE_SHIM_TARGET", raising=False)
    interpreter = Interpreter(path)
    cache.clear()
    monkeypatch.setenv("TFLITE_SHIM_TARGET", "aarch64" if host_architecture() == "aarch64" else "x86-64-v2")
    interpreter.allocate_tensors()
    assert cache.entry_names("", cache.MODULE) == cache.entry_names("", cache.WEIGHTS) == []
