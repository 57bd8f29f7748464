"""Recovers `if` and `while` from branches, for a target language that has no goto."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from iree_core.tuples import NamedTuple
from iree_core.vm import opcodes
from iree_core.vm.bytecode import Instruction

# Python refuses 20 nested loops and try blocks, and 100 levels of indentation.
_MAX_LOOP_DEPTH = 16
_MAX_DEPTH = 80


class Jump(Enum):
    BREAK = "break"
    CONTINUE = "continue"


class If(NamedTuple):
    """Runs `then` if the conditional branch at index `branch` is `taken`, or is not; otherwise `otherwise`."""

    branch: int
    taken: bool
    then: Sequence[Statement]
    otherwise: Sequence[Statement] = ()


class Loop(NamedTuple):
    """Repeats until a `Jump.BREAK`."""

    body: Sequence[Statement]


Statement = int | If | Loop | Jump
"""An int is the index of an instruction that is no branch."""


class _Unstructured(Exception):
    pass


class _Scope(NamedTuple):
    """Where the innermost loop starts and ends, and how deep we are."""

    loop_start: int = -1
    loop_end: int = -1
    loop_depth: int = 0
    depth: int = 0


def structure(body: Sequence[Instruction]) -> list[Statement] | None:
    """The function as nested statements, or None if its branches do not nest. Takes linear time."""
    try:
        return _Structurer(body).region(0, len(body), _Scope())
    except _Unstructured:
        return None


class _Structurer:
    def __init__(self, body: Sequence[Instruction]) -> None:
        self._body = body
        self._targets = [instruction.target for instruction in body]
        self._loop_ends = {
            target: index + 1 for index, target in enumerate(self._targets) if target is not None and target <= index
        }

    def region(self, index: int, end: int, outer: _Scope) -> list[Statement]:
        """The instructions from `index` up to `end`, which control may enter only at the start."""
        scope = outer._replace(depth=outer.depth + 1)
        if scope.depth > _MAX_DEPTH or scope.loop_depth > _MAX_LOOP_DEPTH:
            raise _Unstructured
        statements: list[Statement] = []
        while index < end:
            statement: Statement
            if index in self._loop_ends and index != scope.loop_start:
                statement, index = self._loop(index, end, scope)
            elif (target := self._targets[index]) is not None:
                statement, index = self._branch(index, target, end, scope)
            else:
                statement, index = index, index + 1
            statements.append(statement)
        return statements

    def _loop(self, start: int, end: int, scope: _Scope) -> tuple[Loop, int]:
        loop_end = self._loop_ends[start]
        if loop_end > end:
            raise _Unstructured
        body = self.region(start, loop_end, _Scope(start, loop_end, scope.loop_depth + 1, scope.depth))
        return Loop(body[:-1] if body[-1] is Jump.CONTINUE else [*body, Jump.BREAK]), loop_end

    def _branch(self, index: int, target: int, end: int, scope: _Scope) -> tuple[Statement, int]:
        conditional = self._body[index].opcode is not opcodes.BRANCH
        if conditional and index < target <= end and target != scope.loop_end:
            return self._if(index, target, end, scope)
        jump = self._jump(target, scope)
        return If(index, True, [jump]) if conditional else jump, index + 1

    def _if(self, index: int, target: int, end: int, scope: _Scope) -> tuple[If, int]:
        join = self._targets[target - 1]
        if self._body[target - 1].opcode is opcodes.BRANCH and join is not None and target <= join <= end:
            return If(index, False, self.region(index + 1, target - 1, scope), self.region(target, join, scope)), join
        return If(index, False, self.region(index + 1, target, scope)), target

    def _jump(self, target: int, scope: _Scope) -> Statement:
        if target == scope.loop_start:
            return Jump.CONTINUE
        if target == scope.loop_end:
            return Jump.BREAK
        if self._body[target].opcode in (opcodes.RETURN, opcodes.FAIL):
            return target
        raise _Unstructured
