import re

import numpy as np
import pytest

from iree_core.compiler.backend.llvm import kernel_assembly
from tests.support.raw_kernels import EMULATED_TARGETS, NATIVE_TARGETS, Snippet, load

LIBRARY_CALL = re.compile(r"^\s+(callq?|bl)\s", re.MULTILINE)


@pytest.fixture(params=NATIVE_TARGETS + EMULATED_TARGETS, ids=lambda target: target.name)
def target(request):
    return request.param


@pytest.fixture
def apply(target):
    """`apply(function, dtype, *arrays)` maps `function(k, *vectors)` over arrays of one length."""

    def run(function, dtype, *arrays, lanes=None):
        lanes = lanes or target.lanes(np.float32)

        def emit(k):
            for offset, live in k.chunks(len(arrays[0]), lanes):
                vectors = [k.binding(i + 1, array.dtype).load(offset, lanes, live) for i, array in enumerate(arrays)]
                k.binding(0, dtype).store(offset, function(k, *vectors), live)

        result = np.zeros(len(arrays[0]), dtype)
        assert load(emit, target)(result, *arrays) == 0
        if target is NATIVE_TARGETS[0]:
            assert not LIBRARY_CALL.search(kernel_assembly(Snippet(emit), target))
        return result

    return run
