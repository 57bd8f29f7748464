"""The work that the VM does, around and between command buffers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from iree_core.compiler.ir.checks import Check
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.schedule.commands import Command
from iree_core.compiler.schedule.storage import Storage, View
from iree_core.dtypes import DType

Step: TypeAlias = "Command | Segment | HostCall | LoadSymbols | BindSymbols | Resize | Check | Choice | Loop | RunOnce"
Block: TypeAlias = "list[Step]"


@dataclass(eq=False, repr=False)
class Segment:
    """The commands of one command buffer."""

    commands: list[Command]


@dataclass(eq=False, repr=False)
class HostCall:
    """Runs a node through its VM import, which sizes the results and binds the node's symbols."""

    node: Node
    operands: tuple[View | None, ...]
    results: tuple[Storage, ...]


@dataclass(eq=False, repr=False)
class LoadSymbols:
    source: View
    dtype: DType
    symbols: tuple[Expr, ...]


@dataclass(eq=False, repr=False)
class BindSymbols:
    """Sets all the symbols at once, each from the old values."""

    values: dict[Expr, Dim]


@dataclass(eq=False, repr=False)
class Resize:
    storage: Storage
    size: Dim


@dataclass(eq=False, repr=False)
class Choice:
    """Runs the block that the selector numbers, or the last."""

    selector: View
    blocks: list[Block]


@dataclass(eq=False, repr=False)
class Loop:
    condition: Block
    flag: View
    body: Block


@dataclass(eq=False, repr=False)
class RunOnce:
    """The flag is an empty buffer until the block has run."""

    flag: Storage
    block: Block


def blocks_of(step: Step) -> list[Block]:
    match step:
        case Choice():
            return step.blocks
        case Loop():
            return [step.condition, step.body]
        case RunOnce():
            return [step.block]
    return []


def walk_blocks(block: Block) -> Iterator[Block]:
    yield block
    for step in block:
        for inner in blocks_of(step):
            yield from walk_blocks(inner)


def walk_steps(block: Block) -> Iterator[Step]:
    return itertools.chain.from_iterable(walk_blocks(block))


def accesses(step: Step) -> list[tuple[View, bool]]:
    """Each range that the step itself touches, resolved, and whether it is written."""
    reads: tuple[View | None, ...] = ()
    writes: tuple[View, ...] = ()
    match step:
        case Segment():
            return [access for command in step.commands for access in accesses(command)]
        case Command():
            reads, writes = step.reads, step.writes
        case HostCall():
            reads, writes = step.operands, tuple(storage.whole() for storage in step.results)
        case LoadSymbols(source=view) | Choice(selector=view) | Loop(flag=view):
            reads = (view,)
        case Resize():
            writes = (step.storage.whole(),)
    return [(view.resolved(), False) for view in reads if view] + [(view.resolved(), True) for view in writes]


def group_into_segments(root: Block) -> None:
    for block in list(walk_blocks(root)):
        grouped: Block = []
        for step in block:
            if not isinstance(step, Command):
                grouped.append(step)
            elif grouped and isinstance(grouped[-1], Segment):
                grouped[-1].commands.append(step)
            else:
                grouped.append(Segment([step]))
        block[:] = grouped
