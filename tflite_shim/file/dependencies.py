"""Which tensors of a file are intermediates, and which of them depend on more than the inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tflite_shim.file.composites import decompositions, inner_number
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


def intermediates(model: Model, subgraph: int) -> list[int]:
    """The tensors with values that operators write, but for inputs, outputs and variables.

    Those inside its composites follow, under their inner numbers.
    """
    graph = model.subgraphs[subgraph]
    return [*sorted(_values(graph).difference(graph.inputs, graph.outputs)), *_inner_tensors(model, graph.operators)]


def inputs_behind_intermediates(model: Model, subgraph: int) -> set[int]:
    graph, needed = model.subgraphs[subgraph], set(intermediates(model, subgraph))
    for operator in reversed(graph.operators):
        is_hidden = any(graph.tensors[index].type in ("RESOURCE", "VARIANT") for index in operator.outputs)
        if is_hidden or not needed.isdisjoint(operator.outputs) or decompositions(model, (operator,)):
            needed.update(operator.inputs)
    return needed.intersection(graph.inputs)


def state_dependent(model: Model, subgraph: int) -> set[int]:
    """The tensors that a second run on the same inputs might not reproduce."""
    readers, graph = _state_readers(model), model.subgraphs[subgraph]
    if uses_files(model, subgraph):  # There must be no second run.
        return {*range(len(graph.tensors)), *_inner_tensors(model, graph.operators)}
    found = state_tensors(graph)
    for operator in graph.operators:
        if not found.isdisjoint(operator.inputs) or _uses(model, operator, readers, {subgraph}):
            found.update(operator.outputs, _inner_tensors(model, (operator,)))
    return found


def stateful(model: Model, subgraphs: Iterable[int]) -> set[int]:
    """Those of which a run reads or writes anything that outlasts it, other than what is set once."""
    names = _state_readers(model).union(_WRITER_OF_WHAT_IT_READS.values(), [_FILE_ACCESS])
    return {subgraph for subgraph in subgraphs if _subgraph_uses(model, subgraph, names, set())}


def uses_files(model: Model, subgraph: int) -> bool:
    return _FILE_ACCESS in _effects_within(model, subgraph)


def _values(subgraph: Subgraph) -> set[int]:
    """Its inputs and what its operators write, but for handles, lists and variables."""
    makers = (each for each in subgraph.operators if each.name not in ("VAR_HANDLE", "HASHTABLE"))
    held = {*subgraph.inputs, *(index for operator in makers for index in operator.outputs)}
    tensors = subgraph.tensors
    return {i for i in held if tensors[i].type not in ("RESOURCE", "VARIANT") and not tensors[i].is_variable}


def _inner_tensors(model: Model, operators: tuple[Operator, ...]) -> list[int]:
    called = sorted(decompositions(model, operators))
    return [inner_number(each, index) for each in called for index in sorted(_values(model.subgraphs[each]))]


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
