"""Moving lanes between vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree_core.compiler.codegen.emitter import Emitter
from iree_core.compiler.codegen.llvm_types import llvm_type
from iree_core.compiler.codegen.values import Vector
from iree_core.dtypes import I64, DType

BLOCK_BYTES = 16  # Wide vectors shuffle cheaply only within blocks of this size, or by whole blocks.


class Lanes(Emitter):
    """Vectors may have any number of lanes; LLVM spreads long ones over several registers."""

    def slice(self, vector: Vector, start: int, lanes: int) -> Vector:
        """`lanes` lanes from `start` on; those past the end hold any value."""
        if start == 0 and lanes == vector.lanes:
            return vector
        return self.shuffle(vector, [index if index < vector.lanes else -1 for index in range(start, start + lanes)])

    def pad(self, vector: Vector, lanes: int) -> Vector:
        """Append zeros up to `lanes` lanes."""
        if lanes == vector.lanes:
            return vector
        zeros = self.constant(0, vector.dtype, vector.lanes)
        return self.shuffle(vector, [min(index, vector.lanes) for index in range(lanes)], zeros)

    def split(self, vector: Vector, lanes: int) -> list[Vector]:
        """Consecutive pieces of `lanes` lanes each."""
        return [self.slice(vector, start, lanes) for start in range(0, vector.lanes, lanes)]

    def concat(self, pieces: Sequence[Vector]) -> Vector:
        """Join vectors or scalars of one element type."""
        if len(pieces) == 1:
            return pieces[0]
        middle = (len(pieces) + 1) // 2
        low, high = self.concat(pieces[:middle]), self.concat(pieces[middle:])
        width = max(low.lanes, high.lanes)
        indices = [*range(low.lanes), *range(width, width + high.lanes)]
        return self.shuffle(self.slice(low, 0, width), indices, self.slice(high, 0, width))

    def interleave(self, vectors: Sequence[Vector]) -> Vector:
        """One long vector a0 b0 c0 a1 b1 c1 ..."""
        lanes = vectors[0].lanes
        indices = [row * lanes + lane for lane in range(lanes) for row in range(len(vectors))]
        return self.shuffle(self.concat(vectors), indices)

    def deinterleave(self, vector: Vector, count: int) -> list[Vector]:
        """Undo `interleave` of `count` vectors."""
        return [self.shuffle(vector, range(first, vector.lanes, count)) for first in range(count)]

    def transpose(self, rows: Sequence[Vector]) -> list[Vector]:
        """The columns of a matrix. It is fastest when square, with a power of two of rows."""
        if len(rows) != rows[0].lanes or len(rows).bit_count() != 1:
            return self.deinterleave(self.concat(rows), rows[0].lanes)
        return self.transpose_squares(rows)

    def transpose_squares(self, rows: Sequence[Vector]) -> list[Vector]:
        """Transposes, each in its place, the squares that lie side by side in a power of two of rows."""
        size, lanes = len(rows), rows[0].lanes
        block = min(size, BLOCK_BYTES // rows[0].dtype.itemsize)
        result = [row for at in range(0, size, block) for row in self._transpose_blocks(rows[at : at + block])]
        while block < size:
            low = [lane if not lane & block else lanes + lane - block for lane in range(lanes)]
            high = [index + block for index in low]
            result = [
                self.shuffle(result[row & ~block], high if row & block else low, result[row | block])
                for row in range(size)
            ]
            block *= 2
        return result

    def _transpose_blocks(self, rows: Sequence[Vector]) -> Sequence[Vector]:
        """Transpose each square block of these rows in place, by repeated zipping."""
        block, lanes = len(rows), rows[0].lanes
        half = block // 2
        low = [lane - lane % block + lane % block // 2 + lane % 2 * lanes for lane in range(lanes)]
        high = [index + half for index in low]
        for _ in range(block.bit_length() - 1):
            rows = [self.shuffle(rows[row], mask, rows[row + half]) for row in range(half) for mask in (low, high)]
        return rows

    def shuffled_lanes(self, dtype: DType) -> int:
        """The most lanes that one cheap instruction puts in any order."""
        return self.target.lanes(dtype)

    def reduce(self, vector: Vector, combine: Callable[[Vector, Vector], Vector], lanes: int = 1) -> Vector:
        """Fold a vector in halves down to `lanes` lanes, as in `k.reduce(v, k.max)` or `k.reduce(v, operator.add)`."""
        if vector.lanes == lanes:
            return vector
        if vector.lanes // lanes % 2:
            last = self.slice(vector, vector.lanes - lanes, lanes)
            return combine(self.reduce(self.slice(vector, 0, vector.lanes - lanes), combine, lanes), last)
        return self.reduce(combine(*self.split(vector, vector.lanes // 2)), combine, lanes)

    def reduce_each(
        self, vectors: Sequence[Vector], combine: Callable[[Vector, Vector], Vector], width: int | None = None
    ) -> Vector:
        """A vector whose lane i is the fold of `vectors[i]`; far cheaper than folding them one by one.

        The vectors have a power of two of lanes. With a `width`, each run of so many lanes has a result.
        """
        width = width or vectors[0].lanes
        count = len(vectors) * vectors[0].lanes // width
        while width > 1:  # Each vector holds runs of `width` lanes, one per result.
            width //= 2
            padded = [*vectors, vectors[-1]] if len(vectors) > 1 and len(vectors) % 2 else vectors
            pairs = [self.concat(padded[at : at + 2]) for at in range(0, len(padded), 2)]
            low = [lane for lane in range(pairs[0].lanes) if not lane & width]
            high = [lane + width for lane in low]
            vectors = [combine(self.shuffle(pair, low), self.shuffle(pair, high)) for pair in pairs]
        return self.slice(self.concat(vectors), 0, count)

    def lane_bits(self, condition: Vector) -> Vector:
        """An int64 whose bit i is lane i of a boolean value of fewer than 64 lanes."""
        bits = self.ir.cast("bitcast", condition.llvm, f"i{condition.lanes}")
        return self.wrap(self.ir.cast("zext", bits, llvm_type(I64)), I64)

    def by_register(self, function: Callable[..., Vector], *operands: Vector) -> Vector:
        """Apply a function of whole registers, such as an intrinsic, to equally large operands of any size.

        Its result is as large as an operand.
        """
        size = operands[0].lanes * operands[0].dtype.itemsize
        register = min(self.target.vector_bytes, max(BLOCK_BYTES, 1 << (size - 1).bit_length()))
        pieces = [self.split(operand, register // operand.dtype.itemsize) for operand in operands]
        result = self.concat([function(*arguments) for arguments in zip(*pieces, strict=True)])
        return self.slice(result, 0, size // result.dtype.itemsize)
