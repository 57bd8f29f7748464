"""Translates one VM function to one C function."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.emit.c.symbols import Symbols
from iree_core.compiler.emit.c.syntax import C_TYPES, indented, literal, prototype, register_name, string_literal
from iree_core.vm import opcodes
from iree_core.vm.bytecode import Instruction, Operand, Register
from iree_core.vm.errors import Status
from iree_core.vm.module import Module
from iree_core.vm.opcodes import Attribute, Form
from iree_core.vm.types import REF, Type, parse_convention


class FunctionEmitter:
    """Each ref register owns a reference, and every path leaves through the label `done`, which releases them."""

    def __init__(self, module: Module, symbols: Symbols) -> None:
        self._module = module
        self._symbols = symbols

    def declaration(self, index: int) -> str:
        function = self._module.functions[index]
        return ("" if function.exported else "static ") + prototype(self._symbols.functions[index], function.convention)

    def definition(self, index: int, body: Sequence[Instruction]) -> list[str]:
        function = self._module.functions[index]
        registers = [Register(Type(letter), place) for place, letter in enumerate(function.registers)]
        parameter_count = len(parse_convention(function.convention)[0])
        prologue = [
            f"{self._symbols.prefix}_state_t* state = module_state;",
            "vm_status_t status = NULL;",
            *(_declare(each) for each in registers[parameter_count:]),
            *(f"vm_ref_retain({_operand(each)});" for each in registers[:parameter_count] if each.type is REF),
        ]
        lines = [f"{self.declaration(index)} {{", *indented(prologue), ""]
        targets = {instruction.target for instruction in body}
        for place, instruction in enumerate(body):
            if place in targets:
                lines.append(f"block_{place}:")
            lines += indented(f"{statement};" for statement in self._statements(instruction))
        releases = [f"vm_ref_release({_operand(each)});" for each in registers if each.type is REF]
        return [*lines, "", "done:", *indented([*releases, "return status;"]), "}"]

    def _statements(self, instruction: Instruction) -> list[str]:
        opcode, _, results, inputs = instruction
        if opcode.form is Form.CONTROL:
            return self._control(instruction)
        result = _operand(results[0]) if results else ""
        text = opcode.c.format(*map(_operand, inputs), a="".join(self._attributes(instruction)), out=f"&{result}")
        if "{out}" in opcode.c:
            return [f"VM_TRY({text})"]
        if not results:
            return [text]
        return [f"vm_ref_assign(&{result}, {text})" if opcode.result is REF else f"{result} = {text}"]

    def _control(self, instruction: Instruction) -> list[str]:
        opcode, attributes = instruction.opcode, self._attributes(instruction)
        inputs = [_operand(each) for each in instruction.inputs]
        if opcode is opcodes.RETURN:
            return [*(_store_result(*pair) for pair in enumerate(instruction.inputs)), "goto done"]
        if opcode is opcodes.FAIL:
            values = f"(const int64_t[]){{{', '.join(inputs)}}}" if inputs else "NULL"
            return [f"status = vm_fail({', '.join(attributes)}, {values})", "goto done"]
        if opcode is opcodes.BRANCH:
            return [f"goto {attributes[0]}"]
        if instruction.target is not None:
            return [f"if ({'' if opcode is opcodes.BRANCH_IF else '!'}{inputs[0]}) goto {attributes[0]}"]
        arguments = [self._callee_state(instruction), *inputs, *(f"&{_operand(each)}" for each in instruction.results)]
        return [f"VM_TRY({attributes[0]}({', '.join(arguments)}))"]

    def _callee_state(self, call: Instruction) -> str:
        if call.opcode is opcodes.CALL:
            return "state"
        return f"state->{self._symbols.dependency_field(self._symbols.import_modules[call.attributes[0]])}"

    def _attributes(self, instruction: Instruction) -> list[str]:
        pairs = zip(instruction.opcode.attributes, instruction.attributes, strict=True)
        return [self._attribute(kind, value) for kind, value in pairs]

    def _attribute(self, kind: Attribute, value: int) -> str:
        match kind:
            case Attribute.GLOBAL:
                return f"state->{self._symbols.globals[value]}"
            case Attribute.RODATA:
                return f"&{self._symbols.prefix}_rodata[{value}].ref"
            case Attribute.STRING:
                return string_literal(self._module.strings[value])
            case Attribute.STATUS:
                return f"VM_{Status(value).name}"
            case Attribute.FUNCTION:
                return self._symbols.functions[value]
            case Attribute.IMPORT:
                return self._symbols.imports[value]
            case Attribute.TARGET:
                return f"block_{value}"


def _operand(operand: Operand) -> str:
    return register_name(operand.type, operand.index) if isinstance(operand, Register) else literal(*operand)


def _declare(register: Register) -> str:
    return f"{C_TYPES[register.type]} {_operand(register)} = {'NULL' if register.type is REF else 0};"


def _store_result(index: int, value: Operand) -> str:
    return f"vm_ref_assign(out{index}, {_operand(value)})" if value.type is REF else f"*out{index} = {_operand(value)}"
