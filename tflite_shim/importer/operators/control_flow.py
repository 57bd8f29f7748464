"""Operators that call subgraphs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NoReturn

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import BrokenCheck
from iree_core.compiler.ir.dims import Expr
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops import core
from iree_core.dtypes import BOOL, I32, RESOURCE, DType
from tflite_shim.importer.appends import Appends
from tflite_shim.importer.branches import choose, common_type
from tflite_shim.importer.bundles import Packing
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.ranks import Forms
from tflite_shim.importer.registry import converter


@converter("STABLEHLO_COMPOSITE")
def composite(c: Conversion) -> Sequence[Value]:
    if c.options.name == "odml.scaled_dot_product_attention":
        from tflite_shim.importer.genai import attention

        if (attended := attention.composite(c)) is not None:
            if c.scope.entry_scope.shows_composites:
                c.scope.call(c.options.decomposition_subgraph_index, c.inputs(outputs=None))
            return [attended]
    return c.scope.call(c.options.decomposition_subgraph_index, c.inputs(outputs=None))


@converter("CALL_ONCE")
def call_once(c: Conversion) -> Sequence[Value]:
    c.expect(0, outputs=0)
    with c.builder.region() as region:
        c.scope.call(c.options.init_subgraph_index, [])
    c.builder.append(Node(core.Once(f"once:{c.options.init_subgraph_index}"), (), (), regions=(region,)))
    return ()


@converter("IF")
def if_(c: Conversion) -> Sequence[Value]:
    return _switch(c, BOOL, [c.options.else_subgraph_index, c.options.then_subgraph_index])


@converter("STABLEHLO_CASE")
def case(c: Conversion) -> Sequence[Value]:
    c.require(len(c.options.branch_subgraph_indices) > 0, "it has no branches")
    return _switch(c, I32, c.options.branch_subgraph_indices)


@converter("WHILE")
def while_(c: Conversion) -> Sequence[Value]:
    initial = c.inputs(outputs=len(c.operator.inputs))
    loop = _Loop(c, initial)
    try:
        changes_rank = loop.import_body()
    except BrokenCheck as failure:
        return choose(
            c.scope.entry_scope.ranks, _condition(c, initial), [lambda: initial, functools.partial(_fail, failure)]
        )
    if not changes_rank:
        return loop.finish()

    def with_first_round() -> Sequence[Value]:
        rest = _Loop(c, _round(c, initial))
        rest.import_body()
        return rest.finish()

    # Mostly the ranks stay after the first round, as when a scalar starts a sum of vectors.
    return choose(c.scope.entry_scope.ranks, _condition(c, initial), [lambda: initial, with_first_round])


def _fail(failure: BrokenCheck) -> NoReturn:
    raise failure


class _Loop:
    """Imports the body again and again, each time with more extents unknown, until it gives what it was given."""

    def __init__(self, c: Conversion, initial: Sequence[Value]) -> None:
        self._c, self._initial, self._ranks = c, initial, c.scope.entry_scope.ranks
        self._forms = {position: self._ranks.forms(initial[position]) for position in _changing_positions(c, initial)}
        self._body, self._horizon = Graph(), dims.symbol("horizon").serial
        self._start()

    def _start(self) -> None:
        self._operands = self._parts(self._initial)
        self._types = [value.type for value in self._operands]
        self._symbols: list[Expr] = []
        self._is_settled = False

    def import_body(self) -> bool:
        """Once. Gives whether a value has taken another rank."""
        c, inputs = self._c, list(map(Value, self._types))
        self._arguments = self._joined(inputs)
        with c.builder.region(inputs) as self._body:
            results = _round(c, self._arguments)
            forms = {i: self._widened(old, results[i]) for i, old in self._forms.items()}
            if is_unchanged := forms == self._forms:
                self._body.outputs = self._parts(results)
        if not is_unchanged:
            changes_rank = any(isinstance(new, Mapping) and new != self._forms[i] for i, new in forms.items())
            self._forms = forms
            self._start()
            return changes_rank
        pairs = zip(self._types, self._body.outputs, strict=True)
        widened = [common_type(c.builder.checker, [tensor, result.type], self._symbols) for tensor, result in pairs]
        self._is_settled, self._types = widened == self._types, widened
        return False

    def finish(self) -> list[Value]:
        while not self._is_settled:
            self.import_body()
        builder = self._c.builder
        with builder.region(self._body.inputs) as condition:
            condition.outputs = [_condition(self._c, self._arguments)]
        Appends(builder, self._operands, condition, self._body, self._symbols).make_room()
        outputs, regions = tuple(Value(value.type) for value in self._body.inputs), (condition, self._body)
        builder.append(Node(core.While(), tuple(self._operands), outputs, (), tuple(self._symbols), regions))
        return self._joined(outputs)

    def _widened(self, forms: Forms | Packing, result: Value) -> Forms | Packing:
        """With a single rank, the carried type says all there is to say."""
        merged = self._ranks.union([forms, self._ranks.forms(result)], self._horizon)
        return forms if isinstance(merged, Mapping) and len(merged) == 1 else merged

    def _parts(self, values: Sequence[Value]) -> list[Value]:
        return [part for i, forms in self._forms.items() for part in self._ranks.parts(values[i], forms)]

    def _joined(self, parts: Sequence[Value]) -> list[Value]:
        remaining = iter(parts)
        carried = {position: self._ranks.joined(remaining, forms) for position, forms in self._forms.items()}
        return [carried.get(position, value) for position, value in enumerate(self._initial)]


def _round(c: Conversion, arguments: Sequence[Value]) -> list[Value]:
    results = c.scope.call(c.options.body_subgraph_index, arguments)
    if len(results) != len(arguments):
        c.reject("the body gives {} values for {}", len(results), len(arguments))
    if any(new is not old for new, old in zip(results, arguments, strict=True) if old.dtype == RESOURCE):
        c.reject("a resource changes around the loop")
    return results


def _condition(c: Conversion, arguments: Sequence[Value]) -> Value:
    flags = c.scope.call(c.options.cond_subgraph_index, arguments)
    c.require(len(flags) == 1, "the condition gives {} values", len(flags))
    return _scalar(c, flags[0], BOOL)


def _changing_positions(c: Conversion, initial: Sequence[Value]) -> list[int]:
    """What the body passes straight through is not carried, so that constants and shapes stay known inside it."""
    subgraphs, index = c.scope.entry_scope.model.subgraphs, c.options.body_subgraph_index
    c.require(0 <= index < len(subgraphs), "there is no subgraph {}", index)
    kept = {
        i for i, (a, b) in enumerate(zip(subgraphs[index].inputs, subgraphs[index].outputs, strict=False)) if a == b
    }
    return [position for position, value in enumerate(initial) if position not in kept and value.dtype != RESOURCE]


def _switch(c: Conversion, selector_type: DType, subgraphs: Sequence[int]) -> Sequence[Value]:
    selector, arguments = _scalar(c, c.input(0), selector_type), c.inputs(outputs=None)[1:]
    branches = [functools.partial(c.scope.call, index, arguments) for index in subgraphs]
    return choose(c.scope.entry_scope.ranks, selector, branches)


def _scalar(c: Conversion, value: Value, dtype: DType) -> Value:
    c.require_dtype(value.type, dtype, role="condition")
    c.builder.checker.require(dims.equal(value.size, 1), "the condition is {}, expected one element", value.type)
    return c.builder.reshape(value, ())
