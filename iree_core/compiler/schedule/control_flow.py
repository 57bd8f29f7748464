"""Schedules loops and branches: as jumps inside a command buffer where shapes allow, otherwise as VM steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.schedule.commands import Command, Jump, Label
from iree_core.compiler.schedule.steps import BindSymbols, Block, Choice, Loop, Resize
from iree_core.compiler.schedule.storage import Storage, View
from iree_core.compiler.schedule.updates import CarriedUpdates

if TYPE_CHECKING:
    from iree_core.compiler.schedule.scheduler import Scheduler


def add_loop(scheduler: Scheduler, node: Node) -> None:
    condition, body = node.regions
    carried = [scheduler.storage_for(value.type) for value in body.inputs]
    for storage, argument, result in zip(carried, body.inputs, node.outputs, strict=True):
        storage.mutable = True
        storage.sized_by_steps = not storage.on_host and not dims.symbols_of(argument.shape).isdisjoint(node.symbols)
        scheduler.views[argument] = scheduler.views[result] = storage.whole()
    _carry(scheduler, node, node.operands, carried, {})
    with scheduler.block(node.symbols) as test:
        scheduler.add_graph(condition)
        flag = scheduler.view(condition.outputs[0])
    with scheduler.block(node.symbols) as step:
        updates = CarriedUpdates(body, scheduler.views, step)
        scheduler.add_graph(body, updates)
        _carry(scheduler, node, body.outputs, carried, updates.whole)
    if _only_commands(test, step):
        start, end = Label(), Label()
        scheduler.steps += [start, *test, Jump((flag,), target=end), *step, Jump(target=start), end]
    else:
        scheduler.steps.append(Loop(test, flag, step))


def add_switch(scheduler: Scheduler, node: Node) -> None:
    selector = scheduler.view(node.operands[0])
    results = [scheduler.storage_for(value.type) for value in node.outputs]
    blocks = []
    for region in node.regions:
        with scheduler.block() as block:
            scheduler.add_graph(region)
            _bind_symbols(scheduler, node, region.outputs)
            for value, storage in zip(region.outputs, results, strict=True):
                scheduler.move(value.type, scheduler.view(value), storage)
        blocks.append(block)
    scheduler.views.update({value: storage.whole() for value, storage in zip(node.outputs, results, strict=True)})
    if len(blocks) == 2 and selector.length == 1 and _only_commands(*blocks):
        if_zero, end = Label(), Label()
        scheduler.steps += [Jump((selector,), target=if_zero), *blocks[1], Jump(target=end), if_zero, *blocks[0], end]
    else:
        scheduler.steps.append(Choice(selector, blocks))


def _only_commands(*blocks: Block) -> bool:
    return all(isinstance(step, Command) for block in blocks for step in block)


def _carry(
    scheduler: Scheduler,
    node: Node,
    values: Sequence[Value],
    carried: Sequence[Storage],
    filled: Mapping[Storage, View],
) -> None:
    """Assigns all loop-carried values as if at once. `filled` holds the whole present range of each storage."""
    sources = [scheduler.view(value) for value in values]
    for position, value in enumerate(values):
        if sources[position].storage in carried and sources[position] != filled.get(carried[position]):
            staged = scheduler.storage_for(value.type)
            scheduler.move(value.type, sources[position], staged)
            sources[position] = staged.whole()
    for source, storage in zip(sources, carried, strict=True):
        if storage.sized_by_steps:
            scheduler.steps.append(Resize(storage, source.length))
    for value, source, storage in zip(values, sources, carried, strict=True):
        scheduler.move(value.type, source, storage)
    _bind_symbols(scheduler, node, values)  # Last, because the sources' sizes speak of the old dims.


def _bind_symbols(scheduler: Scheduler, node: Node, values: Sequence[Value]) -> None:
    bound: dict[Expr, Dim] = {}
    for result, value in zip(node.outputs, values, strict=True):
        for symbol, dim in zip(result.shape, value.shape, strict=True):
            if isinstance(symbol, Expr) and symbol in node.symbols:
                bound[symbol] = dim
    if bound:
        scheduler.steps.append(BindSymbols(bound))
