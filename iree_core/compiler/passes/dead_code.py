"""Removes the nodes that nothing needs."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

from iree_core.compiler.ir.dims import Expr, symbols_of
from iree_core.compiler.ir.fields import symbols_in
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import While


def remove_dead_nodes(graph: Graph) -> None:
    """A node also lives if it decides a symbol that a check or the remaining nodes use."""
    decides_symbols = any(node.symbols for region in graph.walk() for node in region.nodes)
    _remove(graph, decides_symbols)


def _remove(graph: Graph, tracks_symbols: bool) -> set[Expr]:
    live: set[Value] = set(graph.outputs)
    symbols = {*graph.checked_symbols(), *symbols_of(dim for value in graph.outputs for dim in value.shape)}
    kept = []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs) or node.has_effects or not symbols.isdisjoint(node.symbols):
            node = _without_idle_values(node, live) if isinstance(node.op, While) else node
            kept.append(node)
            for region in node.regions:
                symbols |= _remove(region, tracks_symbols)
            live.update(node.uses())
            if tracks_symbols:
                symbols |= symbols_used(node)
    graph.nodes = kept[::-1]
    return symbols


def _without_idle_values(loop: Node, live: set[Value]) -> Node:
    """Those that only feed themselves around the loop. Any that binds a symbol stays."""
    condition, body = loop.regions
    sources: dict[Value, list[Value]] = dict(zip(body.inputs, ([value] for value in body.outputs), strict=True))
    pending = [*condition.outputs]
    for argument, result in zip(body.inputs, loop.outputs, strict=True):
        pending += [argument] * (result in live or not symbols_of(result.shape).isdisjoint(loop.symbols))
    for node in (*condition.nodes, *body.nodes):
        uses = node.uses()
        sources.update(dict.fromkeys(node.outputs, uses))
        pending += uses * (node.has_effects or bool(node.symbols))
    needed: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += sources.get(value, [])
    flags = [argument in needed for argument in body.inputs]
    if all(flags):
        return loop
    condition.inputs = body.inputs = list(compress(body.inputs, flags))
    body.outputs = list(compress(body.outputs, flags))
    return replace(loop, inputs=tuple(compress(loop.inputs, flags)), outputs=tuple(compress(loop.outputs, flags)))


def symbols_used(node: Node) -> set[Expr]:
    symbols = symbols_in(node.op) | symbols_of(dim for value in (*node.operands, *node.outputs) for dim in value.shape)
    return symbols.union(*map(symbols_used, node.parts))
