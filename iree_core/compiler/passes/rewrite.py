"""The rewrite driver. It owns traversal and dead-node removal; rules never change a graph."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from iree_core.compiler.codegen.target import Target
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.passes.dead_code import remove_dead_nodes

_MAX_SWEEPS = 16


class Stage(enum.IntEnum):
    """Each stage runs until none of its rules applies."""

    SIMPLIFY = enum.auto()  # Cancels and merges plain nodes: pads into convolutions, pairs of transposes.
    RECOGNIZE = enum.auto()  # Finds idioms, such as layer norm, before fusion hides them.
    CHAIN = enum.auto()  # Joins elementwise nodes.
    FUSE = enum.auto()  # Hands them to their producers as epilogues.
    COMBINE = enum.auto()  # Joins producers that already carry their epilogues.


class Links:
    """Who defines and who uses each value of one graph."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph, self.target = graph, target
        self._outputs = set(graph.outputs)
        self._producers: dict[Value, Node] = {}
        self._users: defaultdict[Value, list[Node]] = defaultdict(list)
        self._uses: dict[Node, list[Value]] = {}
        for node in graph.nodes:
            self.link(node)

    def producer(self, value: Value | None) -> Node | None:
        """None for constants, inputs and values from outside the region."""
        return None if value is None else self._producers.get(value)

    def users(self, value: Value) -> list[Node]:
        return list(dict.fromkeys(self._users[value]))

    def is_output(self, value: Value) -> bool:
        return value in self._outputs

    def only_used_by(self, value: Value, *nodes: Node) -> bool:
        """Whether nothing else needs `value`, the graph's outputs included."""
        return value not in self._outputs and all(user in nodes for user in self._users[value])

    def __contains__(self, node: Node) -> bool:
        return node in self._uses

    def link(self, node: Node) -> None:
        self._uses[node] = node.uses()
        for value in self._uses[node]:
            self._users[value].append(node)
        self._producers.update(dict.fromkeys(node.outputs, node))

    def unlink(self, node: Node) -> None:
        """Drops a node, and the producers that only it kept alive."""
        pending = [node]
        while pending:
            node = pending.pop()
            for value in self._uses.pop(node, ()):
                self._users[value].remove(node)
                source = self._producers.get(value)
                if source is not None and self._is_dead(source):
                    pending.append(source)

    def _is_dead(self, node: Node) -> bool:
        return not node.symbols and not node.has_effects and all(map(self.only_used_by, node.outputs))


Rule = Callable[[Links, Node], "Node | Sequence[Node] | None"]
_R = TypeVar("_R", bound=Rule)
_RULES: dict[Stage, list[tuple[tuple[type[Op], ...], Rule]]] = {stage: [] for stage in Stage}


def rewrite(stage: Stage, *roots: type[Op]) -> Callable[[_R], _R]:
    """Registers a rule for nodes of the `roots` classes.

    A rule gives None, or the nodes that take the root's place and define the root's own output values. To replace a
    value by another, define it as a `Reshape` of that one. Producers that fall out of use are removed.
    """

    def register(rule: _R) -> _R:
        _RULES[stage].append((roots, rule))
        return rule

    return register


def fuse(op: Op, inputs: Iterable[Value | None], parts: Sequence[Node]) -> Node:
    """One node for `parts`, which are in execution order and end with the root."""
    origins = tuple(dict.fromkeys(origin for part in parts for origin in part.origins))
    return Node(op, tuple(inputs), parts[-1].outputs, origins, parts=tuple(parts))


def run_stage(root: Graph, stage: Stage, target: Target) -> None:
    remove_dead_nodes(root)
    for graph in list(root.walk()):
        for _ in range(_MAX_SWEEPS):
            if not _sweep(graph, _RULES[stage], target):
                break


def _sweep(graph: Graph, rules: Sequence[tuple[tuple[type[Op], ...], Rule]], target: Target) -> bool:
    links, nodes, changed = Links(graph, target), [], False
    for node in graph.nodes:
        attempts = (rule(links, node) for roots, rule in rules if isinstance(node.op, roots))
        found = next((attempt for attempt in attempts if attempt is not None), None) if node in links else None
        if found is None:
            nodes.append(node)
            continue
        replacement = [found] if isinstance(found, Node) else list(found)
        for new in replacement:
            new.origins = new.origins or node.origins
            links.link(new)
        links.unlink(node)
        nodes += replacement
        changed = True
    graph.nodes = [node for node in nodes if node in links]
    return changed
