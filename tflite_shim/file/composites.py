"""Numbers for the tensors inside a subgraph's composites, which count among its own intermediates."""

from __future__ import annotations

from tflite_shim.file.records import Model, Operator

_SUBGRAPH_SHIFT = 32  # A tensor's index in a file is below 2 ** 31, so that no inner number is one.


def inner_number(decomposition: int, index: int) -> int:
    return (decomposition + 1) << _SUBGRAPH_SHIFT | index


def place_of(number: int, subgraph: int) -> tuple[int, int]:
    """The subgraph and the index of a tensor that `subgraph` knows by this number."""
    inner, index = divmod(number, 1 << _SUBGRAPH_SHIFT)
    return inner - 1 if inner else subgraph, index


def decompositions(model: Model, operators: tuple[Operator, ...]) -> list[int]:
    """The subgraphs that these operators run as composites, at any depth, but not within a loop or a branch."""
    found: dict[int, None] = {}
    pending = list(operators)
    for operator in pending:
        if operator.name == "STABLEHLO_COMPOSITE" and not operator.is_custom:
            index = operator.options.decomposition_subgraph_index
            if index not in found and 0 <= index < len(model.subgraphs):
                found[index] = None
                pending += model.subgraphs[index].operators
    return list(found)
