"""Shows a graph as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from iree_core.compiler.ir.graph import Graph, Value

_LONGEST_OP = 240


def format_graph(graph: Graph) -> str:
    return "\n".join(_lines(graph, {}))


def _lines(graph: Graph, names: dict[Value, str]) -> Iterator[str]:
    def use(values: Iterable[Value | None]) -> str:
        return ", ".join("-" if value is None else names.get(value) or repr(value) for value in values)

    def define(values: Iterable[Value]) -> str:
        return ", ".join(f"{names.setdefault(value, f'%{len(names)}')}: {value.type}" for value in values)

    yield f"graph({define(graph.inputs)}):"
    for node in graph.nodes:
        op = repr(node.op).removesuffix("()")
        op = op if len(op) <= _LONGEST_OP else f"{op[:_LONGEST_OP]}...)"
        origins = ", ".join(f"{origin.name} {origin.node}" for origin in node.origins)
        yield f"  {define(node.outputs) or '()'} = {op} {use(node.inputs)}  # {origins}"
        for region in node.regions:
            yield from (f"    {line}" for line in _lines(region, names))
    yield f"  return {use(graph.outputs)}"
