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
_FILE_ACCESS = "FlexSave"
FILE_OPERATORS = ("FlexRestore", "FlexSave")
"""How their names begin."""
_FLEX_OPERATORS_BY_EFFECT = {
    "READ_VARIABLE": ("FlexReadVariableOp", "FlexResourceGather", "FlexVariableShape"),
    "ASSIGN_VARIABLE": ("FlexAssign", "FlexResource"),
    "HASHTABLE_FIND": ("FlexLookupTableFind", "FlexLookupTableSize"),
    "HASHTABLE_IMPORT": ("FlexInitializeTable", "FlexLookupTable"),
    "RANDOM_UNIFORM": ("FlexMultinomial", "FlexRandom", "FlexTruncatedNormal"),
    _FILE_ACCESS: FILE_OPERATORS,
}
"""How the names of the Flex operators begin that act on state as that operator does. The first match counts."""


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
    if uses_files(model, subgraph):  # There must be no second run.
        return set(range(len(graph.tensors)))
    found = state_tensors(graph)
    for operator in graph.operators:
        if not found.isdisjoint(operator.inputs) or _uses(model, operator, readers, {subgraph}):
            found.update(operator.outputs)
    return found


def is_stateful(model: Model, subgraph: int) -> bool:
    """Whether a run reads or writes anything that outlasts it, other than what is set once."""
    names = _state_readers(model).union(_WRITER_OF_WHAT_IT_READS.values(), [_FILE_ACCESS])
    return _subgraph_uses(model, subgraph, names, set())


def uses_files(model: Model, subgraph: int) -> bool:
    return _FILE_ACCESS in _effects_within(model, subgraph)


def _effect(operator: Operator) -> str:
    """Its name, or that of an operator which does the same to state."""
    if not operator.is_custom:
        return operator.name
    alike = (name for name, starts in _FLEX_OPERATORS_BY_EFFECT.items() if operator.flex_name.startswith(starts))
    return next(alike, operator.name)


def _effects_within(model: Model, subgraph: int) -> set[str]:
    """Initialisers included."""
    reached = [subgraph]
    for index in reached:
        called = {callee for operator in model.subgraphs[index].operators for callee in _callees(operator)}
        reached += [callee for callee in called.difference(reached) if 0 <= callee < len(model.subgraphs)]
    return {_effect(operator) for index in reached for operator in model.subgraphs[index].operators}


def _state_readers(model: Model) -> set[str]:
    """The operators that read something that changes. What only an initialiser writes does not."""
    operators = [(index, each) for index, subgraph in enumerate(model.subgraphs) for each in subgraph.operators]
    initializers = {callee for _, each in operators if each.name == "CALL_ONCE" for callee in _callees(each)}
    repeated = {_effect(each) for index, each in operators if index not in initializers}
    return {reader for reader, writer in _WRITER_OF_WHAT_IT_READS.items() if writer in repeated}.union(_RANDOM)


def _uses(model: Model, operator: Operator, names: set[str], visited: set[int]) -> bool:
    callees = () if operator.name == "CALL_ONCE" else _callees(operator)
    return _effect(operator) in names or any(_subgraph_uses(model, callee, names, visited) for callee in callees)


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
