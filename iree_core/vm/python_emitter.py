"""Translates a bytecode function to Python, which is how a context runs it.

The source holds only numbers and names made up here. Registers are locals; `g<n>`, `f<n>`, `import<n>`, `rodata`,
`strings` and the intrinsics come from the context's namespace.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType

from iree_core.vm import opcodes
from iree_core.vm.bytecode import Constant, Instruction, Operand, Register
from iree_core.vm.control_flow import If, Jump, Loop, Statement, structure
from iree_core.vm.module import Module
from iree_core.vm.opcodes import Attribute, Form
from iree_core.vm.types import F32, I32, I64, REF, parse_convention
from iree_core.vm.verifier import verify_function

_SMALL = 2**30 - 1
"""CPython compares integers up to here on a fast path, so range checks try this bound first."""

_ZEROS = {I32: "0", I64: "0", F32: "0.0", REF: "None"}
_ATTRIBUTE_NAMES = {
    Attribute.GLOBAL: "g{}",
    Attribute.FUNCTION: "f{}",
    Attribute.IMPORT: "import{}",
    Attribute.RODATA: "rodata[{}]",
    Attribute.STRING: "strings[{}]",
    Attribute.STATUS: "{}",
}
_RANGE_HANDLERS = {Form.WRAPPING: "wrap", Form.CHECKED: "check_overflow"}


def compile_function(module: Module, index: int) -> CodeType:
    definition = compile(emit_function(module, index), "<vm>", "exec", dont_inherit=True)
    return next(constant for constant in definition.co_consts if isinstance(constant, CodeType))


def emit_function(module: Module, index: int) -> str:
    """Verify a function and return its Python source."""
    function = module.functions[index]
    body = verify_function(module, function)
    parameters = [Register(type_, place) for place, type_ in enumerate(parse_convention(function.convention)[0])]
    writer = _BodyWriter(body, len(parameters))
    stored = {each.attributes[0] for each in body if Attribute.GLOBAL in each.opcode.attributes and each.inputs}
    prologue = [f"global {', '.join(f'g{each}' for each in sorted(stored))}"] if stored else []
    if function.exported:
        prologue += map(_argument_check, parameters)
    prologue += [f"r{place} = {zero}" for place, zero in writer.read_unset.items()]
    lines = [
        f"def f{index}({', '.join(map(_operand, parameters))}):",
        *(f" {line}" for line in prologue),
        " try:",
        *writer.lines,
        " except (IndexError, AttributeError, ZeroDivisionError) as error:",
        "  translate(error)",
        "  raise",
    ]
    return "\n".join(lines) + "\n"


def _argument_check(parameter: Register) -> str:
    name = _operand(parameter)
    conversion = f"{name} = convert({name}, {parameter.type.name})"
    if parameter.type is F32:
        return conversion
    if parameter.type is REF:
        return f"if type({name}) in NUMBERS: {conversion}"
    return f"if type({name}) is not int or {_is_large(name)}: {conversion}"


def _is_large(name: str) -> str:
    return f"{name} > {_SMALL} or {name} < -{_SMALL}"


def _operand(operand: Operand) -> str:
    if isinstance(operand, Register):
        return f"r{operand.index}"
    text = repr(operand.value)
    return f"({text})" if text.startswith("-") else text


class _BodyWriter:
    """Writes the statements of one function into `lines`."""

    def __init__(self, body: Sequence[Instruction], parameter_count: int) -> None:
        self.lines: list[str] = []
        self.read_unset: dict[int, str] = {}
        """The starting value of each register that may be read before it is written."""
        self._body = body
        self._indent = "  "
        self._assigned = dict.fromkeys(range(parameter_count))  # An ordered set, so that a block can undo its own.
        self._targets = {target for each in body if (target := each.target) is not None}
        self._reads = Counter(operand for each in body for operand in each.inputs if isinstance(operand, Register))
        statements = structure(body)
        if statements is None:
            self._write_dispatch_loop()
        else:
            self._write_statements(statements)

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._line(header)
        line_count, assigned_count = len(self.lines), len(self._assigned)
        self._indent += " "
        yield
        if len(self.lines) == line_count:
            self._line("pass")
        self._indent = self._indent[:-1]
        while len(self._assigned) > assigned_count:
            self._assigned.popitem()

    def _write_statements(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, If):
                with self._block(f"if {self._condition(statement.branch, statement.taken)}:"):
                    self._write_statements(statement.then)
                if statement.otherwise:
                    with self._block("else:"):
                        self._write_statements(statement.otherwise)
            elif isinstance(statement, Loop):
                with self._block("while True:"):
                    self._write_statements(statement.body)
            elif isinstance(statement, Jump):
                self._line(statement.value)
            else:
                self._write_instruction(statement)

    def _write_dispatch_loop(self) -> None:
        """The general case: a binary search for the block that starts at instruction `pc`."""
        self._line("pc = 0")
        with self._block("while True:"):
            self._write_search([*sorted({0, *self._targets}), len(self._body)])

    def _write_search(self, bounds: Sequence[int]) -> None:
        if len(bounds) == 2:
            self._write_basic_block(*bounds)
            return
        middle = len(bounds) // 2
        with self._block(f"if pc < {bounds[middle]}:"):
            self._write_search(bounds[: middle + 1])
        with self._block("else:"):
            self._write_search(bounds[middle:])

    def _write_basic_block(self, start: int, end: int) -> None:
        for index in range(start, end):
            instruction = self._body[index]
            jump = f"pc = {instruction.target}; continue"
            if instruction.target is None:
                self._write_instruction(index)
            elif instruction.opcode is opcodes.BRANCH:
                self._line(jump)
            else:
                self._line(f"if {self._condition(index, taken=True)}: {jump}")
        self._line(f"pc = {end}")

    def _feeds_only_next_branch(self, index: int) -> bool:
        """Whether instruction `index` is a comparison that can move into the `if` that follows it."""
        instruction = self._body[index]
        if instruction.opcode.form is not Form.PREDICATE or index + 1 in self._targets:
            return False
        following = self._body[index + 1]
        only_reader = following.inputs == instruction.results and self._reads[instruction.results[0]] == 1
        return only_reader and following.target is not None

    def _condition(self, branch: int, taken: bool) -> str:
        instruction = self._body[branch]
        if branch > 0 and self._feeds_only_next_branch(branch - 1):
            test = self._fill_template(self._body[branch - 1])
        else:
            (test,) = self._read(instruction)
        return test if taken == (instruction.opcode is opcodes.BRANCH_IF) else f"not {test}"

    def _read(self, instruction: Instruction) -> list[str]:
        for operand in instruction.inputs:
            if isinstance(operand, Register) and operand.index not in self._assigned:
                self.read_unset[operand.index] = _ZEROS[operand.type]
        return [_operand(operand) for operand in instruction.inputs]

    def _fill_template(self, instruction: Instruction) -> str:
        return instruction.opcode.python.format(*self._read(instruction), a="".join(_attributes(instruction)))

    def _write_instruction(self, index: int) -> None:
        if self._feeds_only_next_branch(index):
            return
        instruction = self._body[index]
        opcode, _, results, inputs = instruction
        text = self._control_text(instruction) if opcode.form is Form.CONTROL else self._fill_template(instruction)
        if opcode.form is Form.PREDICATE:
            text = f"1 if {text} else 0"
        # Python would count a negative subscript from the end.
        if "[{1}]" in opcode.python and not (isinstance(inputs[1], Constant) and inputs[1].value >= 0):
            self._line(f"if {_operand(inputs[1])} < 0: raise IndexError")
        names = ", ".join(map(_operand, results))
        self._line(f"{names} = {text}" if results else text)
        if opcode.form in _RANGE_HANDLERS:
            handler = _RANGE_HANDLERS[opcode.form]
            self._line(f"if {_is_large(names)}: {names} = {handler}({names}, {results[0].type.name})")
        for result in results:
            self._assigned.setdefault(result.index)

    def _control_text(self, instruction: Instruction) -> str:
        attributes, inputs = _attributes(instruction), self._read(instruction)
        if instruction.opcode is opcodes.RETURN:
            return f"return {', '.join(inputs)}".rstrip()
        if instruction.opcode is opcodes.FAIL:
            return f"raise failure({', '.join(attributes + inputs)})"
        return f"{attributes[0]}({', '.join(inputs)})"


def _attributes(instruction: Instruction) -> list[str]:
    pairs = zip(instruction.opcode.attributes, instruction.attributes, strict=True)
    return [_ATTRIBUTE_NAMES[kind].format(value) for kind, value in pairs]
