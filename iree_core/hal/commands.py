"""`hal.command_buffer`: recorded once, bound after each resize, replayed in one C call."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from iree_core.hal._native import ffi, lib
from iree_core.vm.errors import Status, VmError

if TYPE_CHECKING:
    from iree_core.hal.buffers import Buffer, Region
    from iree_core.hal.device import Device
    from iree_core.hal.executable import Executable
    from iree_core.hal.profiling import CommandTiming

# Looked up once: these calls are most of what a small model costs.
_execute = lib.hal_commands_execute
_replay = lib.hal_commands_replay
_generation = ffi.addressof(lib, "hal_process_generation")
_join = b"".join
_BUSY = lib.HAL_BUSY
_PARAMETER_BYTES, _REGION_BYTES = 8, 24

_VM_STATUS = {
    lib.HAL_BUSY: Status.FAILED_PRECONDITION,
    lib.HAL_MALFORMED: Status.INVALID_ARGUMENT,
    lib.HAL_UNBOUND: Status.FAILED_PRECONDITION,
    lib.HAL_OUT_OF_RANGE: Status.OUT_OF_RANGE,
    lib.HAL_READ_ONLY: Status.PERMISSION_DENIED,
    lib.HAL_OUT_OF_MEMORY: Status.RESOURCE_EXHAUSTED,
    lib.HAL_KERNEL_FAILED: Status.INVALID_ARGUMENT,
    lib.HAL_KERNEL_FAULTED: Status.INTERNAL,
}


def run_functions() -> list[int]:
    """The addresses of the executor's functions, for C that runs a `CommandBuffer.address`."""
    names = ("hal_commands_execute", "hal_commands_replay", "hal_commands_resume", "hal_commands_abandon")
    return [int(ffi.cast("uintptr_t", ffi.addressof(lib, name))) for name in names]


class CommandBuffer:
    """A verified recording (see `Recorder`), ready to run on a device. A second thread using it at once is refused.

    Runs release the GIL, and long loops return to Python now and then so that signals are handled.
    """

    __slots__ = (
        "__weakref__",
        "_executable",
        "_executing",
        "_recording",
        "address",
        "arguments",
        "device",
        "handle",
        "regions",
    )

    def __init__(self, device: Device, executable: Executable | None, recording: Any) -> None:
        self.device = device
        self._executable, self._recording = executable, recording
        self.arguments = b"", b""  # The parameters and the regions of the last binding.
        self.regions: list[Region] = []  # They keep its memory alive.
        self._executing = -1
        library = ffi.NULL if executable is None else executable.library
        content = ffi.from_buffer(recording)
        created = ffi.new("hal_commands**")
        status = lib.hal_commands_create(device.handle, library, content, len(content), created)
        if status:
            raise _error(ffi.NULL, status)
        self.handle = ffi.gc(created[0], lib.hal_commands_destroy)
        self.address = int(ffi.cast("uintptr_t", self.handle))
        self.reset_instrument()

    def execute(self, parameters: Sequence[int], buffers: Iterable[Buffer]) -> None:
        """Bind the parameters and the buffers' present memory, checking every range, then run."""
        if type(parameters) is not array or parameters.typecode != "q":
            parameters = _parameter_array(parameters)
        try:
            regions = [buffer.region for buffer in buffers]
        except AttributeError:
            raise VmError(Status.INVALID_ARGUMENT, "every binding slot needs a hal.buffer") from None
        numbers, places = parameters.tobytes(), _join(regions)
        arguments = numbers, len(parameters), places, len(regions)
        # The executor refuses overlapping runs itself; this flag keeps `regions` in step with what it has bound.
        generation = _generation[0]  # A run in a thread that a fork left behind does not count.
        if self._executing == generation:
            raise _error(self.handle, _BUSY)
        profile = self.device.active_profile
        try:
            self._executing = generation
            if profile is None:
                status = _execute(self.handle, *arguments)
            else:
                status = profile.run(self, _execute, self.handle, *arguments)
            if status:
                status = self.finish(status)
            if status != _BUSY:
                self.arguments, self.regions = (numbers, places), regions
            self._executing = -1
        except BaseException:
            self.regions, self._executing = self.regions + regions, -1  # Either may be bound now.
            lib.hal_commands_abandon(self.handle)
            raise
        if status:
            raise _error(self.handle, status)

    def replay(self) -> None:
        """Run again on the memory and parameters of the last `execute`."""
        try:
            profile = self.device.active_profile
            status = _replay(self.handle) if profile is None else profile.run(self, _replay, self.handle)
            if not status:
                return
            status = self.finish(status)
        except BaseException:
            lib.hal_commands_abandon(self.handle)
            raise
        if status:
            raise _error(self.handle, status)

    def copy(self) -> CommandBuffer:
        """Another command buffer whose `replay` does what this one's does now."""
        copy = CommandBuffer(self.device, self._executable, self._recording)
        copy.arguments, copy.regions = self.arguments, self.regions
        numbers, places = self.arguments
        counts = len(numbers) // _PARAMETER_BYTES, len(places) // _REGION_BYTES
        if status := lib.hal_commands_bind(copy.handle, numbers, counts[0], places, counts[1]):
            copy.fail(status)
        return copy

    @property
    def held_bytes(self) -> int:
        """How much writable memory it keeps alive."""
        return sum([region.memory.nbytes for region in self.regions if region.memory.flags.writeable])

    def fail(self, status: int) -> NoReturn:
        """Raise the error for a status that a run has just returned."""
        raise _error(self.handle, status)

    def profile(self) -> list[CommandTiming]:
        """Replay once, timing each command."""
        with self.device.profile() as profile:
            self.replay()
        return profile.commands

    def finish(self, status: int) -> int:
        """Resume a run for as long as it suspends itself, and return its last status."""
        while status == lib.HAL_SUSPENDED:
            status = lib.hal_commands_resume(self.handle)
        return status

    def reset_instrument(self) -> None:
        if self.device.guard_pages:
            lib.hal_commands_use_guard_pages(self.handle)
        else:
            lib.hal_commands_use_no_instrument(self.handle)


def _parameter_array(parameters: Sequence[int]) -> array[int]:
    try:
        return array("q", list(parameters))
    except (TypeError, OverflowError):
        raise VmError(Status.INVALID_ARGUMENT, "parameters must be 64-bit integers") from None


def _error(handle: Any, status: int) -> VmError:
    return VmError(_VM_STATUS[status], str(ffi.string(lib.hal_commands_error(handle, status)), "utf-8", "replace"))
