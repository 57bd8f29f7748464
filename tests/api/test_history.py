"""An answer never depends on what came before: long random sequences of calls, held against fresh interpreters."""

import copy
import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import run, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter

LARGE = 70_000  # Rows of an input that trades buffers instead of being copied aside.


def folded_batch():
    """A batch of 2 folds into the last axis and happens to broadcast. Any other must run sample by sample."""
    b = ModelBuilder()
    negated = b.op("NEG", [b.input((1, 1))], b.tensor((1, 1)))
    flat = b.op("RESHAPE", [negated, b.constant([1, -1])], b.tensor((1, 1)))
    b.output(b.op("ADD", [flat, b.constant([[1.0, 2.0]])], b.tensor((1, 2))))
    return b.build()


def difference_squared():
    b = ModelBuilder()
    difference = b.op("SUB", [b.input((2, 3)), b.input((2, 3))], b.tensor((2, 3)))
    b.output(b.op("SQUARE", [difference], b.tensor((2, 3))))
    return b.build()


def positions_of_nonzeros():
    b = ModelBuilder()
    negated = b.op("NEG", [b.input((4,))], b.tensor((4,)))
    b.output(b.op("WHERE", [negated], b.tensor((1, 1), "int64", signature=(-1, 1))))
    return b.build()


def row_counts(*counts, width):
    return [[(count, *width)] for count in counts]


# The model, an intermediate tensor, and the shapes to try, of which some are refused.
SUBJECTS = {
    "dense": (models.dense, 1, [*row_counts(0, 1, 2, 17, LARGE, LARGE + 1, width=[4]), [(2, 5)], [(3, 2, 4)]]),
    "baked": (lambda: models.reshaped((1, 4)), 1, [*row_counts(0, 1, 2, 3, 50, width=[2, 2]), [(1, 3, 2)], [(4,)]]),
    "folded": (folded_batch, 1, row_counts(1, 2, 3, 4, width=[1])),
    "broadcast": (difference_squared, 2, [[(a, 3), (b, 3)] for a, b in itertools.product([1, 2, 5, LARGE], repeat=2)]),
    "data": (positions_of_nonzeros, 1, row_counts(0, 1, 4, 9, LARGE, width=[])),
}


def outcome(interpreter, values, hidden):
    try:
        return run(interpreter, *values), interpreter.get_tensor(hidden)
    except RuntimeError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("subject", SUBJECTS)
def test_any_sequence_of_calls_gives_the_answers_of_a_fresh_interpreter(cache_folder, monkeypatch, subject, seed):
    make, hidden, choices = SUBJECTS[subject]
    content, rng = make(), random.Random(seed)
    interpreter, expected = Interpreter(model_content=content), {}
    result = interpreter.get_output_details()[0]["index"]
    for _ in range(120):
        shapes, seeds = rng.choice(choices), [rng.randrange(2) for _ in choices[0]]
        for _ in range(rng.choice([1, 1, 4])):  # Later rounds change one input.
            seeds[rng.randrange(len(seeds))] ^= 1
            values = [sample(*shape, seed=each) for shape, each in zip(shapes, seeds, strict=True)]
            if (key := repr((shapes, seeds))) not in expected:
                with monkeypatch.context() as cold:
                    cold.setenv("TFLITE_SHIM_CACHE", str(cache_folder / repr(shapes)))
                    expected[key] = outcome(Interpreter(model_content=content), values, hidden)
            if isinstance(expected[key], str):
                assert outcome(interpreter, values, hidden) == expected[key]
                continue
            run(interpreter, *values)
            match rng.randrange(12):
                case 0:
                    interpreter.reset_all_variables()
                    interpreter.invoke()
                case 1:
                    interpreter.profile()
                case 2:
                    interpreter = copy.deepcopy(interpreter)
                case 3:
                    interpreter.set_tensor(0, values[0] + 1)
                case 4:
                    interpreter.tensor(0)()[...] = 7
                case 5:
                    interpreter.set_tensor(0, values[0] + 1)
                    interpreter.invoke()
                    interpreter.set_tensor(0, np.asfortranarray(values[0]))
                    interpreter.invoke()
            assert_array_equal(interpreter.get_tensor(result), expected[key][0], strict=True)
            assert_array_equal(interpreter.get_tensor(hidden), expected[key][1], strict=True)


@pytest.mark.parametrize("rows", [3, LARGE])
def test_a_steady_invoke_does_not_go_through_the_module(load, monkeypatch, rows):
    interpreter, x = load(models.dense()), sample(rows, 4)
    for _ in range(6):
        run(interpreter, x)
    monkeypatch.setattr("iree_core.hal.commands.CommandBuffer.execute", None)
    for seed in range(3):
        x = sample(rows, 4, seed=seed)
        assert_array_equal(run(interpreter, x), models.dense_result(x))
