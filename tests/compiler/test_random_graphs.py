"""Compiled code agrees with the NumPy kernels on random graphs. RANDOM_GRAPHS=START:STOP chooses other seeds."""

import os

import numpy as np
import pytest

from tests.support.random_graphs import random_case
from tests.support.random_idioms import OPERATORS
from tflite_shim.interpreter import Interpreter, OpResolverType

SEEDS = range(*map(int, os.environ.get("RANDOM_GRAPHS", "0:24").split(":")))


def run(interpreter, feeds):
    inputs = list(zip(interpreter.get_input_details(), feeds, strict=True))
    if any(tuple(details["shape"]) != feed.shape for details, feed in inputs):
        for details, feed in inputs:
            interpreter.resize_tensor_input(details["index"], feed.shape)
        interpreter.allocate_tensors()
    for details, feed in inputs:
        interpreter.set_tensor(details["index"], feed)
    interpreter.invoke()
    for details, feed in inputs:
        np.testing.assert_array_equal(interpreter.get_tensor(details["index"]), feed, "an input was overwritten")
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_code_matches_the_numpy_kernels(seed, monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_GUARD_PAGES", "1" if seed % 4 < 2 else "0")
    case = random_case(seed, OPERATORS)
    compiled = Interpreter(model_content=case.model, num_threads=1 + seed % 2)
    reference = Interpreter(model_content=case.model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    compiled.allocate_tensors()
    reference.allocate_tensors()
    for number, feeds in enumerate(case.rounds):
        results = zip(run(compiled, feeds), run(reference, feeds), case.tolerances, strict=True)
        for position, (got, want, tolerance) in enumerate(results):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            where = f"round {number}, output {position}"
            np.testing.assert_allclose(got.astype(np.float64), want, rtol=0, atol=tolerance * 1.001, err_msg=where)
