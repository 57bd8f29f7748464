import gc
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from iree_core.hal.buffers import Buffer
from iree_core.hal.commands import CommandBuffer
from iree_core.hal.device import Device
from iree_core.hal.executable import Executable
from iree_core.hal.recorder import Binding, Parameter, Recorder
from iree_core.vm.errors import Status, VmError
from tests.support.hal import EXPENSIVE, Entry, one_dispatch, read_words, words

P0, P1, P2 = map(Parameter, range(3))


@pytest.fixture(params=[{"threads": 1}, {"threads": 2}, {"guard_pages": True}], ids=["serial", "shared", "guarded"])
def create_any(create, request):
    """Every way of running must give the same results."""
    return lambda recorder: create(recorder, **request.param)


def test_a_copy_stays_bound_when_the_original_moves_on(create_any):
    commands = create_any(one_dispatch(Entry.mark, (P0, 1, 1), [], [words(0, 3)]))
    first, second = Buffer(12), Buffer(12)
    commands.execute([2], [first])
    copy = commands.copy()
    commands.execute([3], [second])
    copy.replay()
    assert (list(read_words(first)), list(read_words(second))) == ([2, 4, 0], [1, 2, 3])
    assert copy.held_bytes == 12


@pytest.mark.parametrize("counts", [(1, 1, 1), (7, 1, 1), (1, 1, 5), (3, 5, 7), (1000, 3, 1)])
def test_every_workgroup_runs_once_per_run(create_any, counts):
    total = int(np.prod(counts))
    commands = create_any(one_dispatch(Entry.mark, (P0, P1, P2), [], [words(0, total)], cost=EXPENSIVE))
    out = Buffer(4 * total)
    commands.execute(counts, [out])
    commands.replay()
    assert read_words(out) == [2 * (i + 1) for i in range(total)]


def test_kernels_see_their_constants_and_bindings(create_any):
    bindings = [Binding(1, P0, P1, writes=True), Binding(0, 1, 2)]
    commands = create_any(one_dispatch(Entry.describe, constants=[-1, P2, 2**31 - 1], bindings=bindings))
    out = Buffer(32)
    commands.execute([4, 28, -(2**31)], [Buffer.wrap(b"abc"), out])
    assert read_words(out) == [0, 3, 2, 2**32 - 1, 2**31, 2**31 - 1, 28, 2]


def test_a_dispatch_sees_all_of_the_one_before(create_any):
    recorder = Recorder()
    for step in range(100):
        bindings = [Binding(step % 2, 0, 256), words(1 - step % 2, 64)]
        recorder.dispatch(Entry.reverse_increment, (64, 1, 1), [], bindings, cost=EXPENSIVE)
    values = Buffer.from_array(np.arange(64, dtype=np.uint32))
    create_any(recorder).execute([], [values, Buffer(256)])
    assert read_words(values) == list(range(100, 164))


def test_long_runs_of_independent_dispatches(create_any):
    recorder = Recorder()
    for size in range(20):
        recorder.dispatch(Entry.mark, (size, 1, 1), [], [words(size, size)], cost=EXPENSIVE, barrier=False)
    buffers = [Buffer(4 * size) for size in range(20)]
    create_any(recorder).execute([], buffers)
    assert [read_words(buffer) for buffer in buffers] == [list(range(1, size + 1)) for size in range(20)]


def test_a_dispatch_without_workgroups_is_skipped_whatever_its_operands(create_any):
    out = Buffer(4)
    create_any(one_dispatch(Entry.mark, (2**31, 2**31, 0), [2**40], [Binding(0, 0, -4)])).execute([], [out])
    assert read_words(out) == [0]


def test_indirect_counts_are_read_on_every_run(create_any):
    commands = create_any(one_dispatch(Entry.mark, Binding(1, 0, 12), [], [words(0, 4)], cost=EXPENSIVE))
    out, counts = Buffer(16), Buffer(12)
    commands.execute([], [out, counts])
    for each in (2, 1, 1), (2, 1, 2):
        counts.array(np.uint32, (3,))[:] = each
        commands.replay()
    assert read_words(out) == [2, 4, 3, 4]
    counts.fill(0xFF)
    with pytest.raises(VmError, match="exceed 32 bits"):
        commands.replay()


def test_scratch_is_private_and_grows(create_any):
    commands = create_any(one_dispatch(Entry.use_scratch, (500, 1, 1), [P0], scratch=P1, cost=EXPENSIVE))
    for count in 1, 5000, 17:
        commands.execute([count, 4 * count], [])  # The kernel fails if it is not.


def test_copies_and_fills_need_no_executable():
    recorder = Recorder()
    recorder.copy(Binding(0, 0, 4), Binding(0, 1, 4))
    recorder.fill(Binding(0, P0, 2), -2)
    recorder.copy(Binding(1, 0, 0), Binding(1, 0, 0))
    buffer = Buffer.from_array(np.arange(8, dtype=np.uint8))
    CommandBuffer(Device(), None, recorder.finish()).execute([6], [buffer, Buffer()])
    assert buffer.array(np.uint8, (8,)).tolist() == [0, 0, 1, 2, 3, 5, 254, 254]


def counted_loop():
    """Adds 1 to buffer 1 as many times as word 0 of buffer 0 says."""
    recorder = Recorder()
    top, end = recorder.new_label(), recorder.new_label()
    recorder.place(top)
    recorder.dispatch(Entry.mark, (1, 1, 1), [], [words(1, 1)], label="body", work=3)
    recorder.dispatch(Entry.count_down, (1, 1, 1), [], [words(0, 1), Binding(0, 4, 1, writes=True)], label="count")
    recorder.jump_if_zero(Binding(0, 4, 1), end)
    recorder.jump(top)
    recorder.place(end)
    return recorder


def loop_buffers(turns):
    return [Buffer.from_array(np.array([turns, 0], np.uint32)), Buffer(4)]


@pytest.mark.parametrize("turns", [1, 2, 50])
def test_loops(create_any, turns):
    buffers = loop_buffers(turns)
    create_any(counted_loop()).execute([], buffers)
    assert read_words(buffers[1]) == [turns]


def test_a_long_loop_resumes_where_it_was_suspended(create):
    buffers = loop_buffers(8_000_000)
    create(counted_loop()).execute([], buffers)
    assert read_words(buffers[1]) == [8_000_000]


def wait_for_byte():
    """Sets byte 1, then loops for as long as byte 0 is zero."""
    recorder = Recorder()
    recorder.fill(Binding(0, 1, 1), 1)
    top = recorder.new_label()
    recorder.place(top)
    recorder.jump_if_zero(Binding(0, 0, 1), top)
    return recorder


def test_ctrl_c_stops_an_endless_loop_and_the_commands_stay_usable(create):
    commands, flags = create(wait_for_byte()), Buffer(2)
    for run in lambda: commands.execute([], [flags]), commands.replay:
        timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run()
        timer.join()
    flags.fill(2)
    commands.replay()
    assert flags.load(1, 1) == 1


@pytest.mark.parametrize("first", ["execute", "replay"])
def test_a_second_thread_is_refused_and_changes_nothing(create, first):
    commands, flags, other = create(wait_for_byte()), Buffer(2), Buffer(2)
    flags.fill(1)
    commands.execute([], [flags])
    flags.fill(0)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(commands.replay) if first == "replay" else pool.submit(commands.execute, [], [flags])
        try:
            while not flags.load(1, 1):
                pass
            for run in commands.replay, lambda: commands.execute([], [other]):
                with pytest.raises(VmError, match="another thread"):
                    run()
        finally:
            flags.fill(2)
        running.result()
    commands.replay()
    assert (flags.load(1, 1), other.load(1, 1)) == (1, 0)


def test_the_earliest_failure_is_reported_and_ends_the_run(create_any):
    recorder = Recorder()
    recorder.dispatch(Entry.fail_at, (100, 1, 1), [P0], [], cost=EXPENSIVE, failure="GATHER: bad índex %s")
    recorder.dispatch(Entry.fail_at, (100, 1, 1), [P1], [], cost=EXPENSIVE, barrier=False, label="second")
    recorder.fill(words(0, 1), 1)
    commands, out = create_any(recorder), Buffer(4)
    with pytest.raises(VmError, match=r"^GATHER: bad índex %s$"):
        commands.execute([99, 0], [out])
    with pytest.raises(VmError, match="second: the kernel failed"):
        commands.execute([100, 0], [out])
    assert read_words(out) == [0]
    commands.execute([100, 100], [out])
    assert read_words(out) == [0x01010101]


@pytest.mark.parametrize(
    "operands, message",
    [
        ({"bindings": [Binding(0, 0, 9)]}, "outside its buffer of 8 bytes"),
        ({"bindings": [Binding(0, 8, 1)]}, "outside"),
        ({"bindings": [Binding(0, -1, 1)]}, "outside"),
        ({"bindings": [Binding(0, 4, -1)]}, "outside"),
        ({"bindings": [Binding(0, P0, P0)]}, "outside"),
        ({"bindings": [Binding(1, 0, 1, writes=True)]}, "read-only"),
        ({"constants": [2**31]}, "push constant 2147483648 does not fit"),
        ({"constants": [-(2**31) - 1]}, "does not fit"),
        ({"workgroups": (1, 2**32, 1)}, "workgroup count"),
        ({"workgroups": (1, 1, -1)}, "workgroup count -1"),
        ({"workgroups": (2**16, 2**16, 1)}, "exceed 32 bits"),
        ({"workgroups": (2**31, 2**31, 4)}, "exceed 32 bits"),
        ({"workgroups": Binding(0, 0, 8)}, "12 bytes"),
        ({"scratch": P0}, "scratch"),
    ],
)
def test_bad_operands_are_refused_before_anything_runs(create, operands, message):
    recorder = Recorder()
    recorder.fill(words(0, 2), 1)
    valid = {"workgroups": (1, 1, 1), "constants": [9], "bindings": []}
    recorder.dispatch(Entry.fail_at, **(valid | operands), label="CONV_2D")
    commands, out = create(recorder), Buffer(8)
    with pytest.raises(VmError, match=f"CONV_2D: .*{message}"):
        commands.execute([2**63 - 1], [out, Buffer.wrap(b"a")])
    with pytest.raises(VmError, match="no binding"):
        commands.replay()
    assert read_words(out) == [0, 0]


@pytest.mark.parametrize(
    "parameters, buffers, message",
    [
        ([], [Buffer(4)], "need 1 parameters"),
        ([1], [], "and 1 buffers"),
        ([1], [None], "needs a hal.buffer"),
        ([2**63], [Buffer(4)], "64-bit integers"),
        ([3], [Buffer(4)], "cannot copy 3 bytes to 1"),
    ],
)
def test_bad_arguments_are_refused(create, parameters, buffers, message):
    recorder = Recorder()
    recorder.copy(Binding(0, 0, P0), Binding(0, 0, 1))
    with pytest.raises(VmError, match=message):
        create(recorder).execute(parameters, buffers)


def test_bound_memory_lives_until_the_next_binding(create):
    commands, buffer = create(one_dispatch(Entry.mark, bindings=[words(0, 1)])), Buffer(4)
    memory = weakref.ref(buffer.region.memory)
    commands.execute([], [buffer])
    buffer.resize(1000)
    gc.collect()
    commands.replay()
    assert memory()[0] == 2
    commands.execute([], [buffer])
    assert memory() is None


def test_damaged_recordings_are_refused(library):
    device, executable = Device(), Executable(library)
    recording = counted_loop().finish()
    truncated = [recording[:length] for length in range(len(recording))]
    other_version = recording[:4] + b"\2" + recording[5:]
    unterminated = recording[:-1] + b"x"
    for damaged in [*truncated, other_version, unterminated, one_dispatch(len(Entry)).finish()]:
        with pytest.raises(VmError, match="damaged") as caught:
            CommandBuffer(device, executable, damaged)
        assert caught.value.status == Status.INVALID_ARGUMENT
    with pytest.raises(VmError, match="another executable"):
        CommandBuffer(device, None, recording)


def test_the_recorder_refuses_what_it_cannot_store():
    recorder = Recorder()
    recorder.jump(recorder.new_label())
    with pytest.raises(ValueError, match="never placed"):
        recorder.finish()
    with pytest.raises(ValueError, match="too large"):
        one_dispatch(0, constants=[2**62]).finish()
    with pytest.raises(ValueError, match="3 workgroup counts"):
        one_dispatch(0, (1, 1))


def test_a_profile_sums_over_calls_runs_and_command_buffers(create):
    loop, fill = create(counted_loop()), Recorder()
    fill.fill(words(0, 1), 0, label="clear\0")
    with loop.device.profile() as profile:
        loop.execute([], loop_buffers(3))
        clear = CommandBuffer(loop.device, None, fill.finish())
        clear.execute([], [Buffer(4)])
        loop.execute([], loop_buffers(2))
    loop.execute([], loop_buffers(7))
    summary = [(each.label, each.calls, each.work) for each in profile.commands]
    assert summary == [("body", 5, 15), ("count", 5, 0), ("clear?", 1, 0)]
    for each in profile.commands:
        assert each.spans == sorted(each.spans)
        assert sum(duration for _, duration in each.spans) == each.nanoseconds
    assert [each.calls for each in clear.profile()] == [1]
