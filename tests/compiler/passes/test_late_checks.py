"""A check on an extent that data decides is made even if nothing else uses that extent."""

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.differential import BUILTIN, LiteRT
from tests.support.flex import flex
from tests.support.modules import Compiled

X = np.arange(6, dtype=np.float32)


def reshaped_and_back(g, x, numbers):
    between = g.op("RESHAPE", [x, numbers], g.tensor((2, 3)))
    return g.op("RESHAPE", [between, g.constant([6])], g.tensor((6,)))


def reshaped_for_nothing(g, x, numbers):
    g.op("RESHAPE", [x, numbers], g.tensor((2, 3)))
    return g.op("NEG", [x], g.tensor((6,)))


def model_of(compute, in_branch):
    """In a branch, even the result goes unused."""
    b = ModelBuilder()
    x, numbers, flag = b.input((6,)), b.input((2,), "int32"), b.input((), "bool")
    if not in_branch:
        b.output(compute(b, x, numbers))
        return b.build()
    branch = b.subgraph()
    branch.output(compute(branch, branch.input((6,)), branch.input((2,), "int32")))
    b.op("IF", [flag, x, numbers], b.tensor((6,)), then_subgraph_index=branch.index, else_subgraph_index=branch.index)
    b.output(b.op("ABS", [x], b.tensor((6,))))
    return b.build()


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize("compute", [reshaped_and_back, reshaped_for_nothing])
def test_a_bad_shape_is_refused_as_litert_refuses_it(compute, in_branch, reference):
    data = model_of(compute, in_branch)
    good, bad = ([X, np.array(numbers, np.int32), np.array(True)] for numbers in ([3, 2], [4, 2]))
    ours, theirs = Compiled(data, reference=reference), LiteRT(data, BUILTIN)
    np.testing.assert_array_equal(ours.run(good)[0], theirs.run(good)[0])
    for side in (ours, theirs):
        with pytest.raises(RuntimeError, match="num_input_elements != num_output_elements"):
            side.run(bad)


def test_an_axis_is_checked_where_the_result_does_not_depend_on_it():
    b = ModelBuilder()
    b.output(flex(b, "Roll", [b.input((6,)), b.constant([0]), b.input((1,), "int32")]))
    ours = Compiled(b.build())
    np.testing.assert_array_equal(ours.run([X, np.array([-1], np.int32)])[0], X)
    with pytest.raises(RuntimeError, match="axis 1 is out of range for rank 1"):
        ours.run([X, np.array([1], np.int32)])
