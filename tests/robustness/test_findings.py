"""One test for each kind of fault that fuzzing and stress runs have found."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import ModelBuilder, Out, single_op
from tests.support.modules import Compiled

FLOATS = Out("float32", shape=())


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def test_weights_of_no_depth_divide_no_input_into_rows():
    data, _ = single_op("FULLY_CONNECTED", [ones(2, 3), ones(4, 0), None], FLOATS)
    with pytest.raises(CompileError, match="does not divide into rows of 0"):
        Compiled(data)


def test_rewrites_look_past_a_producer_without_operands():
    b = ModelBuilder()
    b.output(b.op("TRANSPOSE", [b.variable((1, 2, 3, 4)), b.constant([0, 2, 1, 3])], b.tensor()))
    np.testing.assert_array_equal(Compiled(b.build()).run([])[0], np.zeros((1, 3, 2, 4), np.float32), strict=True)
