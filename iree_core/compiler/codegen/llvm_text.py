"""Writes a module in LLVM's assembly language. Types are their spellings.

Each instruction is formatted once, as it is added. llvmlite's tree of objects takes as long to build and print as LLVM
takes to compile it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

POINTER = "ptr"
VOID = "void"


class LlvmValue:
    """A register, a constant or the address of a global. They compare by identity."""

    __slots__ = ("text", "type", "typed")

    def __init__(self, kind: str, text: str) -> None:
        self.type, self.text, self.typed = kind, text, f"{kind} {text}"


class Phi(LlvmValue):
    __slots__ = ("incoming",)

    incoming: list[str]  # As text, so that a loop is no cycle of objects.

    def add_incoming(self, value: LlvmValue, block: Block) -> None:
        self.incoming.append(f"[{value.text}, %{block.label}]")

    def definition(self) -> str:
        return f"{self.text} = phi {self.type} {', '.join(self.incoming)}"


class Block:
    __slots__ = ("label", "lines", "phis")

    def __init__(self, label: str) -> None:
        self.label = label
        self.phis: list[Phi] = []
        self.lines: list[str] = []


def vector_type(element: str, lanes: int) -> str:
    """One lane is a scalar."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def listed(values: Iterable[LlvmValue]) -> str:
    return ", ".join([value.typed for value in values])


def byte_array(content: bytes) -> LlvmValue:
    return LlvmValue(f"[{len(content)} x i8]", f'c"{_escaped(content)}"')


def global_name(name: str) -> str:
    return f"@{name}" if name.isascii() and name.isidentifier() else f'@"{_escaped(name.encode())}"'


def _escaped(content: bytes) -> str:
    return "\\" + content.hex("\\") if content else ""


class ModuleText:
    """A module that defines one function. Instructions go to the end of `block`."""

    def __init__(self, triple: str, name: str, result: str, parameters: Sequence[str], attributes: str) -> None:
        self.arguments = [LlvmValue(kind, f"%argument{position}") for position, kind in enumerate(parameters)]
        self._triple = triple
        self._signature = f"{result} {global_name(name)}({listed(self.arguments)}) {attributes}"
        self._globals: dict[str, str] = {}
        self._blocks: list[Block] = []
        self._registers = 0
        self.block = self.new_block()

    def __str__(self) -> str:
        lines = [f'target triple = "{self._triple}"', *self._globals.values(), f"define {self._signature} {{"]
        for block in self._blocks:
            body = [*(phi.definition() for phi in reversed(block.phis)), *block.lines]
            lines.append("\n  ".join([f"{block.label}:", *body]))
        return "\n".join([*lines, "}\n"])

    def declare(self, name: str, result: str, parameters: Iterable[str]) -> LlvmValue:
        """A function that is defined elsewhere. `name` starts with its @."""
        if name not in self._globals:
            self._globals[name] = f"declare {result} {name}({', '.join(parameters)})"
        return LlvmValue(POINTER, name)

    def store_constant(self, content: LlvmValue, alignment: int | None = None) -> LlvmValue:
        """The address of private, read-only data."""
        name = f"@constant{len(self._globals)}"
        self._globals[name] = f"{name} = private constant {content.typed}{f', align {alignment}' if alignment else ''}"
        return LlvmValue(POINTER, name)

    def new_block(self) -> Block:
        self._blocks.append(Block(f"block{len(self._blocks)}"))
        return self._blocks[-1]

    def compute(self, kind: str, instruction: str) -> LlvmValue:
        """Adds an instruction that has a result."""
        self._registers += 1
        result = LlvmValue(kind, f"%v{self._registers}")
        self.block.lines.append(f"{result.text} = {instruction}")
        return result

    def perform(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def phi(self, block: Block, *incoming: tuple[LlvmValue, Block]) -> Phi:
        self._registers += 1
        phi = Phi(incoming[0][0].type, f"%v{self._registers}")
        phi.incoming = []
        for value, source in incoming:
            phi.add_incoming(value, source)
        block.phis.append(phi)
        return phi

    def cast(self, opcode: str, value: LlvmValue, kind: str) -> LlvmValue:
        return value if value.type == kind else self.compute(kind, f"{opcode} {value.typed} to {kind}")

    def select(self, condition: LlvmValue, chosen: LlvmValue, otherwise: LlvmValue) -> LlvmValue:
        return self.compute(chosen.type, f"select {condition.typed}, {chosen.typed}, {otherwise.typed}")

    def jump(self, target: Block) -> None:
        self.perform(f"br label %{target.label}")

    def branch(self, condition: LlvmValue, taken: Block, otherwise: Block) -> None:
        self.perform(f"br {condition.typed}, label %{taken.label}, label %{otherwise.label}")
