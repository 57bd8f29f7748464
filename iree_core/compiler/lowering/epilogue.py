"""Lets a producer's lowering take over the elementwise work that follows it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.kernels.elementwise.recipe import RecipeStep
from iree_core.compiler.kernels.epilogue import Epilogue, Layout, PaddedLayout
from iree_core.compiler.lowering.elementwise.translation import translate
from iree_core.compiler.lowering.site import Bindings, Site, load_lowerings, lowering
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.fused import WithEpilogue, producer_of, trimmed
from iree_core.compiler.ops.movement import Pad
from iree_core.compiler.schedule.storage import View
from iree_core.tuples import NamedTuple


@frozen
class Tail:
    """An epilogue with what it reads, and the value to write in place of the producer's own result."""

    epilogue: Epilogue
    reads: Bindings
    result: Value
    ranges: View | None = None  # Of a result in halves.

    @property
    def writes(self) -> Bindings:
        return {"result": self.result, **({"ranges": self.ranges} if self.ranges else {})}


_L = TypeVar("_L", bound=Callable[[Site, Node, Any, Tail], bool])
_PRODUCERS: list[type[Op]] = []


def lowering_with_epilogue(*ops: type[Op], priority: int = 0) -> Callable[[_L], _L]:
    """Registers `function(site, node, op, tail)` for these ops, with and without an epilogue.

    If it declines a node with an epilogue, it is asked again with the identity.
    """

    def register(function: _L) -> _L:
        @lowering(*ops, WithEpilogue, priority=priority)
        def lower(site: Site, node: Node, op: Op) -> bool:
            producer = producer_of(node)
            return isinstance(producer.op, ops) and function(site, producer, producer.op, tail_of(site, node))

        _PRODUCERS.extend(ops)
        return function

    return register


def takes_epilogue(op: Op) -> bool:
    load_lowerings(type(op))
    return isinstance(op, tuple(_PRODUCERS))


def fills(shape: Shape, result: Shape) -> bool:
    """Whether an operand needs no broadcasting: provably, or because two symbolic extents are equal at present."""
    aligned = zip((*[1] * (len(result) - len(shape)), *shape), result, strict=True)
    return all(a == b or (not (dims.is_static(a) or dims.is_static(b)) and dims.hint(a - b) == 0) for a, b in aligned)


def layout_of(shape: Shape, result: Shape, channels: Dim) -> Layout | None:
    """How an operand that broadcasts to `result` lines up with rows of `channels`, if in any way an epilogue knows."""
    shape = trimmed(shape)
    if not shape:
        return Layout.SCALAR
    if fills(shape, result):
        return Layout.FULL
    # After a reshape the channels may be spread over several axes, as attention's heads are.
    return Layout.PER_CHANNEL if shape == result[-len(shape) :] and dims.product(shape) == channels else None


class Fusion(NamedTuple):
    """The parts of a node with an epilogue."""

    producer: Node
    produced: Value  # Its result, as the `consumer` reads it.
    consumer: Node
    unpadded: dict[Value, Value]  # What is read in place of an operand that is a pad's result.

    @staticmethod
    def of(node: Node) -> Fusion:
        producer, *between, consumer = node.parts
        produced = [producer, *(part for part in between if isinstance(part.op, Reshape))][-1].output
        unpadded = {part.output: part.operands[0] for part in between if isinstance(part.op, Pad)}
        return Fusion(producer, produced, consumer, unpadded)

    def layout(self, site: Site, value: Value, shape: Shape) -> Layout | PaddedLayout:
        """Of an operand that is read with this shape."""
        result = self.consumer.output
        layout = layout_of(shape, result.shape, self.producer.output.shape[-1])
        assert layout is not None, "fusion has checked the operands"
        if layout is Layout.FULL:
            site.guard(dims.equal(dims.product(shape), result.size))
        return PaddedLayout(Pushed(self.unpadded[value].shape[-1])) if value in self.unpadded else layout


def tail_of(site: Site, node: Node) -> Tail:
    """The epilogue of a fused node, or the identity for a plain one."""
    if not isinstance(node.op, WithEpilogue):
        return Tail(Epilogue.identity(node.output.dtype), {}, node.output)
    fusion = Fusion.of(node)
    site.guard(dims.equal(fusion.produced.size, node.output.size))
    translation = translate(fusion.consumer, fusion.produced)
    operands, recipe = translation.operands[1:], translation.recipe
    if len(recipe.steps) == 1 and recipe.dtype != fusion.produced.dtype:  # It only widens, but that is no identity.
        recipe = replace(recipe, steps=(*recipe.steps, RecipeStep("cast", recipe.steps[0].dtype, (0,))))
    epilogue = Epilogue(recipe, tuple(fusion.layout(site, *operand) for operand in operands))
    reads = {f"operand{index}": fusion.unpadded.get(x, x) for index, (x, _) in enumerate(operands, 1)}
    return Tail(epilogue, {**reads, **translation.parameter_binding(site)}, node.output)
