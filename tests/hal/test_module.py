import pytest

from iree_core.hal.buffers import Buffer
from iree_core.hal.device import Device
from iree_core.hal.module import REF_TYPES, create_module
from iree_core.hal.recorder import Parameter
from iree_core.vm.buffers import VmBuffer
from iree_core.vm.errors import VmError
from iree_core.vm.instance import Instance
from iree_core.vm.lists import VmList
from iree_core.vm.types import I64
from tests.support.hal import Entry, one_dispatch, words


@pytest.fixture
def call():
    module = create_module(Device())
    return lambda name, *arguments: module.lookup(name)[1](*arguments)


def test_commands_run_through_the_module(call, library):
    recording = one_dispatch(Entry.mark, (Parameter(0), 1, 1), [], [words(0, 3)]).finish()
    commands = call("command_buffer.create", call("executable.create", VmBuffer(library)), VmBuffer(recording))
    buffer = call("buffer.allocate")
    call("buffer.resize", buffer, 12)
    buffers = VmList(Instance().register_type("hal.buffer", REF_TYPES["hal.buffer"]), [buffer])
    call("command_buffer.execute", commands, VmList(I64, [2]), buffers)
    assert [call("buffer.load", buffer, offset, 4) for offset in (0, 4, 8)] == [1, 2, 0]


def test_ensure_fills_only_when_the_length_changes(call):
    buffer = call("buffer.allocate")
    call("buffer.ensure", buffer, 4, -128)
    call("buffer.ensure", buffer, 4, 5)
    assert call("buffer.load", buffer, 3, 1) == -128
    call("buffer.ensure", buffer, 2, 5)
    assert (call("buffer.length", buffer), call("buffer.load", buffer, 0, 2)) == (2, 0x0505)


def test_wrapped_rodata_is_read_only(call):
    buffer = call("buffer.wrap", VmBuffer(b"\7"))
    assert call("buffer.load", buffer, 0, 1) == 7
    with pytest.raises(VmError, match="read-only"):
        call("buffer.fill", buffer, 0)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("executable.create", [None]),
        ("command_buffer.create", [Buffer(), VmBuffer(b"")]),
        ("command_buffer.execute", [None, VmList(), VmList()]),
        ("buffer.wrap", [Buffer()]),
        ("buffer.length", [None]),
        ("buffer.resize", [VmList(), 0]),
        ("buffer.ensure", [None, 0, 0]),
    ],
)
def test_refs_of_the_wrong_type_are_refused(call, name, arguments):
    with pytest.raises(VmError, match="expected a"):
        call(name, *arguments)
