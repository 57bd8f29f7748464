"""Checks bytecode ahead of execution, so that neither emitter has to trust it."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from graphlib import CycleError, TopologicalSorter

from iree_core.vm import opcodes
from iree_core.vm.bytecode import Instruction, Operand, decode
from iree_core.vm.errors import Status, count_placeholders
from iree_core.vm.module import Function, Module
from iree_core.vm.opcodes import Attribute
from iree_core.vm.types import I32, I64, Type, parse_convention

_ACCEPTED_TYPES = {"n": (I32, I64), **{type_.value: (type_,) for type_ in Type}}


def verify_module(module: Module) -> list[list[Instruction]]:
    """The instructions of each function. Raises ValueError on the first fault, recursion included."""
    bodies = [verify_function(module, function) for function in module.functions]
    callees = {
        index: {each.attributes[0] for each in body if each.opcode is opcodes.CALL} for index, body in enumerate(bodies)
    }
    try:
        TopologicalSorter(callees).prepare()
    except CycleError as error:
        name = module.functions[error.args[1][0]].name
        raise ValueError(f"invalid bytecode in {name!r}: the function is recursive") from None
    return bodies


def verify_function(module: Module, function: Function) -> list[Instruction]:
    """The function's instructions. Raises ValueError on the first fault."""
    place = repr(function.name)
    try:
        if not function.registers.startswith(_sides(function.convention)[0]):
            raise ValueError(f"the first registers are not the parameters of {function.convention}")
        body = decode(function)
        if not body or body[-1].opcode not in opcodes.TERMINATORS:
            raise ValueError("execution can run off the end")
    except ValueError as error:
        raise ValueError(f"invalid bytecode in {place}: {error}") from None
    tables: dict[Attribute, Sized] = {
        Attribute.GLOBAL: module.globals,
        Attribute.RODATA: module.rodata,
        Attribute.STRING: module.strings,
        Attribute.STATUS: Status,
        Attribute.FUNCTION: module.functions,
        Attribute.IMPORT: module.imports,
        Attribute.TARGET: body,
    }
    for index, instruction in enumerate(body):
        try:
            for kind, value in zip(instruction.opcode.attributes, instruction.attributes, strict=True):
                if not 0 <= value < len(tables[kind]):
                    raise ValueError(f"{kind.name.lower()} {value} does not exist")
            _verify_types(module, function, instruction)
        except ValueError as error:
            raise ValueError(f"invalid bytecode in {place} at {index} ({instruction.opcode.name}): {error}") from None
    return body


def _verify_types(module: Module, function: Function, instruction: Instruction) -> None:
    opcode, attributes, results, inputs = instruction
    if opcode.inputs is not None:
        input_letters, result_letters = opcode.inputs, opcode.result.value if opcode.result else ""
    elif opcode is opcodes.CALL:
        input_letters, result_letters = _sides(module.functions[attributes[0]].convention)
    elif opcode is opcodes.CALL_IMPORT:
        input_letters, result_letters = _sides(module.imports[attributes[0]].convention)
    elif opcode is opcodes.RETURN:
        input_letters, result_letters = _sides(function.convention)[1], ""
    else:
        if attributes[0] == Status.OK:
            raise ValueError("a failure cannot have the status OK")
        input_letters, result_letters = "n" * count_placeholders(module.strings[attributes[1]]), ""
    _verify_operands("inputs", inputs, input_letters)
    _verify_operands("results", results, result_letters)
    if len(results) > 1 and len(set(results)) < len(results):
        raise ValueError("two results share a register")
    if Attribute.GLOBAL in opcode.attributes:
        declared = module.globals[attributes[0]]
        if declared.type is not (results or inputs)[0].type:
            raise ValueError(f"global {declared.name!r} has type {declared.type}")


def _verify_operands(role: str, operands: Sequence[Operand], letters: str) -> None:
    if len(operands) != len(letters):
        raise ValueError(f"expected {len(letters)} {role}, got {len(operands)}")
    for operand, letter in zip(operands, letters, strict=True):
        if operand.type not in _ACCEPTED_TYPES[letter]:
            expected = " or ".join(map(str, _ACCEPTED_TYPES[letter]))
            raise ValueError(f"expected {expected} among the {role}, got {operand.type}")


def _sides(convention: str) -> tuple[str, str]:
    """The letters of the parameters and of the results."""
    parse_convention(convention)
    parameters, results = convention.replace("v", "").split("_")
    return parameters, results
