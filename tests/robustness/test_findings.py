"""One test for each kind of fault that fuzzing has found."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Out, single_op
from tests.support.modules import Compiled

FLOATS = Out("float32", shape=())


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def test_weights_of_no_depth_divide_no_input_into_rows():
    data, _ = single_op("FULLY_CONNECTED", [ones(2, 3), ones(4, 0), None], FLOATS)
    with pytest.raises(CompileError, match="does not divide into rows of 0"):
        Compiled(data)
