"""The rewrite driver. It owns traversal and dead-node removal; rules never change a graph."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.passes.dead_code import remove_dead_nodes
from iree_core.compiler.passes.verification import check_types, verify

_SPARE_SWEEPS = 16
_T = TypeVar("_T")

verifies_graphs = False
"""Whether to verify the whole graph each time that a rule applies. That takes quadratic time, so only tests do."""


class BrokenRule(CompileError):
    """A fault of the compiler, not of the model."""


class Links:
    """Who defines and who uses each value of one graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._outputs = set(graph.outputs)
        self._producers: dict[Value, Node] = {}
        self._users: defaultdict[Value, list[Node]] = defaultdict(list)
        self._uses: dict[Node, list[Value]] = {}
        self._surveys: dict[Callable[[Graph], Any], Any] = {}
        for node in graph.nodes:
            self.link(node)

    def producer(self, value: Value | None) -> Node | None:
        """None for constants, inputs and values from outside the region."""
        return None if value is None else self._producers.get(value)

    def users(self, value: Value) -> list[Node]:
        return list(dict.fromkeys(self._users[value]))

    def only_used_by(self, value: Value, *nodes: Node) -> bool:
        """Whether nothing else needs `value`, the graph's outputs included."""
        return value not in self._outputs and all(user in nodes for user in self._users[value])

    def is_used_once(self, value: Value) -> bool:
        """As one operand of one node."""
        return value not in self._outputs and len(self._users[value]) == 1

    def survey(self, function: Callable[[Graph], _T]) -> _T:
        """What `function` finds in the graph as it was before this sweep. It is called only once."""
        if function not in self._surveys:
            self._surveys[function] = function(self.graph)
        return cast(_T, self._surveys[function])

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


_Function = Callable[..., "Node | Sequence[Node] | None"]


@frozen
class Rule:
    name: str
    roots: tuple[type[Op], ...]
    function: _Function

    def given(self, *arguments: object) -> Rule:
        """For a function that takes these ahead of the links and the node."""
        return replace(self, function=functools.partial(self.function, *arguments))


def rewrite(*roots: type[Op]) -> Callable[[_Function], Rule]:
    """Makes `function(links, node)` a rule for nodes of the `roots` classes. `compiler/rule_order.py` lists them all.

    A rule gives None, or the nodes that take the root's place and define the root's own output values. To replace a
    value by another, define it as a `Reshape` of that one. Producers that fall out of use are removed.
    """
    return lambda function: Rule(function.__name__, roots, function)


def fuse(op: Op, inputs: Iterable[Value | None], parts: Sequence[Node]) -> Node:
    """One node for `parts`, which are in execution order and end with the root."""
    origins = tuple(dict.fromkeys(origin for part in parts for origin in part.origins))
    return Node(op, tuple(inputs), parts[-1].outputs, origins, parts=tuple(parts))


def run_stage(root: Graph, rules: Sequence[Rule]) -> None:
    """Runs until none of the rules applies. At each node, the first that does wins."""
    remove_dead_nodes(root)
    for graph in list(root.walk()):
        # A rule that works against the order of execution gets past one node in each sweep.
        sweeps_left = len(graph.nodes) + _SPARE_SWEEPS
        while applied := _sweep(graph, rules, graph.captures() if verifies_graphs and graph is not root else []):
            if not (sweeps_left := sweeps_left - 1):
                raise BrokenRule(f"internal error: the rewrite rules {', '.join(sorted(applied))} never settle")


def _sweep(graph: Graph, rules: Sequence[Rule], outer: Sequence[Value]) -> set[str]:
    """Offers each node to the rules once, and gives the names of those that applied."""
    kinds = {type(node.op) for node in graph.nodes}
    rules_of = {kind: [rule for rule in rules if issubclass(kind, rule.roots)] for kind in kinds}
    if not any(rules_of.values()):
        return set()
    links, nodes, applied = Links(graph), list[Node](), set[str]()
    for position, node in enumerate(graph.nodes):
        for rule in rules_of[type(node.op)] if node in links else ():
            try:
                if (replacement := _apply(rule, links, node)) is None:
                    continue
                nodes += replacement
                if verifies_graphs:
                    present = [each for each in (*nodes, *graph.nodes[position + 1 :]) if each in links]
                    verify(replace(graph, nodes=present), outer)
            except CompileError as error:
                place = f" at {node.origin.name} {node.origin.node}" if node.origin else ""
                raise BrokenRule(f"internal error: the rewrite rule {rule.name} went wrong{place}: {error}") from error
            applied.add(rule.name)
            break
        else:
            nodes.append(node)
    graph.nodes = [node for node in nodes if node in links]
    return applied


def _apply(rule: Rule, links: Links, node: Node) -> list[Node] | None:
    found = rule.function(links, node)
    if found is None:
        return None
    replacement = [found] if isinstance(found, Node) else list(found)
    for new in replacement:
        check_types(new)
        new.origins = new.origins or node.origins
        links.link(new)
    links.unlink(node)
    return replacement
