"""Imports alternatives of which one runs. One that does not suit the shapes fails only if it is taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.checks import BrokenCheck, Check, Message
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.folding import can_be_symbolic
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops.core import Switch
from iree_core.compiler.ops.elementwise import Cast
from iree_core.dtypes import I32, RESOURCE
from tflite_shim.importer.ranks import Ranks

Branch = Callable[[], Sequence[Value]]


def choose(ranks: Ranks, selector: Value, branches: Sequence[Branch]) -> list[Value]:
    """The results of the branch that the scalar `selector` numbers, or else of the last."""
    builder = ranks.builder
    if selector.constant is not None:
        chosen = int(selector.constant)
        return list(branches[chosen if 0 <= chosen < len(branches) else -1]())
    horizon = dims.symbol("horizon").serial
    regions: dict[int, Graph] = {}
    failures: dict[int, BrokenCheck] = {}
    for number, branch in enumerate(branches):
        try:
            with builder.region() as region:
                region.outputs = list(branch())
            regions[number] = region
        except BrokenCheck as failure:
            failures[number] = failure
            if failure.check is not None:
                builder.checker.guard(failure.check.condition)  # Other shapes may suit the branch.
    if not regions:
        raise failures[0]
    is_taken = _refuse_failures(builder, selector, list(regions), failures) if failures else [1]
    if len(regions) > 1:
        if failures:
            selector = builder.from_dims([dims.total(flag * i for i, flag in enumerate(is_taken))], shape=())
        return _switch(ranks, selector, list(regions.values()), horizon)
    (region,) = regions.values()
    builder.graph.nodes += region.nodes
    (is_chosen,) = is_taken  # Its checks wait for the choice, so that the failure of another branch comes first.
    builder.graph.checks += [_only_if(is_chosen, check) for check in region.checks]
    return region.outputs


def _only_if(condition: Dim, check: Check) -> Check:
    holds = dims.any_of(1 - condition, check.condition)
    assert isinstance(holds, Expr)
    return check._replace(condition=holds)


def _refuse_failures(
    builder: GraphBuilder, selector: Value, working: Sequence[int], failures: dict[int, BrokenCheck]
) -> list[Dim]:
    """Fails at run time if one of those branches is chosen. Gives for each working one whether it is."""
    chosen = builder.kept_dim(builder.add(Cast(), selector, element=Element(I32)))
    is_taken = [dims.equal(chosen, number) for number in range(len(working) + len(failures) - 1)]
    is_taken.append(1 - dims.total(is_taken))
    for number, failure in failures.items():
        is_avoided = dims.equal(is_taken[number], 0)
        assert isinstance(is_avoided, Expr)
        builder.graph.checks.append(Check(is_avoided, _message_of(failure)))
    return [is_taken[number] for number in working]


def _message_of(failure: BrokenCheck) -> Message:
    """With the extents of the failing call, unless it speaks of some that only the branch would have known."""
    pieces = failure.check.message.pieces() if failure.check else ()
    if failure.check and all(isinstance(piece, str) or piece.hint is not None for piece in pieces):
        return failure.check.message
    return Message(str(failure))


def _switch(ranks: Ranks, selector: Value, regions: Sequence[Graph], horizon: int) -> list[Value]:
    builder = ranks.builder
    builder.checker.require(len({len(region.outputs) for region in regions}) == 1, "its branches differ in results")
    results = list(zip(*(region.outputs for region in regions), strict=True))
    for values in results:
        is_one_resource = values[0].dtype != RESOURCE or len(set(values)) == 1
        builder.checker.require(is_one_resource, "its branches give different resources")
    carried = [values for values in results if values[0].dtype != RESOURCE]
    forms = {values: ranks.union(list(map(ranks.forms, values)), horizon) for values in carried}
    for number, region in enumerate(regions):
        with builder.region(extended=region):
            region.outputs = [part for values in forms for part in ranks.parts(values[number], forms[values])]

    symbols: list[Expr] = []
    types = zip(*([value.type for value in region.outputs] for region in regions), strict=True)
    outputs = tuple(Value(common_type(builder.checker, tensors, symbols)) for tensors in types)
    builder.append(Node(Switch(), (selector,), outputs, (), tuple(symbols), tuple(regions)))
    parts = iter(outputs)
    merged = {values: ranks.joined(parts, forms[values]) for values in forms}
    for values, result in merged.items():
        if all(value.rank == 1 and can_be_symbolic(value.type) for value in values) and not result.type.is_static:
            ranks.lengths[result] = sorted({value.type.static_shape[0] for value in values})
    return [merged.get(values, values[0]) for values in results]


def common_type(checker: Checker, tensors: Sequence[TensorType], symbols: list[Expr]) -> TensorType:
    """The first type, with a symbol, which is added to `symbols`, for each dim on which the others disagree."""
    first = tensors[0]
    checker.require(all(tensor.dtype == first.dtype for tensor in tensors), "one value takes the types {}", tensors)
    shape: list[Dim] = []
    for dim, *others in zip(*(tensor.shape for tensor in tensors), strict=True):
        if dim in symbols or all(_agree(checker, dim, other) for other in others):
            shape.append(dim)
        else:
            symbols.append(dims.symbol("size"))
            shape.append(symbols[-1])
    return first.with_shape(shape)


def _agree(checker: Checker, a: Dim, b: Dim) -> bool:
    """Two inputs' extents that are equal now, such as the batches of a sequence and of its state, mostly stay so."""
    alike = dims.equal(a, b)
    return a == b or (dims.hint(alike) == 1 and checker.guard(alike))
