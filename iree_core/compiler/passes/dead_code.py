"""Removes the nodes that nothing needs."""

from __future__ import annotations

from iree_core.compiler.ir.dims import Expr, symbols_of
from iree_core.compiler.ir.fields import symbols_in
from iree_core.compiler.ir.graph import Graph, Node, Value


def remove_dead_nodes(graph: Graph) -> None:
    """A node also lives if it decides a symbol that the remaining nodes use."""
    decides_symbols = any(node.symbols for region in graph.walk() for node in region.nodes)
    _remove(graph, decides_symbols)


def _remove(graph: Graph, tracks_symbols: bool) -> set[Expr]:
    live: set[Value] = set(graph.outputs)
    symbols = set(symbols_of(dim for value in graph.outputs for dim in value.shape))
    kept = []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs) or node.has_effects or not symbols.isdisjoint(node.symbols):
            kept.append(node)
            for region in node.regions:
                symbols |= _remove(region, tracks_symbols)
            live.update(node.uses())
            if tracks_symbols:
                symbols |= symbols_used(node)
    graph.nodes = kept[::-1]
    return symbols


def symbols_used(node: Node) -> set[Expr]:
    symbols = symbols_in(node.op) | symbols_of(dim for value in (*node.operands, *node.outputs) for dim in value.shape)
    return symbols.union(*map(symbols_used, node.parts))
