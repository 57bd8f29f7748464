"""Pools, on NumPy and on generated code, against LiteRT."""

import struct

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Feed, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, LiteRT, assert_outputs, check
from tests.support.emulation import run_dispatches
from tests.support.layers import random_values, resized_feeds
from tests.support.modules import Compiled
from tests.support.raw_kernels import EMULATED_TARGETS, NATIVE_TARGETS
from tflite_shim.importer.entry import Request

QUANTIZATIONS = {"float32": None, "int8": (0.05, -3), "uint8": (0.05, 120), "int16": (0.0003, 0)}
POOLS = [(name, dtype) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D") for dtype in QUANTIZATIONS]
POOLS.append(("L2_POOL_2D", "float32"))
SAME, VALID = 1, 2


def pool(name, x, size, strides, padding="SAME", activation="NONE"):
    quant = QUANTIZATIONS[x.dtype.name]
    options = {"filter_height": size[0], "filter_width": size[1], "stride_h": strides[0], "stride_w": strides[1]}
    options |= {"padding": padding, "fused_activation_function": activation}
    return single_op(name, [Feed(x, quant)], Out(x.dtype, quant), **options)


@pytest.mark.parametrize("name, dtype", POOLS)
def test_pool(name, dtype):
    rng = np.random.default_rng(1)
    for shape, *geometry in [
        ((2, 7, 9, 3), (3, 3), (2, 2), "SAME", "RELU"),
        ((1, 8, 6, 70), (2, 2), (2, 2), "VALID", "NONE"),
        ((1, 5, 9, 17), (2, 4), (3, 1), "SAME", "RELU6"),
        ((2, 7, 7, 130), (7, 7), (1, 1), "VALID", "RELU_N1_TO_1"),
        ((1, 3, 4, 1), (9, 1000), (1, 2), "SAME", "NONE"),
        ((2, 5, 11, 20), (3, 3), (1, 1), "SAME", "RELU"),
        ((1, 4, 9, 5), (2, 4), (2, 1), "VALID", "NONE"),
        ((2, 21, 45, 3), (20, 20), (20, 20), "SAME", "NONE"),
    ]:
        check(*pool(name, random_values(rng, shape, dtype), *geometry), steps=0, oracle=BUILTIN)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("name, dtype", [("MAX_POOL_2D", "int8"), ("AVERAGE_POOL_2D", "float32")])
def test_pool_with_symbolic_extents(name, dtype, stride):
    rng = np.random.default_rng(2)
    x = random_values(rng, (1, 8, 8, 20), dtype)
    others = resized_feeds(rng, x, (3, 5, 11, 20), (1, 1, 1, 20), (2, 90, 70, 20))
    check(*pool(name, x, (3, 3), (stride, stride)), *others, steps=0, oracle=BUILTIN)


@pytest.mark.parametrize("target", [*NATIVE_TARGETS[:2], *EMULATED_TARGETS], ids=lambda target: target.name)
@pytest.mark.parametrize("name, dtype", [("MAX_POOL_2D", "uint8"), ("AVERAGE_POOL_2D", "int16"), POOLS[-1]])
def test_pool_on_other_targets(target, name, dtype):
    for shape, *geometry in [((2, 6, 7, 21), (3, 3), (2, 1)), ((1, 3, 40, 1), (2, 19), (2, 19))]:
        data, feeds = pool(name, random_values(np.random.default_rng(4), shape, dtype), *geometry)
        assert_outputs(run_dispatches(data, feeds, target), LiteRT(data, BUILTIN).run(feeds))


def test_an_infinity_reaches_only_the_windows_that_hold_it():
    x = np.ones((1, 5, 9, 4), np.float32)
    x[0, 0, 0] = x[0, -1, -1] = np.inf
    check(*pool("AVERAGE_POOL_2D", x, (3, 3), (1, 1)), reference_oracle=None, oracle="vmla")


def test_a_window_larger_than_the_cache():
    x = random_values(np.random.default_rng(6), (1, 48, 48, 300), "int16")
    check(*pool("AVERAGE_POOL_2D", x, (48, 48), (1, 1), "VALID"), steps=0, oracle=BUILTIN)


def test_average_whose_sum_exceeds_32_bits():
    x = random_values(np.random.default_rng(5), (1, 300, 260, 5), "int16")
    x[..., :2] = -32768, 32767
    data, feeds = pool("AVERAGE_POOL_2D", x, (300, 260), (1, 1), "VALID")
    (means,) = check(data, feeds, reference_oracle=None, oracle="vmla").run(feeds)
    np.testing.assert_array_equal(means.ravel(), x.mean(axis=(0, 1, 2)).round())


def test_pool_of_an_input_resized_to_no_channels():
    data, feeds = pool("MAX_POOL_2D", np.zeros((1, 4, 4, 0), np.float32), (2, 2), (2, 2))
    request = Request(shapes=(feeds[0].shape,), dynamic=((3,),))
    assert Compiled(data, request).run(feeds)[0].shape == (1, 2, 2, 0)


def argmax_and_unpool(shape, size, padding):
    b = ModelBuilder()
    pooled = [
        -(-extent // step) if padding == SAME else extent // step for extent, step in zip(shape[1:], size, strict=False)
    ]
    values, indices = (b.tensor((shape[0], *pooled, shape[3])) for _ in range(2))
    spread = b.tensor((shape[0], pooled[0] * size[0], pooled[1] * size[1], shape[3]))
    tiling = struct.pack("<5i", *size[::-1], *size[::-1], 0)
    b.custom_op("MaxPoolingWithArgmax2D", [b.input(shape)], [values, indices], struct.pack("<i", padding) + tiling)
    b.custom_op("MaxUnpooling2D", [values, indices], [spread], struct.pack("<i", VALID) + tiling)
    b.output(values, indices, spread)
    return b.build()


@pytest.mark.parametrize(
    "shape, size, padding",
    [((1, 6, 4, 32), (2, 2), SAME), ((1, 7, 9, 5), (2, 3), VALID), ((1, 5, 7, 19), (3, 3), SAME)],
)
@pytest.mark.parametrize("reference", [True, False])
def test_argmax_and_unpool(shape, size, padding, reference):
    data = argmax_and_unpool(shape, size, padding)
    feeds = [np.random.default_rng(3).integers(-9, 0, shape).astype(np.float32)]  # Many ties.
    ours = Compiled(data, reference=reference)
    assert reference or not ours.numpy_operators
    assert_outputs(*([array.view(np.int32) for array in side.run(feeds)] for side in (ours, LiteRT(data))))


@pytest.mark.parametrize("reference", [True, False])
def test_unpool_checks_its_indices(reference):
    b = ModelBuilder()
    operands = [b.input((1, 1, 1, 2)) for _ in range(2)]
    b.output(*b.custom_op("MaxUnpooling2D", operands, [b.tensor()], struct.pack("<5i", VALID, 2, 2, 2, 2)))
    indices = np.array([[[[3, 4]]]], np.int32).view(np.float32)
    with pytest.raises(RuntimeError, match="outside a window"):
        Compiled(b.build(), reference=reference).run([np.ones_like(indices), indices])


@pytest.mark.parametrize(
    "shape, size, strides, message",
    [
        ((1, 4, 4, 1), (0, 2), (1, 1), "filter size must be positive, but is 0"),
        ((1, 4, 4, 1), (2, 2), (1, -1), "stride must be positive, but is -1"),
        ((4, 4, 1), (2, 2), (1, 1), "expected rank 4"),
    ],
)
def test_bad_pools_are_refused(shape, size, strides, message):
    with pytest.raises(CompileError, match=message):
        Compiled(pool("MAX_POOL_2D", np.zeros(shape, np.float32), size, strides)[0])
