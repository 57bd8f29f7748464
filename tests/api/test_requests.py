"""Threads that share an interpreter get their own answers or an error, and never an error if they take turns."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tflite_shim import register_operator, unregister_operator

A, B, SUM, DIFFERENCE = range(4)


def two_ways(with_pause=False):
    b = ModelBuilder()
    operands = [b.input((1,)), b.input((1,))]
    b.output(*[b.op(name, operands, b.tensor((1,))) for name in ("ADD", "SUB")])
    if with_pause:
        b.output(b.custom_op("Pause", operands[:1], b.tensor((1,))))
    b.signature(inputs={"a": A, "b": B}, outputs={"sum": SUM})
    return b.build()


@pytest.fixture
def play(load):
    """Runs steps such as "1:a=5 2:invoke 1:sum", each on its numbered thread. Gives what they read or raised.

    The step "1:invoke&2:a=5" makes its second call while the first is running.
    """
    meanwhile = []

    def pause(inputs, options):
        if meanwhile:
            thread, action = meanwhile.pop().split(":")
            has_begun = threading.Event()
            threads[thread].submit(lambda: (has_begun.set(), perform(action)))
            has_begun.wait()
            time.sleep(0.1)
        return inputs[0]

    register_operator("Pause", lambda shapes, options: shapes, pause)
    interpreter = load(two_ways(with_pause=True))
    threads = {name: ThreadPoolExecutor(1) for name in "123"}

    def perform(action):
        name, _, value = action.partition("=")
        if name in "ab":
            return interpreter.set_tensor("ab".index(name), np.float32([value]))
        if name == "view":
            return interpreter.tensor(A)().fill(float(value))
        if name == "resize":
            interpreter.resize_tensor_input(A, [int(value)])
            return interpreter.allocate_tensors()
        if name == "call":
            return interpreter.get_signature_runner()(a=np.float32([value]), b=np.float32([0]))["sum"][0]
        if name == "invoke":
            return interpreter.invoke()
        return interpreter.get_tensor({"sum": SUM, "difference": DIFFERENCE}[name])[0]

    def run(script):
        seen = []
        for step in script.split():
            first, *meanwhile[:] = step.split("&")
            thread, action = first.split(":")
            try:
                seen.append(threads[thread].submit(perform, action).result())
            except RuntimeError as error:
                assert "its own interpreter" in str(error)
                seen.append(f"{step} refused")
            for each in threads.values():
                each.submit(int).result()
        return [each for each in seen if each is not None]

    yield run
    for thread in threads.values():
        thread.shutdown()
    unregister_operator("Pause")


@pytest.mark.parametrize(
    "script, seen",
    [
        ("1:a=1 2:a=2 1:invoke 2:invoke 2:sum", ["1:invoke refused", 2]),
        ("1:a=1 1:invoke 2:a=2 2:invoke 1:sum 2:sum", ["1:sum refused", 2]),
        ("1:a=1 1:invoke 1:sum 2:a=2 2:invoke 1:difference", [1, "1:difference refused"]),
        ("1:a=1 2:a=2 2:b=20 1:b=10 1:invoke 2:invoke", ["1:invoke refused", "2:invoke refused"]),
        ("1:view=1 2:view=2 1:invoke", ["1:invoke refused"]),
        ("1:a=1 2:resize=3 1:invoke", ["1:invoke refused"]),
        ("1:a=1 2:a=2 1:invoke 1:a=3 1:invoke 1:sum", ["1:invoke refused", 3]),
    ],
)
def test_a_lost_request_is_refused_once_threads_have_raced(play, script, seen):
    assert play("3:a=0 3:invoke&2:a=0 2:invoke " + script) == seen


@pytest.mark.parametrize(
    "script, seen",
    [
        ("1:a=1 1:invoke&2:a=2 2:invoke 1:sum 2:sum", ["1:sum refused", 2]),
        ("1:a=1 2:a=2 2:invoke&1:invoke 3:a=3 2:sum 3:invoke 2:sum", [2, "2:sum refused"]),
        ("1:a=1 1:invoke&2:a=2 1:sum 1:difference 1:invoke 1:sum", [1, 1, 2]),
        ("1:a=1 1:invoke&2:call=2 1:sum", ["1:sum refused"]),
        ("1:a=0 2:call=1&1:call=2 1:a=3 2:a=4 1:invoke 1:sum", [1, 4]),
        ("1:call=1&2:call=2 1:a=3 2:a=4 1:invoke 1:sum", [1, 4]),
        ("1:a=1 1:invoke&2:sum 1:invoke&3:invoke 1:a=3 2:a=4 1:invoke 1:sum", [4]),
    ],
)
def test_only_calls_that_overlap_prove_a_race(play, script, seen):
    assert play(script) == seen


def test_a_thread_that_comes_while_its_input_is_overwritten_is_refused(load, monkeypatch):
    interpreter, invokes, sleep = load(two_ways()), [], time.sleep

    def pause(seconds):
        has_begun = threading.Event()
        invokes.append(loser.submit(lambda: (has_begun.set(), interpreter.invoke())))
        has_begun.wait(), sleep(0.1)

    with ThreadPoolExecutor(1) as loser:
        loser.submit(interpreter.set_tensor, A, np.float32([1])).result()
        monkeypatch.setattr("tflite_shim.runtime.running.requests.time", SimpleNamespace(sleep=pause))
        interpreter.set_tensor(A, np.float32([2]))
        with pytest.raises(RuntimeError, match="its own interpreter"):
            invokes[0].result()


def test_threads_that_take_turns_with_whole_requests_never_pause(play, monkeypatch):
    monkeypatch.setattr("tflite_shim.runtime.running.requests.time", None)
    assert play("1:a=1 1:invoke 1:sum 2:a=2 3:invoke 1:sum 3:call=3 1:a=4 1:invoke 1:difference 2:a=5") == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_sequential_program_may_run_any_step_on_any_thread(play, seed):
    rng, values, result = random.Random(seed), {"a": 0, "b": 0}, 0
    play("1:invoke")
    for number in range(300):
        thread, name = rng.choice("123"), rng.choice(["a", "b", "view", "call", "invoke", "sum"])
        seen = play(f"{thread}:{name}={number}")
        values |= {"a": number} if name in ("a", "view", "call") else {"b": number} if name == "b" else {}
        values |= {"b": 0} if name == "call" else {}
        result = sum(values.values()) if name in ("call", "invoke") else result
        assert seen == ([result] if name in ("call", "sum") else [])


def test_threads_that_race_freely_get_no_wrong_answer_after_their_first_refusal(load):
    interpreter, refused = load(two_ways()), threading.Event()

    def wrong_answers(value):
        wrong = rounds = 0
        while rounds < 300:
            was_refused = refused.is_set()
            rounds += was_refused
            with contextlib.ExitStack() as on_error, contextlib.suppress(RuntimeError):
                on_error.callback(refused.set)
                interpreter.set_tensor(A, np.float32([value]))
                interpreter.invoke()
                wrong += interpreter.get_tensor(SUM)[0] != value and was_refused
                on_error.pop_all()
        return wrong

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(wrong_answers, [1, 2, 3])) == [0, 0, 0]


@pytest.mark.parametrize(
    "script, seen",
    [
        ("1:a=1 2:invoke 1:sum 1:a=2 3:invoke 1:sum", [1, 2]),
        ("1:a=1 2:invoke 3:sum 2:a=2 1:invoke 1:sum 1:difference", [1, 2, 2]),
        ("1:a=1 2:b=10 3:invoke 1:sum 2:difference", [11, -9]),
        ("1:a=1 1:invoke 1:sum 2:a=2 2:invoke 2:sum 1:a=3 1:invoke 1:difference", [1, 2, 3]),
        ("1:a=1 1:invoke 1:sum 2:a=2 2:invoke 1:sum", [1, 2]),
        ("1:a=1 1:invoke 1:sum 2:a=2 1:invoke 1:difference", [1, 2]),
        ("1:b=10 2:a=1 2:invoke 2:sum 3:a=2 3:invoke 3:sum", [11, 12]),
        ("1:resize=2 1:resize=1 2:a=1 2:invoke 1:sum", [1]),
    ],
)
def test_requests_may_take_turns_and_pass_from_thread_to_thread(play, script, seen):
    assert play(script) == seen
