import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.hal.cpu import host_architecture
from iree_core.system.files import Folder
from tests.support import api_models as models
from tests.support.api_models import run, sample
from tflite_shim import Interpreter, OpResolverType, cache
from tflite_shim.runtime.loading import keys

MOST_WARM_MODULES = 66
LARGE_WEIGHTS = sample(70_000, 4)
X = sample(1, 4)


def check(weights=models.WEIGHTS, **options):
    interpreter = Interpreter(model_content=models.dense(weights), **options)
    assert_array_equal(run(interpreter, X), models.dense_result(X, weights))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def test_a_second_interpreter_compiles_nothing(compiled):
    check(), check(num_threads=2)
    assert len(compiled) == 1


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
        print(sum(name.startswith(("tflite_shim", "iree_core")) for name in sys.modules))
    """
    python(source, path)  # It may store the compiler's fingerprint.
    heavy, ours = python(source, path).splitlines()
    assert heavy == "[]"
    assert int(ours) <= MOST_WARM_MODULES, "each costs 0.1 ms of every start: import a new one where it is used"


def test_the_key_covers_the_resolver_the_target_the_cpu_and_the_compiler(compiled, monkeypatch):
    monkeypatch.delenv("TFLITE_SHIM_TARGET", raising=False)
    check(), check(experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    monkeypatch.setattr(keys, "host_fingerprint", lambda: "other")
    check()
    monkeypatch.setattr(keys.imported_sources(), "fingerprint", "other")
    monkeypatch.setattr(keys, "_was_upgraded_with", lambda module_count: False)
    check()
    monkeypatch.setenv("TFLITE_SHIM_TARGET", "aarch64" if host_architecture() == "aarch64" else "x86-64-v2")
    check()
    assert len(compiled) == 5
    monkeypatch.setattr(keys, "host_fingerprint", lambda: "a third")
    check()
    assert len(compiled) == 5, "code for a named target serves any CPU"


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
    compiled.clear()  # Its graph keeps the copy mapped, and Windows lets no mapped file be written.
    gc.collect()
    intact = {entry: entry.read_bytes() for entry in cache_folder.iterdir()}
    for entry, data in intact.items():
        entry.write_bytes(damage(data))
    for _ in range(2):
        assert_array_equal(run(Interpreter(path), X), models.dense_result(X, LARGE_WEIGHTS))
    assert len(compiled) == 1
    assert all(entry.read_bytes() == data for entry, data in intact.items() if entry.suffix == ".model")


def test_an_entry_under_another_name_is_not_used(cache_folder):
    check(), check(2 * models.WEIGHTS)
    entries = sorted(cache_folder.iterdir(), key=lambda entry: entry.stat().st_size)
    entries[-1].write_bytes(entries[-2].read_bytes())
    check(), check(2 * models.WEIGHTS)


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
    assert {entry.suffix for entry in cache_folder.iterdir()} <= {cache.SOURCES}


def test_a_kill_during_a_write_leaves_no_entry_and_is_swept_up(cache_folder, python):
    source = """
        import os
        from tflite_shim import cache
        cache.write_entry("a.tfsm", lambda f: (f.write(b"half"), f.flush(), os._exit(9)))
    """
    python(source, status=9)
    (leftover,) = cache_folder.iterdir()
    assert cache.open_entry("a.tfsm") is None
    check()
    assert not leftover.exists()


def test_racing_processes_agree(cache_folder, path):
    path.write_bytes(models.dense(LARGE_WEIGHTS))
    source = """if True:
        import sys, numpy as np
        from tflite_shim import Interpreter, cache
        for _ in range(4):
            print(Interpreter(sys.argv[1]).get_signature_runner()(x=np.ones((1, 4), np.float32))["y"].sum())
            cache.clear()
    """
    command = [sys.executable, "-Werror", "-c", source, path]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    answers = [float(line) for child in children for line in child.communicate()[0].split()]
    assert answers == [models.dense_result(np.ones((1, 4)), LARGE_WEIGHTS).sum()] * 12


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
    entries = len(list(cache_folder.iterdir()))
    (cache_folder / "mine.tfsm").write_text("not an entry")
    assert cache.clear() == entries >= 2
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
    assert not list(cache_folder.glob(".*"))


def test_a_large_folder_is_not_listed_for_each_entry_and_still_keeps_its_limit(cache_folder, monkeypatch):
    listings, names = [], Folder.names
    monkeypatch.setattr(Folder, "names", lambda folder: listings.append(folder) or names(folder))
    monkeypatch.setattr(cache, "_MOST_LISTED_AFRESH", 4)
    monkeypatch.setattr(cache, "_SECONDS_PER_LISTED_FILE", 1000)
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "200")
    for number in range(60):
        listings.clear()
        cache.write_entry(name := f"{number:02}{cache.MODULE}", lambda stream: stream.write(bytes(10)))
        assert name in cache.entry_names("", cache.MODULE)
    assert not listings
    assert sorted(cache.entry_names("", "")) == sorted(path.name[5:] for path in cache_folder.glob("shim-*.tfsm"))
    assert cache.info().size == 200
