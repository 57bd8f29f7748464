import os
import signal
import stat

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import run, sample
from tflite_shim import Interpreter, OpResolverType, cache

LARGE_WEIGHTS = sample(70_000, 4)
X = sample(1, 4)


def check(weights=models.WEIGHTS, **options):
    interpreter = Interpreter(model_content=models.dense(weights), **options)
    assert_array_equal(run(interpreter, X), models.dense_result(X, weights))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def test_a_second_interpreter_compiles_nothing_and_the_cache_is_private(compiled, cache_folder):
    check(), check(num_threads=2)
    assert len(compiled) == 1
    assert stat.S_IMODE(cache_folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in cache_folder.iterdir()} == {0o600}


def test_a_warm_start_is_silent_and_imports_neither_the_compiler_nor_the_reader(cache_folder, path, python):
    path.write_bytes(models.dense())
    run(Interpreter(path), X)
    source = """
        import sys
        from tflite_shim import Interpreter
        interpreter = Interpreter(sys.argv[1])
        interpreter.allocate_tensors()
        interpreter.invoke()
        interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        heavy = ("llvmlite", "iree_core.compiler", "iree_core.vmla", "tflite_shim.file.reader", "cffi", "flatbuffers")
        print([name for name in heavy if name in sys.modules])
    """
    assert python(source, path) == "[]"


def test_the_key_covers_the_resolver_the_target_the_cpu_and_the_compiler(compiled, monkeypatch):
    check(), check(experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    monkeypatch.setenv("TFLITE_SHIM_TARGET", "" if os.environ.get("TFLITE_SHIM_TARGET") else "host")
    check()
    for fingerprint in ("host_fingerprint", "compiler_fingerprint"):
        monkeypatch.setattr(cache, fingerprint, lambda: "other")
        check()
    assert len(compiled) == 5


def test_the_compiler_fingerprint_follows_edits(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    monkeypatch.setattr(cache.iree_core, "__file__", str(tmp_path / "__init__.py"))
    fingerprints = set()
    for source in ("a = 1", "a = 22"):
        (tmp_path / "kernels/new.py").write_text(source)
        fingerprints.add(cache.compiler_fingerprint.__wrapped__())
    assert len(fingerprints) == 2


@pytest.mark.parametrize("weights", [models.WEIGHTS, LARGE_WEIGHTS], ids=["small", "large"])
def test_a_changed_model_of_the_same_size_and_time_is_noticed(cache_folder, path, weights):
    for each in (weights, 2 * weights):
        path.write_bytes(models.dense(each))
        os.utime(path, (1000, 1000))
        assert_array_equal(run(Interpreter(path), X), models.dense_result(X, each))


@pytest.mark.parametrize("weights", [models.WEIGHTS, LARGE_WEIGHTS], ids=["small", "large"])
def test_changing_the_file_or_clearing_the_cache_after_loading_changes_nothing(cache_folder, path, weights):
    path.write_bytes(models.dense(weights))
    cold, warm = Interpreter(path), Interpreter(path)
    path.write_bytes(b"truncated")
    cache.clear()
    for interpreter in (cold, warm):
        assert_array_equal(run(interpreter, sample(2, 4)), models.dense_result(sample(2, 4), weights))
        assert_array_equal(interpreter.get_tensor(models.CONSTANT), weights)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-99] + b"\xff" * 4 + data[-95:]]
)
def test_damaged_entries_are_replaced(compiled, cache_folder, path, damage):
    path.write_bytes(models.dense(LARGE_WEIGHTS))
    run(Interpreter(path), X)
    intact = {entry: entry.read_bytes() for entry in cache_folder.iterdir()}
    for entry, data in intact.items():
        entry.write_bytes(damage(data))
    for _ in range(2):
        assert_array_equal(run(Interpreter(path), X), models.dense_result(X, LARGE_WEIGHTS))
    assert len(compiled) == 2
    assert all(entry.read_bytes() == data for entry, data in intact.items() if entry.suffix == ".model")


def test_an_entry_under_another_name_is_not_used(cache_folder):
    check(), check(2 * models.WEIGHTS)
    entries = sorted(cache_folder.iterdir(), key=lambda entry: entry.stat().st_size)
    entries[-1].write_bytes(entries[-2].read_bytes())
    check(), check(2 * models.WEIGHTS)


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(compiled, cache_folder, mode):
    check()
    before = set(cache_folder.iterdir())
    cache_folder.chmod(mode)
    check(), check(2 * models.WEIGHTS)
    assert (len(compiled), set(cache_folder.iterdir())) == (3, before)
    assert "other users can write" in cache.info().problem


def test_entries_that_others_can_write_or_own_are_not_used(compiled, cache_folder, monkeypatch):
    check()
    for entry in cache_folder.iterdir():
        entry.chmod(0o666)
    check()
    monkeypatch.setattr(os, "geteuid", lambda: cache_folder.stat().st_uid + 1)
    check()
    assert len(compiled) == 3


def test_a_cache_that_cannot_be_made_only_costs_time(cache_folder):
    cache_folder.write_text("a file is in the way")
    check()
    assert cache.info().problem


def test_a_full_disk_leaves_nothing_behind(cache_folder, monkeypatch):
    def write_until_full(module, stream, python_code):
        stream.write(b"half of a module")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tflite_shim.runtime.program.write_module", write_until_full)
    check()
    assert not list(cache_folder.iterdir())


def test_a_kill_during_a_write_leaves_no_entry_and_is_swept_up(cache_folder, python):
    source = """
        import os, signal
        from tflite_shim import cache
        cache.write_entry("a.tfsm", lambda f: (f.write(b"half"), f.flush(), os.kill(os.getpid(), signal.SIGKILL)))
    """
    python(source, status=-signal.SIGKILL)
    (leftover,) = cache_folder.iterdir()
    assert cache.open_entry("a.tfsm") is None
    os.utime(leftover, (1000, 1000))
    check()
    assert not leftover.exists()


def test_racing_processes_agree(cache_folder, path, python):
    path.write_bytes(models.dense())
    source = """
        import multiprocessing, sys, numpy as np
        from tflite_shim import Interpreter, cache
        import tflite_shim.runtime.compilation

        def work(number):
            if number % 4 == 3:
                cache.clear()
            return Interpreter(sys.argv[1]).get_signature_runner()(x=np.ones((1, 4), np.float32))["y"].sum()

        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(*set(pool.map(work, range(12), chunksize=1)))
    """
    assert float(python(source, path)) == models.dense_result(np.ones((1, 4))).sum()


def test_the_least_recently_used_entries_make_room(cache_folder, monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "350")
    for number, name in enumerate("abc"):
        cache.write_entry(f"{name}.tfsm", lambda stream: stream.write(bytes(100)))
        os.utime(cache_folder / f"shim-{name}.tfsm", (number, number))
    cache.open_entry("a.tfsm").close()
    cache.write_entry("d.tfsm", lambda stream: stream.write(bytes(100)))
    cache.write_entry("huge.tfsm", lambda stream: stream.write(bytes(400)))
    assert sorted(entry.stem for entry in cache_folder.iterdir()) == ["shim-a", "shim-c", "shim-d"]
    assert cache.info() == (str(cache_folder), 3, 300, 350, None)


def test_clear_removes_only_entries(cache_folder):
    assert (cache.info().entries, cache.clear()) == (0, 0)
    check()
    (cache_folder / "mine.tfsm").write_text("not an entry")
    assert cache.clear() == 2
    assert [entry.name for entry in cache_folder.iterdir()] == ["mine.tfsm"]
