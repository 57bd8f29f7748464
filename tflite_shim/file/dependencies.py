"""Which tensors of a file are intermediates, and which of them depend on more than the inputs."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_shim.file.records import Model, Operator, Subgraph
from tflite_shim.file.state import state_tensors

_WRITER_OF_WHAT_IT_READS = {
    "READ_VARIABLE": "ASSIGN_VARIABLE",
    "HASHTABLE_FIND": "HASHTABLE_IMPORT",
    "HASHTABLE_SIZE": "HASHTABLE_IMPORT",
}
_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")


def intermediates(subgraph: Subgraph) -> list[int]:
    """The tensors with values that operators write, but for inputs, outputs and variables."""
    written = {index for operator in subgraph.operators for index in operator.outputs}
    handles = {
        index for each in subgraph.operators if each.name in ("VAR_HANDLE", "HASHTABLE") for index in each.outputs
    }
    return [
        index
        for index in sorted(written.difference(subgraph.inputs, subgraph.outputs, handles))
        if subgraph.tensors[index].type not in ("RESOURCE", "VARIANT") and not subgraph.tensors[index].is_variable
    ]


def state_dependent(model: Model, subgraph: int) -> set[int]:
    """The tensors that a second run on the same inputs might not reproduce."""
    readers, graph = _state_readers(model), model.subgraphs[subgraph]
    found = state_tensors(graph)
    for operator in graph.operators:
        if not found.isdisjoint(operator.inputs) or _uses(model, operator, readers, {subgraph}):
            found.update(operator.outputs)
    return found


def is_stateful(model: Model, subgraph: int) -> bool:
    """Whether a run reads or writes anything that outlasts it, other than what is set once."""
    names = _state_readers(model).union(_WRITER_OF_WHAT_IT_READS.values())
    return _subgraph_uses(model, subgraph, names, set())


def _state_readers(model: Model) -> set[str]:
    """The operators that read something that changes. What only an initialiser writes does not."""
    operators = [(index, each) for index, subgraph in enumerate(model.subgraphs) for each in subgraph.operators]
    initializers = {callee for _, each in operators if each.name == "CALL_ONCE" for callee in _callees(each)}
    repeated = {each.name for index, each in operators if index not in initializers}
    return {reader for reader, writer in _WRITER_OF_WHAT_IT_READS.items() if writer in repeated}.union(_RANDOM)


def _uses(model: Model, operator: Operator, names: set[str], visited: set[int]) -> bool:
    callees = () if operator.name == "CALL_ONCE" else _callees(operator)
    return operator.name in names or any(_subgraph_uses(model, callee, names, visited) for callee in callees)


def _subgraph_uses(model: Model, index: int, names: set[str], visited: set[int]) -> bool:
    """Whether it or what it calls has a tensor of state or one of these operators."""
    if index in visited or not 0 <= index < len(model.subgraphs):
        return False
    visited.add(index)
    subgraph = model.subgraphs[index]
    return bool(state_tensors(subgraph)) or any(
        _uses(model, operator, names, visited) for operator in subgraph.operators
    )


def _callees(operator: Operator) -> Iterator[int]:
    for name, value in vars(operator.options).items():
        if name.endswith("_subgraph_index"):
            yield value
        elif name.endswith("_subgraph_indices"):
            yield from value
