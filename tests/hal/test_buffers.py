import gc
import pickle

import numpy as np
import pytest

from iree_core.hal.buffers import ALIGNMENT, Buffer
from iree_core.vm.errors import VmError


def contents(buffer):
    return buffer.array(np.uint8, (buffer.length,))


def counting(length):
    return Buffer.from_array(np.arange(length, dtype=np.uint8))


@pytest.mark.parametrize("length", [1, 63, 64, 1000, 1 << 20])
def test_fresh_memory_is_aligned_and_zero(length):
    buffer = counting(0)
    buffer.resize(length)
    assert contents(buffer).ctypes.data % ALIGNMENT == 0
    assert not contents(buffer).any()


def test_resizing_within_capacity_keeps_memory_and_contents():
    buffer = counting(100)
    before = contents(buffer)
    buffer.resize(10)
    assert buffer.length == 10
    buffer.resize(100)
    assert np.shares_memory(before, contents(buffer))
    assert contents(buffer).tolist() == list(range(100))


def test_grossly_oversized_memory_is_given_back():
    buffer = Buffer(64 << 20)
    before = contents(buffer)
    buffer.resize(100)
    assert not np.shares_memory(before, contents(buffer))


def test_an_array_outlives_a_resize_and_the_buffer():
    buffer = counting(200)
    array = contents(buffer)
    buffer.resize(10_000)
    buffer.fill(7)
    del buffer
    gc.collect()
    assert array.tolist() == list(range(200))


@pytest.mark.parametrize("length, error", [(2**62, MemoryError), (2**63 - 1, MemoryError), (-1, VmError)])
def test_a_failed_resize_leaves_the_buffer_usable(length, error):
    buffer = counting(4)
    with pytest.raises(error, match=str(length)):
        buffer.resize(length)
    assert contents(buffer).tolist() == [0, 1, 2, 3]


def test_views_share_memory_and_cannot_be_resized():
    buffer = counting(6)
    view = buffer.view(2, 3)
    view.fill(-1, offset=1)
    assert contents(buffer).tolist() == [0, 1, 2, 255, 255, 5]
    with pytest.raises(VmError, match="cannot be resized"):
        view.resize(1)


@pytest.mark.parametrize("offset, length", [(-1, 1), (0, -1), (0, 9), (8, 1), (9, 0), (2**63, 2**63)])
def test_ranges_are_checked_against_the_length_and_not_the_capacity(offset, length):
    buffer = Buffer(64)
    buffer.resize(8)
    for access in (
        lambda: buffer.view(offset, length),
        lambda: buffer.fill(0, offset, length),
        lambda: buffer.array(np.uint8, (length,), offset),
    ):
        with pytest.raises(VmError, match="buffer of 8 bytes"):
            access()


def test_arrays_may_be_scalar_or_empty_but_never_hold_objects():
    assert counting(8).array(np.uint8, (), offset=5) == 5
    assert Buffer().array(np.float32, (3, 0)).shape == (3, 0)
    with pytest.raises(VmError):
        counting(8).array(object, (1,))


def test_copies_may_overlap():
    buffer = counting(6)
    buffer.copy_from(buffer.view(0, 4), offset=2)
    assert contents(buffer).tolist() == [0, 1, 0, 1, 2, 3]
    with pytest.raises(VmError, match="outside"):
        buffer.copy_from(buffer, offset=1)


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_loads_are_signed(width):
    buffer = Buffer.from_array(np.array([5, -2], f"<i{width}"))
    assert (buffer.load(0, width), buffer.load(width, width)) == (5, -2)
    with pytest.raises(VmError, match="3 bytes"):
        buffer.load(0, 3)


@pytest.mark.parametrize("offset, shared", [(0, True), (1, False)])
def test_wrapping_copies_only_what_is_misaligned(offset, shared):
    source = contents(counting(100))[offset:]
    wrapped = Buffer.wrap(memoryview(source))
    assert np.shares_memory(contents(wrapped), source) == shared
    assert contents(wrapped).ctypes.data % ALIGNMENT == 0
    np.testing.assert_array_equal(contents(wrapped), source)
    assert source.flags.writeable


@pytest.mark.parametrize("content", [b"", b"abc"])
def test_wrapped_buffers_are_read_only(content):
    wrapped = Buffer.wrap(content)
    assert not contents(wrapped).flags.writeable
    with pytest.raises(VmError, match="read-only"):
        wrapped.view(0, len(content)).fill(0)


@pytest.mark.parametrize("buffer", [counting(0), counting(70), Buffer.wrap(b"abc")])
def test_pickling_copies_contents_and_access(buffer):
    copy = pickle.loads(pickle.dumps(buffer))
    assert contents(copy).tolist() == contents(buffer).tolist()
    assert copy.writable == buffer.writable
