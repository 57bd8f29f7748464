"""A signal's handler may raise anywhere. Whatever is called afterwards must be right."""

import itertools
import linecache
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import CONSTANT, HIDDEN, WEIGHTS, X, Y, dense_result, run, sample
from tflite_shim import Interpreter, OpResolverType
from tflite_shim.compiled_model import CompiledModel, TensorBuffer
from tflite_shim.runtime.running import executor, signature_calls

LARGE = 16_384  # Rows of an input that trades buffers.
WATCHED = ("<vm>", "tflite_shim", "buffers.py", "commands.py", "module.py")
UNWATCHED = ("loading", "cache.py", "paths.py", "test")  # They make objects, and change none that is in use.

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # From finalisers.


class Late(BaseException):
    pass


def interrupted(action, steps):
    """Whether `action` took more than so many steps, and so met an exception."""

    def trace(frame, event, argument):
        nonlocal steps
        path = frame.f_code.co_filename
        tail = path[max(path.rfind("tflite_shim"), path.rfind("iree_core"), 0) :]
        if not any(part in tail for part in WATCHED) or any(part in tail for part in UNWATCHED):
            return None
        # Leaving a `with` block is reported as its first line again, and no real signal comes before `__exit__`.
        steps -= event == "line" and not linecache.getline(path, frame.f_lineno).lstrip().startswith("with ")
        if steps == -1:
            steps -= 1
            raise Late
        return trace

    sys.settrace(trace)
    try:
        action()
    except Late:
        pass
    finally:
        sys.settrace(None)
    return steps < 0


def requests(make, call, expect):
    """A maker of fresh subjects, each a function that makes a request of so many rows and checks its answer."""

    def fresh():
        subject, seeds = make(), itertools.count()

        def request(rows):
            x = sample(rows, 4, seed=next(seeds) % 3)
            assert np.array_equal(call(subject, x), expect(x))

        return request

    return fresh


def interpreter_of(content):
    return lambda: Interpreter(model_content=content)


def through_runner(interpreter, x):
    return interpreter.get_signature_runner()(x=x)["y"]


def reading_back(interpreter, x):
    through_runner(interpreter, x)
    interpreter.set_tensor(X, x + 1)
    return np.hstack([interpreter.get_tensor(Y), interpreter.get_tensor(HIDDEN)])


def through_buffers(model, x):
    y = np.zeros((len(x), 3), np.float32)
    model.run_by_index(0, *([TensorBuffer.create_from_host_memory(each)] for each in (x, y)))
    return y


def through_kept_buffers(subject, x):
    model, kept = subject
    model.resize_input_tensor(0, x.shape)
    if len(x) not in kept:
        kept[len(x)] = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs, outputs = kept[len(x)]
    inputs[0].write(x)
    model.run_by_index(0, inputs, outputs)
    return outputs[0].read((len(x), 3), np.float32)


def from_fresh_state(interpreter, x):
    interpreter.resize_tensor_input(1, (len(x), 2))
    run(interpreter, x[:, :2])
    interpreter.reset_all_variables()
    return run(interpreter, x[:, :2]) + run(interpreter, x[:, :2])


def nonzeros(interpreter, x):
    return run(interpreter, x[:, 0] > 0)


def in_another_rank(interpreter, x):
    return run(interpreter, *[x.reshape(*[1] * (len(x) % 4), -1)] * 2).reshape(x.shape)


DENSE = models.dense()
SUBJECTS = {
    "invoke": requests(interpreter_of(DENSE), run, dense_result),
    "runner": requests(interpreter_of(DENSE), through_runner, dense_result),
    "reading back": requests(
        interpreter_of(DENSE), reading_back, lambda x: np.hstack([dense_result(x), x @ WEIGHTS.T])
    ),
    "host memory": requests(lambda: CompiledModel.from_buffer(DENSE), through_buffers, dense_result),
    "kept buffers": requests(lambda: (CompiledModel.from_buffer(DENSE), {}), through_kept_buffers, dense_result),
    "baked batch": requests(interpreter_of(models.reshaped((1, 4), (1, 4))), run, np.square),
    "state": requests(interpreter_of(models.recurrent()), from_fresh_state, lambda x: 3 * x[:, :2]),
    "data": requests(interpreter_of(models.where()), nonzeros, lambda x: np.argwhere(x[:, 0] > 0)),
    "variants": requests(interpreter_of(models.binary()), in_another_rank, lambda x: 2 * x),
}
# The requests before, the one that is interrupted, and those after.
STORIES = {
    "growing": ([2, 3, 3], 12, [3, 12]),
    "returning": ([9, 2, 3, 2, 3], 2, [2, 3]),
    "steady": ([2, 3, 3], 3, [3]),
}


def check_every_step(fresh, before, during, after):
    for steps in itertools.count():
        request = fresh()
        for rows in before:
            request(rows)
        if not interrupted(lambda: request(during), steps):  # noqa: B023
            break
        for rows in after[:: 1 if steps % 2 else -1] * 2:
            request(rows)
    assert steps > 5


@pytest.mark.parametrize(
    "subject, story",
    [
        *itertools.product(["invoke", "runner", "kept buffers"], STORIES),
        *itertools.product(["baked batch", "variants", "data"], ["returning"]),
        *itertools.product(["host memory", "reading back", "state"], ["steady"]),
    ],
)
def test_an_exception_at_any_step_leaves_later_requests_right(monkeypatch, subject, story):
    monkeypatch.setattr(signature_calls, "_LEAST_HANDED_OVER", 0)
    monkeypatch.setattr(signature_calls, "_LEAST_HANDED_OVER_IN_ALL", 30)
    monkeypatch.setattr(executor, "MAX_ARENAS", 2)
    check_every_step(SUBJECTS[subject], *STORIES[story])


def test_an_exception_while_an_input_trades_buffers():
    check_every_step(SUBJECTS["invoke"], [LARGE, LARGE], LARGE, [LARGE])


def test_an_exception_while_a_constant_is_set_leaves_one_value_everywhere(load):
    x = sample(1, 4)
    for steps in itertools.count(step=3):
        interpreter = load(DENSE, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        run(interpreter, x), interpreter.get_tensor(HIDDEN)
        if not interrupted(lambda: interpreter.set_tensor(CONSTANT, WEIGHTS + 1), steps):  # noqa: B023
            break
        weights = interpreter.get_tensor(CONSTANT)
        assert_array_equal(run(interpreter, x), dense_result(x, weights))
        assert_array_equal(interpreter.get_tensor(HIDDEN), x @ weights.T)
    assert steps > 20
