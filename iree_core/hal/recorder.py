"""Records commands into the blob that `CommandBuffer` runs. `native/recording.h` describes the format."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from struct import Struct

from iree_core.tuples import NamedTuple

_MAGIC = b"HCMD"
_VERSION = 1
_HEADER = Struct("<4s5I")
_COMMAND = Struct("<2H5I6q")
_BINDING = Struct("<2I2q")
_CONSTANT = Struct("<q")
_LITERAL_LIMIT = 2**62


class Parameter(NamedTuple):
    """A slot of the parameter list that is given to `CommandBuffer.execute`."""

    number: int


Operand = int | Parameter


class Binding(NamedTuple):
    """A range of bytes in one of the buffers that are given to `CommandBuffer.execute`."""

    slot: int
    offset: Operand
    length: Operand
    writes: bool = False


class Label:
    """A place to jump to."""

    position: int | None = None


class _Opcode(IntEnum):
    DISPATCH = 0
    DISPATCH_INDIRECT = 1
    COPY = 2
    FILL = 3
    JUMP = 4
    JUMP_IF_ZERO = 5


class _Command(NamedTuple):
    opcode: _Opcode
    argument: int | Label = 0
    bindings: tuple[Binding, ...] = ()
    label: str = ""
    failure: str = ""
    constants: tuple[Operand, ...] = ()
    workgroups: tuple[Operand, ...] = (0, 0, 0)
    scratch: Operand = 0
    cost: Operand = 0
    work: Operand = 0
    barrier: bool = True


class Recorder:
    """Collects commands. Copies, fills, jumps and indirect dispatches always wait for everything before them."""

    def __init__(self) -> None:
        self._commands: list[_Command] = []

    def __len__(self) -> int:
        return len(self._commands)

    def dispatch(
        self,
        entry: int,
        workgroups: Sequence[Operand] | Binding,
        constants: Sequence[Operand],
        bindings: Sequence[Binding],
        *,
        scratch: Operand = 0,
        cost: Operand = 0,
        work: Operand = 0,
        barrier: bool = True,
        label: str = "",
        failure: str = "",
    ) -> None:
        """Run entry point number `entry` once per workgroup.

        `workgroups` is three counts, or a binding from which three uint32 counts are read when the command runs.
        `scratch` is the bytes that each worker needs. `cost`, the estimated nanoseconds on one core, decides whether
        other threads help. `work` (multiply-adds) and `label` appear in profiles. `barrier=False` promises that the
        dispatch is independent of those since the last barrier. `failure` is the error when a workgroup fails.
        """
        opcode, counts = _Opcode.DISPATCH, workgroups
        if isinstance(counts, Binding):
            opcode, bindings, counts = _Opcode.DISPATCH_INDIRECT, [*bindings, counts], (0, 0, 0)
        if len(counts) != 3:
            raise ValueError(f"a dispatch takes 3 workgroup counts, got {len(counts)}")
        command = _Command(
            opcode,
            entry,
            tuple(bindings),
            label=label,
            failure=failure,
            constants=tuple(constants),
            workgroups=tuple(counts),
            scratch=scratch,
            cost=cost,
            work=work,
            barrier=barrier,
        )
        self._commands.append(command)

    def copy(self, source: Binding, target: Binding, label: str = "") -> None:
        """Copy between ranges of equal length, which may overlap."""
        self._commands.append(_Command(_Opcode.COPY, 0, (_access(source, False), _access(target, True)), label))

    def fill(self, target: Binding, byte: int, label: str = "") -> None:
        """Set every byte of `target` to the low 8 bits of `byte`."""
        self._commands.append(_Command(_Opcode.FILL, int(byte) & 0xFF, (_access(target, True),), label))

    def new_label(self) -> Label:
        return Label()

    def place(self, label: Label) -> None:
        """Make `label` stand for the next command, or the end."""
        if label.position is not None:
            raise ValueError("the label is already placed")
        label.position = len(self._commands)

    def jump(self, label: Label) -> None:
        self._commands.append(_Command(_Opcode.JUMP, label))

    def jump_if_zero(self, condition: Binding, label: Label) -> None:
        """Jump if the single byte `condition` is zero."""
        self._commands.append(_Command(_Opcode.JUMP_IF_ZERO, label, (_access(condition, False),)))

    def finish(self) -> bytes:
        texts = _Texts()
        commands = [_pack_command(command, texts) for command in self._commands]
        bindings = [_pack_binding(binding) for command in self._commands for binding in command.bindings]
        constants = [_CONSTANT.pack(_encode(value)) for command in self._commands for value in command.constants]
        header = _HEADER.pack(_MAGIC, _VERSION, len(commands), len(bindings), len(constants), len(texts.content))
        return b"".join([header, *commands, *bindings, *constants, texts.content])


class _Texts:
    """NUL-terminated strings, each stored once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[str, int] = {}

    def offset_of(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.content)
            self.content += text.replace("\0", "?").encode(errors="replace") + b"\0"
        return self._offsets[text]


def _access(binding: Binding, writes: bool) -> Binding:
    return Binding(binding.slot, binding.offset, binding.length, writes)


def _encode(operand: Operand) -> int:
    if isinstance(operand, Parameter):
        return 2 * operand.number + 1
    if not -_LITERAL_LIMIT <= operand < _LITERAL_LIMIT:
        raise ValueError(f"{operand} is too large for an operand of a command")
    return 2 * int(operand)


def _pack_binding(binding: Binding) -> bytes:
    return _BINDING.pack(binding.slot, binding.writes, _encode(binding.offset), _encode(binding.length))


def _pack_command(command: _Command, texts: _Texts) -> bytes:
    argument = command.argument.position if isinstance(command.argument, Label) else command.argument
    if argument is None:
        raise ValueError("a jump goes to a label that was never placed")
    return _COMMAND.pack(
        command.opcode,
        command.barrier,
        argument,
        len(command.bindings),
        len(command.constants),
        texts.offset_of(command.label),
        texts.offset_of(command.failure),
        *map(_encode, (*command.workgroups, command.scratch, command.cost, command.work)),
    )
