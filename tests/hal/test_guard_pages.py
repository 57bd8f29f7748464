import numpy as np
import pytest

from iree_core.hal.buffers import Buffer
from iree_core.hal.device import Device
from iree_core.hal.recorder import Binding, Parameter
from iree_core.vm.errors import VmError
from tests.support.hal import Entry, one_dispatch, read_words, words


def touch(**options):
    return one_dispatch(Entry.touch, constants=[Parameter(0), Parameter(1)], label="PAD", **options)


@pytest.mark.parametrize("length", [1, 100, 4096])
@pytest.mark.parametrize("write", [0, 1])
def test_an_access_just_outside_a_binding_is_an_error(create, length, write):
    commands = create(touch(bindings=[Binding(0, 64, length, writes=True)]), guard_pages=True)
    buffers = [Buffer(1 << 20)]
    for byte in -1, length, length + 100_000:
        with pytest.raises(
            VmError, match=f"PAD: the kernel touched byte {byte} of binding 0, which has {length} bytes"
        ):
            commands.execute([byte, write], buffers)
        commands.execute([length - 1, write], buffers)


def test_neighbouring_and_overlapping_inputs_hide_nothing(create):
    bindings = [Binding(0, 0, 8), Binding(0, 0, 16), Binding(0, 16, 8, writes=True)]
    with pytest.raises(VmError, match="byte 8 of binding 0"):
        create(touch(bindings=bindings), guard_pages=True).execute([8, 0], [Buffer(24)])


def test_a_write_to_an_input_is_an_error(create):
    commands = create(touch(bindings=[Binding(0, 0, 8)]), guard_pages=True)
    commands.execute([3, 0], [Buffer(8)])
    with pytest.raises(VmError, match="wrote to read-only byte 3 of binding 0"):
        commands.execute([3, 1], [Buffer(8)])


@pytest.mark.parametrize("byte", [-1, 128])
def test_scratch_is_guarded(create, byte):
    with pytest.raises(VmError, match=f"byte {byte} of its 128 bytes of scratch"):
        create(touch(scratch=128), guard_pages=True).execute([byte, 1], [])


def test_overlapping_bindings_still_alias(create):
    recorder = one_dispatch(Entry.reverse_increment, (4, 1, 1), [], [Binding(0, 0, 16), words(0, 4, first=1)])
    results = []
    for guard_pages in False, True:
        buffer = Buffer.from_array(np.arange(0, 50, 10, dtype=np.uint32))
        create(recorder, guard_pages=guard_pages).execute([], [buffer])
        results.append(read_words(buffer))
    assert results == [[0, 31, 21, 32, 1]] * 2


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_GUARD_PAGES", "1")
    assert Device().guard_pages
    assert not Device(guard_pages=False).guard_pages
    monkeypatch.delenv("TFLITE_SHIM_GUARD_PAGES")
    assert not Device().guard_pages


def test_guarding_goes_on_after_a_profile(create):
    commands, buffers = create(touch(bindings=[Binding(0, 0, 8)]), guard_pages=True), [Buffer(16)]
    commands.execute([0, 0], buffers)
    commands.profile()
    with pytest.raises(VmError, match="byte 8 of binding 0"):
        commands.execute([8, 0], buffers)
