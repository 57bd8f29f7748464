"""Large int4 and weight-only matrices, which stay at their stored width from the file to the registers."""

import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from tests.support.builder import ModelBuilder
from tests.support.contractions import matrix, runnable_targets
from tests.support.differential import check
from tests.support.modules import Compiled
from tests.support.raw_kernels import EMULATED_CPUS
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

UNITS, DEPTH = 150, 256
KINDS = ["int8", "int8 offset", "int8 tensor", "int4", "int4 blocks 32", "int4 blocks 64", "int8 blocks 32"]


def layer(kind, weight_only, shape=(UNITS, DEPTH)):
    b = ModelBuilder()
    x, weights = b.input((1, shape[1])), matrix(b, kind, shape)
    if weight_only:
        weights = b.op("DEQUANTIZE", [weights], b.tensor(shape))
    bias = b.constant(np.linspace(-1, 1, shape[0], dtype=np.float32))
    b.output(b.op("FULLY_CONNECTED", [x, weights, bias], b.tensor((1, shape[0])), asymmetric_quantize_inputs=True))
    return b.build()


def rows(count, depth=DEPTH):
    return [np.random.default_rng(count).uniform(-1, 2, (count, depth)).astype(np.float32)]


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("counts", [[1], [3], [70], [1, 2, 5, 33, 65]], ids=str)
@pytest.mark.parametrize(
    "kind, weight_only", [*((kind, True) for kind in KINDS), *((kind, False) for kind in KINDS[3:6])]
)
def test_products(kind, weight_only, counts, target):
    reference = "BUILTIN_REF" if "blocks" not in kind and counts == [3] and weight_only else None
    oracle = "vmla" if weight_only else "AUTO"
    check(
        layer(kind, weight_only),
        *map(rows, counts),
        target=target,
        atol=1e-4,
        reference_oracle=reference,
        oracle=oracle,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_equals_real_weights(kind):
    """A second use as an output forces the matrix to be dequantised, by the general importer."""
    b = ModelBuilder()
    x, indices = b.input((3, DEPTH)), b.input((4,), "int32")
    weights = b.op("DEQUANTIZE", [matrix(b, kind, (UNITS, DEPTH))], b.tensor((UNITS, DEPTH)))
    product = b.op("FULLY_CONNECTED", [x, weights, None], b.tensor((3, UNITS)))
    looked_up = b.op("EMBEDDING_LOOKUP", [indices, weights], b.tensor((4, DEPTH)))
    b.output(product, looked_up, b.op("GATHER", [weights, indices], b.tensor((4, DEPTH))), weights)
    feeds = [*rows(3), np.int32([0, UNITS - 1, 7, 7])]
    for reference in (True, False):
        product, looked_up, gathered, real = Compiled(b.build(), reference=reference).run(feeds)
        np.testing.assert_allclose(product, feeds[0] @ real.T, atol=1e-4)
        np.testing.assert_array_equal([looked_up, gathered], [real[feeds[1]]] * 2)


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4+avx512vnni+amx-int8", *EMULATED_CPUS])
@pytest.mark.parametrize(
    "kind, weight_only",
    [("int8", False), ("int4", False), ("int4 blocks 32", False), ("int8 offset", True), ("int4", True)],
)
def test_all_row_counts_share_weights_of_the_stored_size(kind, weight_only, target):
    data, stored = layer(kind, weight_only, (512, 1024)), {}

    class Store:
        def place(self, contents):
            stored[contents.key] = contents.size
            return 0, 0

        def finish(self):
            pass

    for count, dynamic in [(1, ()), (3, ()), (200, ()), (7, (0,))]:
        entry = import_entry(read_model(data), Request(shapes=(((count, 1024)),), dynamic=(dynamic,)))
        compile_module([entry], Target.named(target), lambda kernels, target: b"", Store())
    assert sum(stored.values()) < 1.15 * len(data)
