"""Builds one bytecode function, checking each instruction as it is added."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from iree_core.tuples import NamedTuple
from iree_core.vm import opcodes
from iree_core.vm.bytecode import Constant, Instruction, Operand, Register, encode
from iree_core.vm.errors import Status, VmError, count_placeholders
from iree_core.vm.intrinsics import convert
from iree_core.vm.module import Function
from iree_core.vm.opcodes import BY_NAME, Opcode
from iree_core.vm.types import F32, I32, I64, REF, Type, parse_convention

Argument = Register | int | float | None
"""An input: a register, or a constant that takes the type the instruction expects. None is the null ref."""


class ImportHandle(NamedTuple):
    number: int
    convention: str


class GlobalHandle(NamedTuple):
    number: int
    type: Type


class RodataHandle(NamedTuple):
    number: int


class Label:
    """A branch target, which `FunctionBuilder.place` puts before the next instruction."""

    position: int | None = None


class LoopLabels(NamedTuple):
    """Branch to `start` to continue, and to `exit` to break."""

    start: Label
    exit: Label


class FunctionBuilder:
    """Made by `ModuleBuilder.add_function`. Conditions, list sizes and list indices are integers of either width."""

    def __init__(self, name: str, convention: str, exported: bool, index: int, strings: dict[str, int]) -> None:
        self.name = name
        self.convention = convention
        self.exported = exported
        self.index = index
        self.attributes: dict[str, str] = {}
        self._strings = strings
        self._registers: list[Register] = []
        self._temporaries: list[list[Register]] = []
        self._spare: dict[Type, list[Register]] = {type_: [] for type_ in Type}
        self._body: list[Instruction] = []
        self._branches: dict[int, Label] = {}
        self._last_if: Label | None = None
        parameter_types, self._result_types = parse_convention(convention)
        self.parameters = tuple(map(self.register, parameter_types))

    def register(self, type_: Type) -> Register:
        """A new register, which is zero or null when the function starts."""
        if self._temporaries and self._spare[type_]:
            register = self._spare[type_].pop()
        else:
            self._registers.append(register := Register(type_, len(self._registers)))
        if self._temporaries:
            self._temporaries[-1].append(register)
        return register

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Registers that are made within it start with any value, and are not used after it.

        They are made again for the next. A call costs time for each register, also those of branches it does not take.
        """
        self._temporaries.append([])
        yield
        for register in self._temporaries.pop():
            self._spare[register.type].append(register)

    def variable(self, type_: Type, initial: Argument) -> Register:
        """A new register that is set here."""
        return self.emit(f"move.{type_}", initial)

    def assign(self, target: Register, value: Argument) -> None:
        self.emit(f"move.{target.type}", value, into=target)

    def emit(self, name: str, *inputs: Argument, into: Register | None = None) -> Register:
        """Add an instruction of the opcode table that has a result and no attribute, and return the result.

        The type suffix may be left off: `emit("add", a, 1)` takes it from the registers, or else is i64.
        """
        opcode = BY_NAME.get(name) or BY_NAME.get(f"{name}.{_type_of(inputs[1:] if name == 'select' else inputs)}")
        if opcode is None or opcode.result is None or opcode.attributes:
            raise ValueError(f"there is no opcode {name!r} that computes a result from {inputs}")
        return self._compute(opcode, inputs, into=into)

    def cast(self, value: Register, type_: Type) -> Register:
        return value if value.type is type_ else self.emit(f"cast.{value.type}.{type_}", value)

    def load(self, variable: GlobalHandle) -> Register:
        return self._compute(BY_NAME[f"global.load.{variable.type}"], (), (variable.number,))

    def store(self, variable: GlobalHandle, value: Argument) -> None:
        self._add(BY_NAME[f"global.store.{variable.type}"], (value,), (variable.number,))

    def rodata(self, segment: RodataHandle) -> Register:
        """The segment as a `vm.buffer`."""
        return self._compute(BY_NAME["rodata"], (), (segment.number,))

    def new_list(self, element_type: Type | str | None, size: Argument = 0) -> Register:
        """A list of `size` zeros or nulls. A str names a registered ref type, and None makes a variant list."""
        if isinstance(element_type, str):
            return self._compute(BY_NAME["list.alloc.typed"], (size,), (self._string(element_type),))
        return self.emit(f"list.alloc.{element_type or 'variant'}", size)

    def list_of(self, element_type: Type, values: Sequence[Argument]) -> Register:
        result = self.new_list(element_type, len(values))
        for index, value in enumerate(values):
            self.list_set(result, index, value, element_type)
        return result

    def list_size(self, list_: Register) -> Register:
        return self.emit("list.size", list_)

    def list_resize(self, list_: Register, size: Argument) -> None:
        self._add(BY_NAME["list.resize"], (list_, size))

    def list_get(self, list_: Register, index: Argument, type_: Type) -> Register:
        return self.emit(f"list.get.{type_}", list_, index)

    def list_set(self, list_: Register, index: Argument, value: Argument, type_: Type | None = None) -> None:
        """`type_` is needed only to store an integer constant as something other than i64."""
        self._add(BY_NAME[f"list.set.{type_ or _type_of((value,))}"], (list_, index, value))

    def call(self, callee: FunctionBuilder | ImportHandle, *arguments: Argument) -> Any:
        """Returns None, a register or a tuple of registers, as the callee has no, one or several results."""
        parameter_types, result_types = parse_convention(callee.convention)
        results = tuple(map(self.register, result_types))
        if isinstance(callee, ImportHandle):
            self._add(opcodes.CALL_IMPORT, arguments, (callee.number,), results, _letters(parameter_types))
        else:
            self._add(opcodes.CALL, arguments, (callee.index,), results, _letters(parameter_types))
        return results[0] if len(results) == 1 else results or None

    def return_(self, *values: Argument) -> None:
        """A function without results returns at its end by itself."""
        self._add(opcodes.RETURN, values, letters=_letters(self._result_types))

    def fail(self, status: Status, message: str, *values: Argument) -> None:
        """Each `{}` in `message` takes an integer. Pass other people's text through `messages.escape`."""
        attributes = (int(status), self._string(message))
        self._add(opcodes.FAIL, values, attributes, letters="n" * count_placeholders(message))

    def fail_if(self, condition: Argument, status: Status, message: str, *values: Argument) -> None:
        with self.if_(condition):
            self.fail(status, message, *values)

    def place(self, label: Label) -> None:
        if label.position is not None:
            raise ValueError("the label is already placed")
        label.position = len(self._body)

    def branch(self, label: Label) -> None:
        self._branch(opcodes.BRANCH, label)

    def branch_if(self, condition: Argument, label: Label) -> None:
        self._branch(opcodes.BRANCH_IF, label, condition)

    def branch_unless(self, condition: Argument, label: Label) -> None:
        self._branch(opcodes.BRANCH_UNLESS, label, condition)

    @contextmanager
    def if_(self, condition: Argument) -> Iterator[None]:
        yield from self._skippable(opcodes.BRANCH_UNLESS, condition)

    @contextmanager
    def unless(self, condition: Argument) -> Iterator[None]:
        yield from self._skippable(opcodes.BRANCH_IF, condition)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """Directly follows an `if_` or `unless` block."""
        skip, end = self._last_if, Label()
        if skip is None or skip.position != len(self._body):
            raise ValueError("else_ must directly follow if_ or unless")
        self.branch(end)
        skip.position += 1
        yield
        self.place(end)
        self._last_if = None

    @contextmanager
    def loop(self) -> Iterator[LoopLabels]:
        """Repeat the block until it branches to the `exit` label."""
        labels = LoopLabels(Label(), Label())
        self.place(labels.start)
        yield labels
        self.branch(labels.start)
        self.place(labels.exit)

    @contextmanager
    def for_range(self, count: Argument) -> Iterator[Register]:
        """Run the block for each i64 index from 0 up to `count`."""
        index = self.variable(I64, 0)
        with self.loop() as loop:
            self.branch_unless(self.emit("lt.i64", index, count), loop.exit)
            yield index
            self.emit("add.i64", index, 1, into=index)

    def build(self) -> Function:
        body = list(self._body)
        for index, label in self._branches.items():
            if label.position is None:
                raise ValueError(f"{self.name!r} branches to a label that was never placed")
            body[index] = body[index]._replace(attributes=(label.position,))
        label_at_end = any(label.position == len(body) for label in self._branches.values())
        if label_at_end or not body or body[-1].opcode not in opcodes.TERMINATORS:
            body.append(self._final_instruction())
        registers = _letters([register.type for register in self._registers])
        return Function(self.name, self.convention, self.exported, dict(self.attributes), registers, encode(body))

    def _final_instruction(self) -> Instruction:
        if not self._result_types:
            return Instruction(opcodes.RETURN, (), (), ())
        return Instruction(opcodes.FAIL, (Status.INTERNAL, self._string("a function ended without a result")), (), ())

    def _skippable(self, skip_opcode: Opcode, condition: Argument) -> Iterator[None]:
        skip = Label()
        self._branch(skip_opcode, skip, condition)
        yield
        self.place(skip)
        self._last_if = skip

    def _branch(self, opcode: Opcode, label: Label, *condition: Argument) -> None:
        self._add(opcode, condition)
        self._branches[len(self._body) - 1] = label

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _compute(
        self, opcode: Opcode, inputs: Sequence[Argument], attributes: tuple[int, ...] = (), into: Register | None = None
    ) -> Register:
        assert opcode.result is not None
        if into is None:
            into = self.register(opcode.result)
        else:
            self._operand(opcode, into, opcode.result.value)
        self._add(opcode, inputs, attributes, (into,))
        return into

    def _add(
        self,
        opcode: Opcode,
        inputs: Sequence[Argument],
        attributes: tuple[int, ...] = (),
        results: tuple[Register, ...] = (),
        letters: str = "",
    ) -> None:
        letters = opcode.inputs or letters
        if len(inputs) != len(letters):
            raise TypeError(f"{opcode.name} in {self.name!r} takes {len(letters)} inputs, got {len(inputs)}")
        operands = [self._operand(opcode, value, letter) for value, letter in zip(inputs, letters, strict=True)]
        self._body.append(Instruction(opcode, attributes, results, tuple(operands)))

    def _operand(self, opcode: Opcode, value: Argument, letter: str) -> Operand:
        expected = I64 if letter == "n" else Type(letter)
        if isinstance(value, Register):
            if value.index >= len(self._registers) or self._registers[value.index] is not value:
                raise ValueError(f"{opcode.name} in {self.name!r} uses {value} of another function")
            if value.type is expected or (letter == "n" and value.type is I32):
                return value
        elif expected is not REF or value is None:
            with suppress(VmError):
                return Constant(expected, convert(value, expected))
        raise TypeError(f"{opcode.name} in {self.name!r} expects {expected}, got {value!r}")


def _letters(types: Sequence[Type]) -> str:
    return "".join(type_.value for type_ in types)


def _type_of(values: Sequence[Argument]) -> Type:
    """The type of the first register, or else the one that the constants suggest."""
    for value in values:
        if isinstance(value, Register):
            return value.type
    if None in values:
        return REF
    return F32 if any(isinstance(value, float) for value in values) else I64
