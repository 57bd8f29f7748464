import os
import platform
import signal
import stat
import subprocess
import sys
import tempfile
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import run, sample
from tflite_shim import Interpreter, OpResolverType, cache
from tflite_shim.runtime.loading import keys

LARGE_WEIGHTS = sample(70_000, 4)
X = sample(1, 4)


def check(weights=models.WEIGHTS, **options):
    interpreter = Interpreter(model_content=models.dense(weights), **options)
    assert_array_equal(run(interpreter, X), models.dense_result(X, weights))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def modes(folder):
    return stat.S_IMODE(folder.stat().st_mode), {stat.S_IMODE(entry.stat().st_mode) for entry in folder.iterdir()}


def test_a_second_interpreter_compiles_nothing(compiled):
    check(), check(num_threads=2)
    assert len(compiled) == 1


def test_the_default_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("TFLITE_SHIM_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    check()
    assert modes(tmp_path / ".cache/tflite-shim") == (0o700, {0o600})


@pytest.mark.parametrize("file_mode, is_shared", [(0o644, os.geteuid() == 0), (0o600, False)])
def test_only_root_shares_entries_and_only_of_a_model_that_all_may_read(cache_folder, path, file_mode, is_shared):
    path.write_bytes(models.dense(LARGE_WEIGHTS))
    path.chmod(file_mode)
    umask = os.umask(0o022)
    try:
        run(Interpreter(path), X)
    finally:
        os.umask(umask)
    assert modes(cache_folder)[1] == {0o644 if is_shared else 0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="changes its user")
def test_a_folder_that_root_has_warmed_serves_another_user_and_says_what_it_lacks(python, monkeypatch):
    source = """
        import os, sys, warnings, numpy as np
        from tflite_shim import Interpreter, cache
        from tests.support import api_models as models
        content = models.dense(models.sample(300, 4))
        if sys.argv[1] == "serve":
            os.seteuid(65534)
        Interpreter(model_content=content).allocate_tensors()
        print("llvmlite" in sys.modules, cache.info().problem)
        if sys.argv[1] == "serve":
            with warnings.catch_warnings(record=True) as caught:
                for name in "ab":
                    cache.write_entry(name + cache.MODULE, lambda stream: stream.write(b"x"))
            print(len(caught), "Permission denied" in str(caught[0].message))
    """
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("TFLITE_SHIM_CACHE", f"{folder}/cache")
        assert python("import os; os.umask(0o22)\n" + textwrap.dedent(source), "warm") == "True None"
        assert python(source, "serve") == "False None\n1 True"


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
    monkeypatch.delenv("TFLITE_SHIM_TARGET", raising=False)
    check(), check(experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for fingerprint in ("host_fingerprint", "compiler_fingerprint"):
        monkeypatch.setattr(keys, fingerprint, lambda: "other")
        check()
    monkeypatch.setenv("TFLITE_SHIM_TARGET", "aarch64" if platform.machine() == "aarch64" else "x86-64-v2")
    check()
    assert len(compiled) == 5
    monkeypatch.setattr(keys, "host_fingerprint", lambda: "a third")
    check()
    assert len(compiled) == 5, "code for a named target serves any CPU"


def test_the_compiler_fingerprint_follows_content_and_not_times(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    monkeypatch.setattr(keys.iree_core, "__file__", str(tmp_path / "__init__.py"))

    def fingerprint(source, seconds):
        (tmp_path / "kernels/new.py").write_text(source)
        os.utime(tmp_path / "kernels/new.py", (seconds, seconds))
        return keys.compiler_fingerprint.__wrapped__()

    assert fingerprint("a = 1", 1000) == fingerprint("a = 1", 2000) != fingerprint("a = 2", 2000)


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
    with pytest.warns(RuntimeWarning, match="other users .*can write") as caught:
        check(), check(2 * models.WEIGHTS)
    assert (len(compiled), set(cache_folder.iterdir()), len(caught)) == (3, before, 1)
    assert cache.info().problem in str(caught[0].message)


def test_entries_that_others_can_write_or_own_are_not_used(compiled, cache_folder, monkeypatch):
    check()
    for entry in cache_folder.iterdir():
        entry.chmod(0o666)
    check()
    if os.geteuid() == 0:
        os.chown(cache_folder, 12345, 12345)
    monkeypatch.setattr(os, "geteuid", lambda: cache_folder.stat().st_uid + 1)
    with pytest.warns(RuntimeWarning, match="belongs to another user"):
        check()
    assert len(compiled) == 3


def test_a_cache_that_cannot_be_made_only_costs_time(cache_folder):
    cache_folder.write_text("a file is in the way")
    with pytest.warns(RuntimeWarning, match="Not a directory"):
        check(LARGE_WEIGHTS)
    assert cache.info().problem == "Not a directory"


def test_a_full_disk_leaves_nothing_behind(cache_folder, monkeypatch):
    def write_until_full(module, stream, python_code):
        stream.write(b"half of a module")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tflite_shim.runtime.loading.program.write_module", write_until_full)
    with pytest.warns(RuntimeWarning, match="No space left"):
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
        import tflite_shim.runtime.loading.compilation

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


def test_a_models_copy_gives_way_to_its_compiled_entries(compiled, cache_folder, path, monkeypatch):
    path.write_bytes(models.dense().ljust(2 << 20, b"\0"))
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", str((2 << 20) + 4096))
    for _ in range(3):
        assert_array_equal(run(Interpreter(path), X), models.dense_result(X))
    assert len(compiled) == 1


def test_a_model_beyond_the_limit_runs_and_is_reported(cache_folder, monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "100000")
    with pytest.warns(RuntimeWarning, match="TFLITE_SHIM_CACHE_BYTES"):
        check(sample(9000, 4, seed=5))


def test_a_symbolic_variant_is_found_whatever_size_comes_first(compiled):
    warming = Interpreter(model_content=models.binary())
    for shape in [(2, 3), (4, 5)]:
        run(warming, sample(*shape), sample(*shape))
    for shapes in ([(7, 3)], [(2, 3), (2, 9)], [(6, 6), (8, 3)]):
        interpreter = Interpreter(model_content=models.binary())
        for shape in shapes:
            assert_array_equal(run(interpreter, sample(*shape), sample(*shape)), 2 * sample(*shape))
    assert len(compiled) == 2


def test_a_refusal_is_cached_so_that_a_warm_baked_batch_needs_no_compiler(cache_folder, path, python):
    path.write_bytes(models.reshaped((1, 4)))
    source = """
        import sys, numpy as np
        from tflite_shim import Interpreter
        interpreter = Interpreter(sys.argv[1])
        interpreter.resize_tensor_input(0, [int(sys.argv[2]), 2, 2])
        interpreter.allocate_tensors()
        print(interpreter.get_output_details()[0]["shape"], "iree_core.compiler" in sys.modules)
    """
    assert [python(source, path, batch) for batch in (2, 5)] == ["[2 4] True", "[5 4] False"]


def test_processes_that_start_together_compile_once(cache_folder, path):
    path.write_bytes(models.dense(LARGE_WEIGHTS))
    source = "import sys, tflite_shim as t; t.Interpreter(sys.argv[1]).allocate_tensors()"
    source += "; print('llvmlite' in sys.modules)"
    children = [subprocess.Popen([sys.executable, "-c", source, path], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(child.communicate()[0].strip() for child in children) == [b"False", b"False", b"True"]
    assert not list(cache_folder.glob("*.lock"))
