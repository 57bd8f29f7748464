"""Float layers with pruned weights, which must give what the dense kernel gives."""

import numpy as np
import pytest

from iree_core.compiler.kernels.contraction.sparse import SparseProduct
from iree_core.compiler.lowering import matmul
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from tests.support.builder import ModelBuilder
from tests.support.contractions import runnable_targets
from tests.support.emulation import check_on_neon
from tests.support.modules import Compiled
from tests.support.raw_kernels import NEON_TARGETS
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

NARROW_TARGETS = [target for target in runnable_targets() if target.vector_bytes <= 32][-2:]
SHAPES = [(196, 64, 48), (49, 101, 301), (150, 37, 131)]  # Rows, depth and columns.


def pruned(rows, depth, columns, density=0.1):
    """With a residual, an empty column and a full one."""
    rng, b = np.random.default_rng([rows, depth]), ModelBuilder()
    weights = np.where(rng.random((columns, depth)) < density, rng.normal(size=(columns, depth)), 0).astype(np.float32)
    weights[1], weights[-1] = 1, 0
    constants = [b.constant(weights), b.constant(rng.normal(size=columns).astype(np.float32))]
    x, residual = b.input((rows, depth)), b.input((rows, columns))
    product = b.op("FULLY_CONNECTED", [x, *constants], b.tensor((rows, columns)), fused_activation_function="RELU")
    b.output(b.op("ADD", [product, residual], b.tensor((rows, columns))))
    return b.build(), feeds_for(rows, depth, columns)


def feeds_for(rows, depth, columns):
    return [np.random.default_rng(rows).normal(size=(rows, size)).astype(np.float32) for size in (depth, columns)]


def is_sparse(data, target):
    (segment,) = plan(import_entry(read_model(data), Request()), target).steps
    return any(isinstance(command.kernel, SparseProduct) for command in segment.commands)


def compile_both(data, target, monkeypatch, request=None):
    assert is_sparse(data, target)
    sparse = Compiled(data, request, target=target, threads=2)
    monkeypatch.setattr(matmul, "lower_if_sparse", lambda *_: False)
    return sparse, Compiled(data, request, target=target)


@pytest.mark.parametrize("target", NARROW_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_results_equal_the_dense_ones_whatever_the_data(shape, target, monkeypatch):
    data, feeds = pruned(*shape)
    sparse, dense = compile_both(data, target, monkeypatch)
    for (row, step), value in [((0, 0), 1), ((3, -1), np.inf), ((-1, 5), np.nan), ((20, 0), -np.inf)]:
        feeds[0][row, step] = value
        np.testing.assert_array_equal(sparse.run(feeds)[0], dense.run(feeds)[0])


def test_one_kernel_serves_many_numbers_of_rows(monkeypatch):
    rows, *sizes = SHAPES[0]
    request = Request(shapes=tuple((rows, size) for size in sizes), dynamic=((0,), (0,)))
    sparse, dense = compile_both(pruned(rows, *sizes)[0], NARROW_TARGETS[0], monkeypatch, request)
    for count in (rows, 57, 500):
        feeds = feeds_for(count, *sizes)
        np.testing.assert_array_equal(sparse.run(feeds)[0], dense.run(feeds)[0])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_neon(shape):
    data, feeds = pruned(*shape)
    assert is_sparse(data, Target.named("aarch64"))
    check_on_neon(data, feeds, NEON_TARGETS[:1])


@pytest.mark.parametrize("rows, density", [(196, 0.7), (2, 0.1)])
def test_few_zeros_or_few_rows_stay_dense(rows, density):
    assert not is_sparse(pruned(rows, 64, 48, density)[0], Target.named("aarch64"))
