"""The `hal` VM module: what bytecode can ask of a device."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from iree_core.hal.buffers import Buffer
from iree_core.hal.commands import CommandBuffer
from iree_core.hal.executable import Executable
from iree_core.vm.buffers import VmBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.module import NativeModule

if TYPE_CHECKING:
    from iree_core.hal.device import Device
    from iree_core.vm.lists import VmList

RANDOM_BYTES = 256
"""In place of a byte to fill a buffer with, it asks for the system's entropy."""
REF_TYPES = {"hal.buffer": Buffer, "hal.executable": Executable, "hal.command_buffer": CommandBuffer}


def execute(commands: CommandBuffer, parameters: VmList, buffers: VmList) -> None:
    try:
        run, values, refs = commands.execute, parameters.items, buffers.items
    except AttributeError:
        raise VmError(Status.INVALID_ARGUMENT, "expected a command buffer and two lists") from None
    run(values, refs)


def create_module(device: Device, execute: Callable[..., None] = execute) -> NativeModule:
    """The `hal` module, whose command buffers run on `device`. A caller may bring a faster `execute`."""

    def create_command_buffer(executable: Executable | None, recording: VmBuffer) -> CommandBuffer:
        if executable is not None:
            _expect(Executable, executable)
        return CommandBuffer(device, executable, _expect(VmBuffer, recording).data)

    functions: dict[str, tuple[str, Callable[..., Any]]] = {
        "executable.create": ("r_r", lambda content: Executable(_expect(VmBuffer, content).data)),
        "command_buffer.create": ("rr_r", create_command_buffer),
        "command_buffer.execute": ("rrr_v", execute),
        "buffer.allocate": ("v_r", Buffer),
        "buffer.wrap": ("r_r", lambda content: Buffer.wrap(_expect(VmBuffer, content).data)),
        "buffer.length": ("r_I", lambda buffer: _expect(Buffer, buffer).length),
        "buffer.resize": ("rI_v", _resize),
        "buffer.ensure": ("rIi_v", _ensure),
        "buffer.fill": ("ri_v", _fill),
        "buffer.load": ("rIi_I", _load),
    }
    return NativeModule("hal", functions, REF_TYPES)


def _expect(kind: type, ref: Any) -> Any:
    if not isinstance(ref, kind):
        raise VmError(Status.INVALID_ARGUMENT, f"expected a {kind.__name__}, got {ref!r}")
    return ref


def _resize(buffer: Buffer, length: int) -> None:
    # Checked in line: every resize of a model makes several of these calls, and most change nothing.
    if type(buffer) is not Buffer:
        _expect(Buffer, buffer)
    if buffer.length != length:
        buffer.resize(length)


def _load(buffer: Buffer, offset: int, width: int) -> int:
    if type(buffer) is not Buffer:
        _expect(Buffer, buffer)
    return buffer.load(offset, width)


def _ensure(buffer: Buffer, length: int, byte: int) -> None:
    """Give a state buffer its initial contents, unless it already has this length."""
    if _expect(Buffer, buffer).length != length:
        buffer.resize(length)
        _fill(buffer, byte)


def _fill(buffer: Buffer, byte: int) -> None:
    _expect(Buffer, buffer).fill(byte)
    if byte == RANDOM_BYTES:
        buffer.copy_from(Buffer.wrap(os.urandom(buffer.length)))
