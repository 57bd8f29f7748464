"""Contractions compiled for AArch64 and run under an emulator, one dispatch at a time."""

import collections

import numpy as np
import pytest

from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.storage import Kind
from tests.support.contractions import ARITHMETICS, Operands, convolution
from tests.support.differential import LiteRT, assert_outputs
from tests.support.raw_kernels import EMULATED_TARGETS, load
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


def run_dispatch(dispatch, arrays, target):
    """The emulator calls a kernel once, so the kernel itself loops over the workgroups; scratch is one more binding."""

    def emit(k):
        x_count, y_count, z_count = dispatch.workgroups
        with k.loop(z_count) as z, k.loop(y_count) as y, k.loop(x_count) as x:
            k.workgroup = lambda axis=0: k.value((x, y, z)[axis])
            k.scratch = lambda dtype: k.binding(len(arrays), dtype)
            dispatch.kernel.emit(k)

    assert load(emit, target)(*arrays, np.zeros(dispatch.scratch, np.uint8), push=dispatch.constants) == 0


def run_emulated(data, feeds, target):
    """The bytes of the model's output."""
    (segment,) = plan(import_entry(read_model(data), Request()), target).steps
    memory = collections.defaultdict(lambda: np.zeros(1 << 18, np.uint8))

    def bytes_of(view):
        storage, offset, length = view.resolved()
        known = feeds[storage.position] if storage.kind is Kind.INPUT else storage.contents and storage.contents.make()
        return (memory[storage] if known is None else known.flatten().view(np.uint8))[offset : offset + length]

    for dispatch in segment.commands:
        run_dispatch(dispatch, [bytes_of(view) for view in dispatch.reads + dispatch.writes], target)
    return bytes_of(segment.commands[-1].writes[0])


def check_emulated(data, feeds, target):
    (expected,) = LiteRT(data).run(feeds)
    actual = run_emulated(data, feeds, target).view(expected.dtype).reshape(expected.shape)
    assert_outputs([actual], [expected], [1], atol=1e-4)


@pytest.mark.parametrize("target", EMULATED_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("filter_shape", [(21, 3, 3, 7), (2, 1, 1, 35)])
def test_convolution(filter_shape, arithmetic, target):
    operands = Operands(arithmetic, np.prod(filter_shape[1:]))
    check_emulated(*convolution(operands, (2, 5, 6, filter_shape[3]), filter_shape), target)
