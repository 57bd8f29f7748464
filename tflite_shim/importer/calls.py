"""Which subgraphs call which. Bodies that an operator merely inspects, such as a reducer's, are not called."""

from __future__ import annotations

from collections.abc import Iterator

from iree_core.compiler import limits
from tflite_shim.file.records import Model, Operator

_CALLERS = ("WHILE", "IF", "CALL_ONCE", "STABLEHLO_COMPOSITE")
_CALL_OPTIONS = tuple(f"{role}_subgraph_index" for role in ("cond", "body", "then", "else", "init", "decomposition"))


def reachable_operators(model: Model, root: int) -> Iterator[Operator]:
    pending, seen = [root], {root}
    while pending:
        for operator in model.subgraphs[pending.pop()].operators:
            yield operator
            calls = callees(model, operator)
            pending += sorted(calls - seen)
            seen |= calls


def inlined_size(model: Model, root: int) -> int:
    """How many operators there are once every call is inlined. Cycles and deep nests are refused elsewhere."""
    return _inlined_size(model, root, set(), {})


def _inlined_size(model: Model, index: int, active: set[int], known: dict[int, int]) -> int:
    if index not in known:
        active.add(index)
        operators = model.subgraphs[index].operators
        calls = [callee for operator in operators for callee in callees(model, operator) - active]
        followed = calls if len(active) <= limits.MAX_NESTING else []
        known[index] = len(operators) + sum(_inlined_size(model, callee, active, known) for callee in followed)
        active.remove(index)
    return known[index]


def callees(model: Model, operator: Operator) -> set[int]:
    options = vars(operator.options)
    calls = {options[name] for name in _CALL_OPTIONS if name in options and operator.name in _CALLERS}
    calls.update(options.get("branch_subgraph_indices", ()))
    return {index for index in calls if 0 <= index < len(model.subgraphs)}
