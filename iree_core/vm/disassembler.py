"""Prints a module as text, for people to read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from iree_core.vm.bytecode import Instruction, Operand, Register
from iree_core.vm.errors import Status
from iree_core.vm.module import Function, Module
from iree_core.vm.opcodes import Attribute
from iree_core.vm.verifier import verify_function


def disassemble(module: Module) -> str:
    lines = [f"module {_symbol(module.name)}", *_reflection(module.attributes)]
    lines += [f"import {_symbol(name)} {convention}" for name, convention in module.imports]
    lines += [f"global {_symbol(name)} {type_} = {_literal(initial)}" for name, type_, initial in module.globals]
    lines += [f"rodata #{index}, {len(segment)} bytes" for index, segment in enumerate(module.rodata)]
    if module.initializer is not None:
        lines.append(f"initializer {_symbol(module.functions[module.initializer].name)}")
    for function in module.functions:
        lines += ["", *_function(module, function)]
    return "\n".join(lines) + "\n"


def _function(module: Module, function: Function) -> Iterator[str]:
    body = verify_function(module, function)
    targets = {instruction.target for instruction in body}
    yield f"{'export' if function.exported else 'private'} {_symbol(function.name)} {function.convention}"
    yield from _reflection(function.attributes)
    for index, instruction in enumerate(body):
        if index in targets:
            yield f"^{index}:"
        yield f"  {_instruction(module, instruction)}"


def _instruction(module: Module, instruction: Instruction) -> str:
    opcode, attributes, results, inputs = instruction
    arguments = [_attribute(module, *pair) for pair in zip(opcode.attributes, attributes, strict=True)]
    text = f"{opcode.name} {', '.join([*arguments, *map(_operand, inputs)])}".rstrip()
    return f"{', '.join(map(_operand, results))} = {text}" if results else text


def _attribute(module: Module, kind: Attribute, value: int) -> str:
    match kind:
        case Attribute.GLOBAL:
            return _symbol(module.globals[value].name)
        case Attribute.FUNCTION:
            return _symbol(module.functions[value].name)
        case Attribute.IMPORT:
            return _symbol(module.imports[value].name)
        case Attribute.STRING:
            return repr(module.strings[value])
        case Attribute.STATUS:
            return Status(value).name
        case Attribute.RODATA:
            return f"#{value}"
        case Attribute.TARGET:
            return f"^{value}"


def _reflection(attributes: Mapping[str, str]) -> list[str]:
    return [f"  attribute {key!r} = {value!r}" for key, value in attributes.items()]


def _operand(operand: Operand) -> str:
    return repr(operand) if isinstance(operand, Register) else _literal(operand.value)


def _literal(value: float | None) -> str:
    return "null" if value is None else repr(value)


def _symbol(name: str) -> str:
    return f"@{name}" if name.replace(".", "_").isidentifier() else f"@{name!r}"
