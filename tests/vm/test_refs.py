"""The type registry, lists, buffers and errors."""

import mmap
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.instance import Instance
from iree_core.vm.lists import VmList
from iree_core.vm.types import F32, I32, I64, REF

BUFFER_TYPE = Instance().buffer_type


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(VmError(Status.OUT_OF_RANGE, "too far")))
    assert (type(error), error.status, str(error)) == (VmError, Status.OUT_OF_RANGE, "too far")


def test_types_belong_to_one_instance():
    first, second = Instance(), Instance()
    descriptor = first.register_type("thing", dict)
    assert first.lookup_type("thing") is descriptor
    assert second.lookup_type("thing") is None
    assert second.lookup_type("vm.list").python_class is VmList
    with pytest.raises(VmError, match="already registered as dict"):
        first.register_type("thing", set)
    with pytest.raises(VmError, match="not registered"):
        second.unregister_type(descriptor)


def test_registrations_from_many_threads_are_counted():
    instance = Instance()
    with ThreadPoolExecutor(4) as pool:
        descriptors = list(pool.map(lambda _: instance.register_type("thing", dict), range(200)))
        list(pool.map(instance.unregister_type, descriptors[1:]))
    assert set(descriptors) == {instance.lookup_type("thing")}
    instance.unregister_type(descriptors[0])
    assert instance.lookup_type("thing") is None


@pytest.mark.parametrize(
    "element_type, good, bad",
    [
        (I32, -(2**31), 2**31),
        (I64, 2**63 - 1, 1.5),
        (F32, 0.5, "text"),
        (REF, object(), 1),
        (BUFFER_TYPE, VmBuffer(b""), VmList()),
        (None, 1, 2**63),
    ],
)
def test_lists_check_what_is_stored(element_type, good, bad):
    items = VmList(element_type, [good])
    items.append(good)
    for store in (lambda: items.append(bad), lambda: items.__setitem__(0, bad), lambda: VmList(element_type, [bad])):
        with pytest.raises(VmError) as caught:
            store()
        assert caught.value.status == Status.INVALID_ARGUMENT
    assert list(items) == [good, good]


@pytest.mark.parametrize("index", [-1, 2])
def test_lists_check_indices(index):
    with pytest.raises(VmError, match=f"index {index} is outside a list of 2"):
        VmList(I64, [1, 2])[index]


def test_a_value_list_is_one_c_array_resized_in_place():
    items = VmList(I64, [1, 2, 3])
    storage = items.items
    items.resize(1)
    items.resize(3)
    assert np.frombuffer(storage, np.int64).tolist() == [1, 0, 0]


def test_buffers_are_views():
    memory = mmap.mmap(-1, 16)
    VmBuffer(memory).subspan(4, 8).write(2, np.array([0x0201], "<u2"))
    assert memory[5:9] == b"\0\1\2\0"
    assert len(VmBuffer(np.zeros((0, 3)))) == 0


@pytest.mark.parametrize("offset, length", [(-1, 1), (0, -1), (3, 2), (5, 0)])
def test_buffers_check_ranges(offset, length):
    with pytest.raises(VmError, match="outside a buffer of 4 bytes"):
        VmBuffer(b"abcd").read(offset, length)


def test_read_only_buffers_refuse_writes():
    with pytest.raises(VmError, match="read-only"):
        VmBuffer(b"abcd").write(0, b"x")
