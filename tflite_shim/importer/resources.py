"""Finds what the file says about its resource variables: their shapes, and what assigns them.

It is judged by the whole file, so that every signature and variant stores a variable alike.
"""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import DType
from tflite_shim.file.records import Model, Operator, StoredTensor, Subgraph
from tflite_shim.importer.calls import callees
from tflite_shim.importer.tensors import element_of

RESTORERS = ("FlexRestore", "FlexRestoreSlice", "FlexRestoreV2")
_HANDLE_MAKERS = ("VAR_HANDLE", "FlexVarHandleOp")
_ASSIGNERS = ("ASSIGN_VARIABLE", "FlexAssignVariableOp")
_GUESSED_RANKS = range(5)
_NEVER_SCALAR = ("CONCATENATION", "EXPAND_DIMS", "PACK")
_BROADCASTING = ("ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "SUB")


def resource_key(handle: Operator) -> str:
    if not handle.is_custom:
        return "variable:" + json.dumps([handle.options.container or "", handle.options.shared_name or ""])
    from tflite_shim.file.flex_attributes import Attribute, read_node_def

    try:
        node = read_node_def(handle.custom_options)
    except ValueError:  # Its converter reports that.
        return ""
    container, name = (node.attributes.get(key, Attribute("", b"")).value for key in ("container", "shared_name"))
    texts = (
        text.decode(errors="replace") if isinstance(text, bytes) else "" for text in (container, name or node.name)
    )
    return "variable:" + json.dumps(list(texts))


def variable_name(key: str) -> str:
    return str(json.loads(key.removeprefix("variable:"))[1])


class VariableIsResized(Exception):
    """With these input shapes, a variable that the file gives one shape is assigned another."""


class Resources:
    def __init__(self, model: Model) -> None:
        types: defaultdict[str, set[TensorType | None]] = defaultdict(set)
        self.dtypes: dict[str, DType] = {}
        self.assigned_ranks: defaultdict[str, set[int]] = defaultdict(set)
        self.tables: dict[Value, str] = {}
        """By handle, the names of the Flex hash tables that cannot change."""
        self.constant_tables: dict[str, tuple[Value, Value]] = {}
        """The sorted keys and the values of those that an initialiser fills with numbers."""
        self._model, self._handles = model, _handles(model)
        for subgraph, keys in zip(model.subgraphs, self._handles, strict=True):
            unranked = _unranked(subgraph) if keys else set()
            restored = {index for each in subgraph.operators if each.flex_name in RESTORERS for index in each.outputs}
            for operator in subgraph.operators:
                operands = (*operator.inputs, *operator.outputs)
                is_access = operator.flex_name in ("READ_VARIABLE", "ASSIGN_VARIABLE")
                if not is_access or len(operands) != 2 or operands[1] < 0:
                    continue
                tensor, has_rank = subgraph.tensors[operands[1]], operands[1] not in unranked
                for key in keys.get(operands[0], ()):
                    self.dtypes[key] = element_of(tensor).dtype
                    if operands[1] in restored:  # A checkpoint must suit the variable.
                        continue
                    types[key].add(_fixed_type(tensor) if has_rank else None)
                    if operator.name == "ASSIGN_VARIABLE":
                        self.assigned_ranks[key].update([len(tensor.shape)] if has_rank else _GUESSED_RANKS)
        self.fixed_types = {key: held for key, (held, *others) in types.items() if held is not None and not others}
        """Of the variables whose shape never changes, which can live in a plain buffer."""

    def may_be_assigned(self, key: str) -> bool:
        return not self._assigned.isdisjoint([key, None])

    def has_initializer(self, key: str) -> bool:
        return key in self._initialized

    @functools.cached_property
    def _assigned(self) -> set[str | None]:
        return self._assigned_in(range(len(self._model.subgraphs)))

    @functools.cached_property
    def _initialized(self) -> set[str | None]:
        calls = (each for graph in self._model.subgraphs for each in graph.operators if each.name == "CALL_ONCE")
        return self._assigned_in({number for call in calls for number in callees(self._model, call)})

    def runs_before_every_entry(self, initializer: int) -> bool:
        model = self._model
        roots = (model.subgraphs[number] for number in {0, *(signature.subgraph for signature in model.signatures)})
        calls = ([each for each in root.operators if each.name == "CALL_ONCE"] for root in roots)
        return all(any(initializer in callees(model, call) for call in each) for each in calls)

    def _assigned_in(self, subgraphs: Iterable[int]) -> set[str | None]:
        """None stands for a variable whose handle could not be followed."""
        return {
            key
            for number in subgraphs
            for operator in self._model.subgraphs[number].operators
            for index in operator.inputs[:1]
            if operator.flex_name in _ASSIGNERS
            for key in self._handles[number].get(index) or [None]
        }

    def declare(self, key: str, dtype: DType, shape: tuple[int, ...] | None) -> bool:
        """Notes what a Flex handle says of its variable. False if something else has been said."""
        self.assigned_ranks[key].update(_GUESSED_RANKS if shape is None else [len(shape)])
        if shape is not None and min(shape, default=0) >= 0 and not dtype.hasobject:
            held = TensorType(dtype, shape)
            if self.fixed_types.setdefault(key, held) != held:
                return False
        return self.dtypes.setdefault(key, dtype) == dtype


def _fixed_type(tensor: StoredTensor) -> TensorType | None:
    held = TensorType(element_of(tensor).dtype, tensor.shape)
    return None if held.on_host or -1 in (tensor.shape_signature or ()) else held


def _unranked(subgraph: Subgraph) -> set[int]:
    """A file writes an unknown rank like a scalar's. These tensors are written so, and may be none."""
    found: set[int] = set()
    for operator in subgraph.operators:
        has_axes = any(index in found or subgraph.tensors[index].shape for index in operator.inputs if index >= 0)
        if operator.name in _NEVER_SCALAR or (operator.name in _BROADCASTING and has_axes):
            found.update(index for index in operator.outputs if not subgraph.tensors[index].shape)
    return found


def _handles(model: Model) -> list[dict[int, set[str]]]:
    """For each subgraph, the variables that its tensors may be handles of."""
    keys: list[dict[int, set[str]]] = [{} for _ in model.subgraphs]
    pending = [
        (number, index, resource_key(operator))
        for number, subgraph in enumerate(model.subgraphs)
        for operator in subgraph.operators
        for index in operator.outputs
        if operator.flex_name in _HANDLE_MAKERS
    ]
    passed: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for number in range(len(model.subgraphs)) if pending else ():
        for source, target in _passings(model, number):
            passed[number, source].append(target)
    for number, index, key in pending:
        if key not in keys[number].setdefault(index, set()):
            keys[number][index].add(key)
            pending += [(*target, key) for target in passed[number, index]]
    return keys


def _passings(model: Model, number: int) -> Iterator[tuple[int, tuple[int, int]]]:
    """Each tensor that a subgraph hands on, with the subgraph and the tensor that receive it."""
    for operator in model.subgraphs[number].operators:
        arguments: Sequence[int] = operator.inputs[1:] if operator.name in ("IF", "STABLEHLO_CASE") else operator.inputs
        receivers = [(callee, model.subgraphs[callee].inputs) for callee in callees(model, operator)]
        for receiver, tensors in [*receivers, *([(number, operator.outputs)] if operator.name == "WHILE" else [])]:
            yield from ((source, (receiver, target)) for source, target in zip(arguments, tensors, strict=False))
