"""Threads that share an interpreter get their own answers, or an error."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.builder import ModelBuilder

A, B, SUM, DIFFERENCE = range(4)


def two_ways():
    b = ModelBuilder()
    operands = [b.input((1,)), b.input((1,))]
    b.output(*[b.op(name, operands, b.tensor((1,))) for name in ("ADD", "SUB")])
    return b.build()


@pytest.fixture
def play(load):
    """Runs steps such as "1:a=5 2:invoke 1:sum", each on its numbered thread. Gives what they read or raised."""
    interpreter = load(two_ways())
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
        if name == "invoke":
            return interpreter.invoke()
        return interpreter.get_tensor({"sum": SUM, "difference": DIFFERENCE}[name])[0]

    def run(script):
        seen = []
        for step in script.split():
            thread, action = step.split(":")
            try:
                seen.append(threads[thread].submit(perform, action).result())
            except RuntimeError as error:
                assert "its own interpreter" in str(error)
                seen.append(f"{step} refused")
        return [each for each in seen if each is not None]

    yield run
    for thread in threads.values():
        thread.shutdown()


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
def test_a_lost_request_is_refused(play, script, seen):
    assert play("1:invoke 1:invoke " + script) == seen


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
