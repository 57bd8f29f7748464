"""Random graphs. RANDOM_GRAPHS=START:STOP chooses other seeds.

Each operator's code is held to its NumPy kernel on the very same operands, so that no drift has to be allowed for. The
graph as it is rewritten and fused is then held to those results.
"""

import os

import numpy as np
import pytest

from tests.support.random_graphs import cut_apart, exposed, random_case
from tests.support.random_idioms import OPERATORS
from tflite_shim.file.reader import read_model
from tflite_shim.interpreter import Interpreter, OpResolverType

SEEDS = range(*map(int, os.environ.get("RANDOM_GRAPHS", "0:24").split(":")))
MOVES = "CONCATENATION EXPAND_DIMS GATHER MAX_POOL_2D MIRROR_PAD PAD PADV2 REDUCE_MAX RESHAPE RESIZE_NEAREST_NEIGHBOR"
MOVES = f"{MOVES} STRIDED_SLICE TILE TRANSPOSE".split()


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
    return [np.asarray(interpreter.get_tensor(details["index"])) for details in interpreter.get_output_details()]


def allocated(data, **options):
    interpreter = Interpreter(model_content=data, **options)
    interpreter.allocate_tensors()
    return interpreter


def assert_close(got, want, tolerance, where):
    """Which of NaN and the infinities a result is depends on the order of a sum, but not whether it is finite."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), where
    finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), finite, where)
    excess = np.abs(got[finite].astype(np.float64) - want[finite]) - np.broadcast_to(tolerance, want.shape)[finite]
    assert (excess <= 0).all(), f"{where}: {excess.max()} past a tolerance of up to {np.max(tolerance)}"


def magnitude(values):
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def tolerance_of(operator, operands, result):
    """For one operator. Generated code rounds integers as XNNPACK does, and the NumPy kernels as the reference does."""
    if result.dtype.kind == "f":
        return (1e-3 if operator.name == "WHILE" else 1e-5) * max(map(magnitude, [result, *operands, np.ones(1)]))
    if operator.name == "RESIZE_BILINEAR":  # The reference kernel steps through the image in units of 1 / 1024.
        return 1 + max(result.shape[1:3]) // 4
    return 0 if operator.name in MOVES else 1


class OperatorByOperator:
    def __init__(self, data):
        self._graph, self._compiled = read_model(data).subgraphs[0], allocated(exposed(data))
        separate, self._sources = cut_apart(data)
        self._reference = allocated(separate, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        self._usual = {}

    def checked_outputs(self, feeds, label, is_usual):
        """Results that unusual feeds leave as they were keep the tolerance that they had."""
        graph, results = self._graph, run(self._compiled, feeds)
        values = dict(zip(self._sources, [*feeds, *results[len(graph.outputs) :]], strict=True))
        expected = iter(run(self._reference, [values[index] for index in self._sources]))
        for operator in graph.operators:
            operands = [values[index] for index in operator.inputs if index in values]
            for index, want in zip(operator.outputs, expected, strict=False):
                tolerance = tolerance_of(operator, operands, want)
                if is_usual:
                    self._usual[index] = want, tolerance
                tolerance = np.where(want == self._usual[index][0], self._usual[index][1], tolerance)
                got = values[index]
                if operator.name == "RESIZE_BILINEAR":  # Like XNNPACK, the code also blends neighbours of weight 0.
                    got = np.where(np.isfinite(got) | np.isfinite(operands[0]).all(), got, want)
                assert_close(got, want, tolerance, f"{label}, {operator.name} that makes tensor {index}")
        return results[: len(graph.outputs)]


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_code_matches_the_numpy_kernels(seed, monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_GUARD_PAGES", "1" if seed % 4 < 2 else "0")
    case = random_case(seed, OPERATORS)
    fused, separate = allocated(case.model, num_threads=1 + seed % 2), OperatorByOperator(case.model)
    usual = []
    for label, feeds in [*enumerate(case.rounds), *case.hostile.items()]:
        expected = separate.checked_outputs(feeds, f"round {label}", is_usual=label not in case.hostile)
        usual = usual if label in case.hostile else expected
        for position, (got, want) in enumerate(zip(run(fused, feeds), expected, strict=True)):
            tolerance = case.tolerances[position] * 1.001
            if label == "outliers" and tolerance:  # The bound holds only out of their reach.
                tolerance = np.where(want == usual[position], tolerance, np.inf)
            assert_close(got, want, tolerance, f"round {label}, output {position}")
