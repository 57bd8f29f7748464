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
from tflite_shim import Interpreter, register_operator, unregister_operator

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


def test_fork_after_use(load):
    weights, x = sample(64, 256), sample(512, 256)
    interpreter = load(models.dense(weights), num_threads=2)
    expected = run(interpreter, x)
    assert succeeds_in_a_child(lambda: assert_array_equal(run(interpreter, x), expected))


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
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(2):  # Through the module, and then in the steady state.
            interpreter.set_tensor(0, np.int32([0]))
            interpreter.set_tensor(1, np.int32([0]))
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
                interpreter.invoke()
            assert_array_equal(run(interpreter, np.int32([0]), np.int32([3])), [12])
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_dropped_interpreter_is_freed_without_the_garbage_collector(load):
    gc.disable()
    try:
        interpreter = load(models.dense())
        run(interpreter, sample(1, 4))
        interpreter.get_tensor(models.HIDDEN)
        parts = [
            weakref.ref(each)
            for each in (interpreter._interpreter.main.steady, interpreter._interpreter.main.inputs[0].ref)
        ]
        del interpreter
        assert [part() for part in parts] == [None, None]
    finally:
        gc.enable()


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
