"""Which multiply-add each target has for each type of operands, and what it costs in registers."""

from __future__ import annotations

from dataclasses import dataclass, field

from iree_core.compiler.codegen.target import DotProduct, Target
from iree_core.compiler.kernels.contraction.formats import Format, Nibbles, RaisedNibbles
from iree_core.compiler.kernels.contraction.tile import Product, ShortSumTile, Tile


@dataclass(frozen=True)
class Instruction:
    """One way to multiply, and the kind of tile that does it."""

    product: Product
    kind: type[Tile] = Tile
    temporaries: int = 1  # Registers besides sums and weights.
    registers_per_sum: int = 1
    nibbles: Format = field(default_factory=Nibbles)  # How it takes four-bit weights.

    def tile(self, rows: int, widths: tuple[int, ...], unroll: int = 1) -> Tile:
        return self.kind(self.product, rows, widths, unroll)


def for_floats(target: Target) -> Instruction:
    return Instruction(Product.FLOAT, temporaries=1 if target.has_fma else 2)


def for_pairs(target: Target) -> Instruction:
    """int16 by int16."""
    if not target.is_x86:  # Widening multiplies need several temporaries for each sum.
        return Instruction(Product.PAIRS, temporaries=2, registers_per_sum=2)
    return Instruction(Product.PAIRS, temporaries=1 if target.dot_product is DotProduct.VNNI else 2)


def for_bytes(target: Target) -> Instruction:
    """Any 8-bit values, exactly."""
    product = Product.for_bytes(target)
    return for_pairs(target) if product is Product.PAIRS else Instruction(product, nibbles=RaisedNibbles())


def for_nibbles(target: Target, length: int) -> Instruction:
    """8-bit activations by four-bit weights, in runs or blocks of this `length`."""
    short_sums = Instruction(Product.UNSIGNED_QUADS, ShortSumTile, temporaries=4)
    steps_are_whole = length % (short_sums.tile(1, ()).step_words * short_sums.product.per_word) == 0
    has_byte_pairs = target.is_x86 and target.dot_product is DotProduct.PAIRS
    return short_sums if has_byte_pairs and steps_are_whole else for_bytes(target)
