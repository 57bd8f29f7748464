"""Instructions, and their encoding as little-endian 32-bit words."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import Any

from iree_core.tuples import NamedTuple
from iree_core.vm.module import Function
from iree_core.vm.opcodes import BY_NUMBER, Attribute, Opcode
from iree_core.vm.types import F32, I32, I64, REF, Type


class Register:
    """A mutable, typed slot of one function, which starts as zero or null."""

    __slots__ = ("index", "type")

    def __init__(self, type: Type, index: int) -> None:
        self.type = type
        self.index = index

    def __repr__(self) -> str:
        return f"%{self.type.value}{self.index}"


class Constant(NamedTuple):
    """An immediate input. The only constant ref is None."""

    type: Type
    value: Any


Operand = Register | Constant


class Instruction(NamedTuple):
    opcode: Opcode
    attributes: tuple[int, ...]
    results: tuple[Register, ...]
    inputs: tuple[Operand, ...]

    @property
    def target(self) -> int | None:
        """The index of the instruction that this one branches to, if it is a branch."""
        return self.attributes[0] if self.opcode.attributes == _BRANCH_ATTRIBUTES else None


_BRANCH_ATTRIBUTES = (Attribute.TARGET,)

# An input word is a register index, or one of these tags followed by the value.
_I32_TAG, _I64_TAG, _F32_TAG, _NULL_TAG = -1, -2, -3, -4


def encode(instructions: Iterable[Instruction]) -> bytes:
    words: list[int] = []
    for opcode, attributes, results, inputs in instructions:
        words.append(opcode.number)
        words += attributes
        if opcode.inputs is None:
            words += len(results), len(inputs)
        for operand in (*results, *inputs):
            if isinstance(operand, Register):
                words.append(operand.index)
            else:
                words += _encode_constant(operand)
    return struct.pack(f"<{len(words)}i", *words)


def _encode_constant(constant: Constant) -> tuple[int, ...]:
    if constant.type is I64:
        return _I64_TAG, *struct.unpack("<2i", struct.pack("<q", constant.value))
    if constant.type is F32:
        return _F32_TAG, *struct.unpack("<i", struct.pack("<f", constant.value))
    return (_I32_TAG, constant.value) if constant.type is I32 else (_NULL_TAG,)


def decode(function: Function) -> list[Instruction]:
    """Raises ValueError on a malformed encoding. Whether the instructions make sense is the verifier's question."""
    if len(function.bytecode) % 4:
        raise ValueError("the bytecode is no whole number of words")
    registers = [Register(Type(letter), index) for index, letter in enumerate(function.registers)]
    words = iter(struct.unpack(f"<{len(function.bytecode) // 4}i", function.bytecode))
    try:
        return [_decode_instruction(number, words, registers) for number in words]
    except StopIteration:
        raise ValueError("the bytecode ends inside an instruction") from None


def _decode_instruction(number: int, words: Iterator[int], registers: list[Register]) -> Instruction:
    opcode = BY_NUMBER.get(number)
    if opcode is None:
        raise ValueError(f"unknown opcode {number:#x}")
    attributes = tuple([next(words) for _ in opcode.attributes])
    if opcode.inputs is None:
        result_count, input_count = next(words), next(words)
    else:
        result_count, input_count = int(opcode.result is not None), len(opcode.inputs)
    results = tuple([_register(next(words), registers) for _ in range(result_count)])
    inputs = tuple([_decode_input(words, registers) for _ in range(input_count)])
    return Instruction(opcode, attributes, results, inputs)


def _decode_input(words: Iterator[int], registers: list[Register]) -> Operand:
    word = next(words)
    if word == _I64_TAG:
        return Constant(I64, next(words) & 0xFFFFFFFF | next(words) << 32)
    if word == _I32_TAG:
        return Constant(I32, next(words))
    if word == _F32_TAG:
        return Constant(F32, *struct.unpack("<f", struct.pack("<i", next(words))))
    return Constant(REF, None) if word == _NULL_TAG else _register(word, registers)


def _register(index: int, registers: list[Register]) -> Register:
    if not 0 <= index < len(registers):
        raise ValueError(f"register {index} does not exist")
    return registers[index]
