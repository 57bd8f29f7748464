"""Threads, forks, signals and memory."""

import contextlib
import gc
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import X, Y, run, sample
from tests.support.systems import needs_fork, needs_proc, only_on_linux
from tflite_shim import Interpreter, OpResolverType, register_operator, unregister_operator

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def succeeds_in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            check()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_runner_calls_from_several_threads_each_get_their_own_answer():
    runner = Interpreter(model_content=models.dense(), num_threads=2).get_signature_runner()
    inputs = [sample(1 + number % 7 * 500, 4, seed=number) for number in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(lambda x: runner(x=x), inputs), strict=True):
            assert_array_equal(result["y"], models.dense_result(x))


def test_interleaved_calls_never_tear_a_tensor(load):
    interpreter = load(models.dense())

    def work(number):
        x = np.full((1000 * number, 4), number, np.float32)
        for _ in range(100):
            with contextlib.suppress(ValueError, RuntimeError):  # Another thread has resized in between.
                run(interpreter, x)
                y = interpreter.get_tensor(Y)
                assert len(y) in (1, 1000, 2000, 3000)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, (1, 2, 3)))
    assert_array_equal(run(interpreter, sample(5, 4)), models.dense_result(sample(5, 4)))


def test_concurrent_invokes_all_count(load):
    interpreter = load(models.recurrent())
    interpreter.set_tensor(0, np.float32([[1, 2]]))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: [interpreter.invoke() for _ in range(2000)], range(3)))
    assert_array_equal(interpreter.get_tensor(2), [[6000, 12000]])


@needs_fork
def test_fork_after_use(load):
    weights, x = sample(64, 256), sample(512, 256)
    interpreter = load(models.dense(weights), num_threads=2)
    expected = run(interpreter, x)
    assert succeeds_in_a_child(lambda: assert_array_equal(run(interpreter, x), expected))


@needs_fork
def test_fork_while_another_thread_invokes(load):
    parent, inside, may_leave = os.getpid(), threading.Event(), threading.Event()

    def wait(inputs, options):
        inside.set()
        assert os.getpid() != parent or may_leave.wait(60)
        return inputs

    register_operator("Wait", lambda shapes, _: shapes, wait)
    interpreter, x = load(models.custom("Wait")), sample(2, 3)
    unregister_operator("Wait")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, interpreter, x)
        assert inside.wait(60)
        succeeded = succeeds_in_a_child(lambda: assert_array_equal(run(interpreter, 2 * x), -2 * x))
        may_leave.set()
    assert succeeded
    assert_array_equal(running.result(), -x)


def test_ctrl_c_stops_an_endless_loop(load):
    interpreter = load(models.counting_loop())
    for _ in range(2):  # Through the module, and then in the steady state.
        interpreter.set_tensor(0, np.int32([0]))
        interpreter.set_tensor(1, np.int32([0]))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            interpreter.invoke()
        assert_array_equal(run(interpreter, np.int32([0]), np.int32([3])), [12])


def test_a_dropped_interpreter_is_freed_without_the_garbage_collector(load):
    gc.disable()
    try:
        interpreter = load(models.dense())
        run(interpreter, sample(1, 4))
        interpreter.get_tensor(models.HIDDEN)
        parts = [
            weakref.ref(each)
            for each in (interpreter._interpreter.main.plan.commands, interpreter._interpreter.main.inputs[0].ref)
        ]
        del interpreter
        assert [part() for part in parts] == [None, None]
    finally:
        gc.enable()


@needs_proc
def test_memory_stays_flat_over_resizes_and_interpreters(load):
    model, rng = models.dense(), np.random.default_rng(0)
    interpreter = load(model)

    def churn(resizes, interpreters):
        for batch in rng.integers(1, 3000, resizes).tolist():
            run(interpreter, np.ones((batch, 4), np.float32))
            interpreter.tensor(X)()
        for _ in range(interpreters):
            load(model, num_threads=2).invoke()
        gc.collect()
        return resident_bytes(), len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count("\n")

    before, after = churn(200, 50), churn(3000, 1000)
    assert all(np.subtract(after, before) < (4 << 20, 3, 30))


@pytest.fixture
def model_path(tmp_path, monkeypatch, cache_folder):
    """A model that every process has to compile."""
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "0")
    (tmp_path / "model.tflite").write_bytes(models.dense())
    return tmp_path / "model.tflite"


SERVE = """
import atexit, ctypes, os, signal, sys, threading, time, numpy as np
from tflite_shim import Interpreter
def serve(batch=1):
    return Interpreter(sys.argv[1]).get_signature_runner()(x=np.ones((batch, 4), np.float32))["y"].sum()
"""
ANSWER = str(models.dense_result(np.ones((1, 4), np.float32)).sum())


@pytest.mark.parametrize(
    "source",
    [
        "atexit.register(lambda: print(serve()))",
        "threading.Thread(target=lambda: (threading.main_thread().join(), print(serve()))).start()",
    ],
)
def test_compiling_after_the_main_thread_has_ended(model_path, python, source):
    assert python(SERVE + source, model_path) == ANSWER


@only_on_linux("this restriction")
def test_compiling_where_no_writable_memory_may_become_code(model_path, python):
    set_mdwe, refuse_exec_gain = 65, 1
    source = f"print(serve() if ctypes.CDLL(None).prctl({set_mdwe}, {refuse_exec_gain}, 0, 0, 0) == 0 else 'old')"
    if (printed := python(SERVE + source, model_path)) == "old":
        pytest.skip("needs Linux 6.3")
    assert printed == ANSWER


@needs_fork
def test_compiling_in_children_that_are_forked_while_the_parent_compiles(model_path, python):
    source = """
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
thread, children = threading.Thread(target=serve), []
thread.start()
for delay in (0.02, 0.05, 0.1):
    time.sleep(delay)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(int(serve(2) != 2 * serve(1)))
    children.append(child)
print([os.waitpid(child, 0)[1] for child in children])
"""
    assert python(SERVE + source, model_path) == "[0, 0, 0]"


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_REF"])
def test_numpys_error_settings_change_nothing(cache_folder, load, resolver):
    weights = np.resize(np.float32([1e-42, 3e38, 1e-30, 1]), (2100, 4))
    with np.errstate(all="raise"):
        interpreter = load(models.dense(weights), experimental_op_resolver_type=OpResolverType[resolver])
        assert_array_equal(run(interpreter, np.float32([[1e-9, 0, 1e-20, 2]])), np.full((1, 2100), -4))


def test_without_the_compiler_a_tflite_file_gets_advice(model_path, python):
    printed = python(SERVE + "sys.modules['llvmlite'] = None; serve()", model_path, status=1)
    assert "pip install llvmlite" in printed.splitlines()[-1]


@pytest.mark.parametrize("module", ["tflite_shim.file.reader", "iree_core.hal.profiling"])
@needs_fork
def test_a_fork_waits_for_an_import_that_was_put_off(model_path, python, module):
    source = f"""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
begun, parent = threading.Event(), os.getpid()
def dawdle(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith("{module.replace(".", "/")}.py") and os.getpid() == parent:
        begun.set()
        time.sleep(0.3)
sys.addaudithook(dawdle)
def work():
    interpreter = Interpreter(sys.argv[1])
    interpreter.get_tensor_details(), interpreter.allocate_tensors(), interpreter.profile()
threading.Thread(target=work).start()
assert begun.wait(20)
if not (child := os.fork()):
    signal.alarm(20)
    work()
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert python(SERVE + source, model_path) == "0"
