"""The epilogue of a layer in float16, which also scales its sums and adds its bias.

Each constant becomes a row with an element for each channel, and a kernel scales those rows for each image.
"""

from __future__ import annotations

from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.half_images import LARGEST_ELEMENT
from iree_core.compiler.lowering.elementwise.terms import Term, apply, constant, literal
from iree_core.compiler.lowering.elementwise.translation import Translation, assemble, term_of
from iree_core.compiler.lowering.epilogue import Fusion
from iree_core.compiler.lowering.half_images.filters import Filters
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.fused import WithEpilogue, elementwise_parts, operand_shapes, producer_of, trimmed
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.passes.verification import shapes_agree
from iree_core.dtypes import BOOL, F16, F32, Array, DType
from iree_core.tuples import NamedTuple

_LEAST_FACTOR, _MOST_FACTOR = 2.0**-10, 2.0**6  # Of a constant. Its products share one scale with what it multiplies.


class Row(NamedTuple):
    """It is multiplied by the scale of its `source`, if any, and by a `power` of the result's."""

    values: Array
    source: Value | None
    power: int


class ScaledEpilogue(NamedTuple):
    """The operands of the translation are the layer's sums, images in halves, `rows` and any others."""

    translation: Translation
    rows: dict[Value, Row]
    gains: dict[Value | None, float]  # Of each source, and of nothing. They bound all values, in `LARGEST_ELEMENT`s.


def images_of(node: Node) -> list[Value]:
    """The inputs that may come as halves: the layer's own, and those that its epilogue reads pixel by pixel."""
    return [producer_of(node).operands[0], *_read_images(node).values()]


def _read_images(node: Node) -> dict[Value, Value]:
    """By the operands of the epilogue that stand for them."""
    if not isinstance(node.op, WithEpilogue) or _reshapes(node):
        return {}
    fusion = Fusion.of(node)
    operands = (value for value in operand_shapes(fusion.consumer) if value is not fusion.produced)
    images = (value for value in operands if value.constant is None and value.dtype == F32)
    return {x: fusion.unpadded.get(x, x) for x in images if shapes_agree(x.shape, node.output.shape)}


def _reshapes(node: Node) -> bool:
    parts = (*node.parts, *elementwise_parts(node.parts[-1])) if isinstance(node.op, WithEpilogue) else ()
    has_other_shape = not shapes_agree(node.output.shape, producer_of(node).output.shape)
    return has_other_shape or any(isinstance(part.op, Reshape) for part in parts)


def into_floats(node: Node, filters: Filters, kept: set[Value]) -> ScaledEpilogue:
    """For a result of its own type. Of the images that the epilogue reads, those that are `kept` come as halves."""
    rows, sums = _Rows(len(filters.units), F32), _halves(producer_of(node).output)
    products = sums.astype(F32) * rows.add(filters.units, images_of(node)[0], 0)
    images = {
        operand: _halves(operand).astype(F32) * rows.add(1, image, 0)
        for operand, image in _read_images(node).items()
        if image in kept
    }
    return ScaledEpilogue(assemble(_finished(node, filters, products, images), node.output.dtype, sums), rows.rows, {})


def into_halves(node: Node, filters: Filters) -> ScaledEpilogue | None:
    """None unless all that the epilogue computes follows the scale of its operands."""
    if _reshapes(node) or node.output.dtype != F32:
        return None
    scaler, sums = _Scaler(len(filters.units)), _halves(producer_of(node).output)
    products = scaler.leaf(sums, filters.units, images_of(node)[0], filters.gain)
    images = {operand: scaler.leaf(_halves(operand), 1, image, 1) for operand, image in _read_images(node).items()}
    try:
        last = scaler.scaled(_finished(node, filters, products, images))
    except _Unscalable:
        return None
    gains = {source: gain / LARGEST_ELEMENT for source, gain in scaler.largest.items()}
    return ScaledEpilogue(assemble(last.term, F16, sums), scaler.rows.rows, gains)


def _halves(value: Value) -> Term:
    return Term("operand", F16, tensor=(value, value.shape))


def _finished(node: Node, filters: Filters, products: Term, images: dict[Value, Term]) -> Term:
    op = producer_of(node).op
    assert isinstance(op, Conv | DepthwiseConv | Pool)
    produced = (products + constant(filters.bias, F32) if filters.bias.any() else products).clamp(*op.bounds)
    if not isinstance(node.op, WithEpilogue):
        return produced
    fusion = Fusion.of(node)
    return term_of(fusion.consumer, {fusion.produced: produced, **images})


class _Rows:
    def __init__(self, channels: int, dtype: DType) -> None:
        self._type = TensorType(dtype, (channels,))
        self.rows: dict[Value, Row] = {}

    def add(self, values: ArrayLike, source: Value | None, power: int) -> Term:
        value = Value(self._type)
        self.rows[value] = Row(np.broadcast_to(np.ravel(values), self._type.static_shape).astype(F32), source, power)
        return Term("operand", value.dtype, tensor=(value, value.shape))

    def fits(self, values: Array) -> bool:
        return trimmed(values.shape) in ((), self._type.shape)


class _Unscalable(Exception):
    pass


class _Scaled(NamedTuple):
    """A term in units of the result's scale."""

    term: Term
    gains: Counter[Value | None]


class _Scaler:
    """Turns terms of float32 into terms of float16, and bounds them."""

    def __init__(self, channels: int) -> None:
        self.rows = _Rows(channels, F16)
        self.largest: Counter[Value | None] = Counter()
        self._done: dict[Term, _Scaled] = {}

    def leaf(self, halves: Term, units: ArrayLike, source: Value, gain: float) -> Term:
        """What stands for the true values of these halves."""
        stand_in = Term("operand", F32)
        self._note(stand_in, _Scaled(halves * self.rows.add(units, source, -1), _gains(source, gain)))
        return stand_in

    def scaled(self, term: Term) -> _Scaled:
        if term not in self._done:
            self._note(term, self._convert(term))
        return self._done[term]

    def _note(self, term: Term, scaled: _Scaled) -> None:
        self._done[term] = scaled
        self.largest |= scaled.gains

    def _convert(self, term: Term) -> _Scaled:
        if term.known is not None:
            if not np.isfinite(term.known).all():
                raise _Unscalable
            return _Scaled(self._constant(term), _gains(None, float(abs(term.known).max())))
        match term.kind, term.arguments:
            case "add", (a, b):
                return self._sum(self.scaled(a), self.scaled(b))
            case "sub", (a, b):
                return _Scaled(self.scaled(a).term - self.scaled(b).term, self.scaled(a).gains + self.scaled(b).gains)
            case "mul", (a, b) if a.known is not None or b.known is not None:
                return self._product(*((b, a) if b.known is None else (a, b)))
            case "at_least" | "at_most", (a, b):
                return self._limited(term.kind, self.scaled(a), b)
            case "select", (test, a, b) if test.kind in ("less", "greater"):
                condition = apply(test.kind, *(self.scaled(side).term for side in test.arguments), dtype=BOOL)
                chosen, other = self.scaled(a), self.scaled(b)
                return _Scaled(
                    apply("select", condition, chosen.term, other.term, dtype=F16), chosen.gains | other.gains
                )
            case "hard_swish", (a,):
                x = self.scaled(a)
                return x._replace(term=x.term * apply("fma", x.term, self.rows.add(1 / 6, None, 1), 0.5).clamp(0, 1))
        raise _Unscalable

    def _constant(self, term: Term, power: int = -1) -> Term:
        if term.known is None or term.dtype != F32 or not self.rows.fits(term.known):
            raise _Unscalable
        return self.rows.add(term.known, None, power) if term.known.any() else literal(0, F16)

    @staticmethod
    def _sum(a: _Scaled, b: _Scaled) -> _Scaled:
        product, other = (a.term, b.term) if a.term.kind == "mul" else (b.term, a.term)
        total = apply("fma", *product.arguments, other) if product.kind == "mul" else product + other
        return _Scaled(total, a.gains + b.gains)

    def _product(self, term: Term, factor: Term) -> _Scaled:
        assert factor.known is not None
        x, largest = self.scaled(term), float(abs(factor.known).max())
        if not _LEAST_FACTOR <= largest <= _MOST_FACTOR:
            raise _Unscalable
        gains = Counter({source: gain * largest for source, gain in x.gains.items()})
        return _Scaled(x.term * self._constant(factor, power=0), gains)

    def _limited(self, kind: str, x: _Scaled, limit: Term) -> _Scaled:
        """A limit that only shrinks values has no say in the scale, and may become an infinity."""
        sign = -1 if kind == "at_least" else 1
        if limit.known is not None and (sign * limit.known >= 0).all():
            return x._replace(term=apply(kind, x.term, self._constant(limit)))
        return _Scaled(apply(kind, x.term, self.scaled(limit).term), x.gains | self.scaled(limit).gains)


def _gains(source: Value | None, gain: float) -> Counter[Value | None]:
    return Counter({source: gain})
