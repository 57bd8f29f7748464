"""Hash tables, sparse embeddings and text features."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.movement import moved
from iree_core.dtypes import F32, I32, I64, RESOURCE, STRING, U8

_MAX_SIGNATURE_BITS = 32
_MAX_WORDS_PER_GRAM = 64


def _check_table(s: Inference, table: TensorType, keys: TensorType, values: TensorType) -> None:
    s.require_dtype(table, RESOURCE, role="table")
    is_valid = {keys.dtype, values.dtype} == {I64, STRING}
    s.require(is_valid, "a table maps strings to int64 or the reverse, not {} to {}", keys, values)


@frozen
class ImportTable(Op):
    """Fills a table, unless that has been done before."""

    kernel = "tables.import_table"
    has_effects = True

    def infer(self, s: Inference, table: TensorType, keys: TensorType, values: TensorType) -> Sequence[TensorType]:
        _check_table(s, table, keys, values)
        s.same_shape(keys.shape, values.shape, "the keys {} do not match the values {}", keys, values)
        return ()


@frozen
class FindInTable(Op):
    """The value of each key, or else the first element of the default."""

    kernel = "tables.find_in_table"
    has_effects = True

    def infer(self, s: Inference, table: TensorType, keys: TensorType, default: TensorType) -> TensorType:
        _check_table(s, table, keys, default)
        s.require(dims.at_most(1, default.size), "the default value {} is empty", default)
        return TensorType(default.dtype, keys.shape)


@frozen
class TableSize(Op):
    kernel = "tables.table_size"
    has_effects = True

    def infer(self, s: Inference, table: TensorType) -> TensorType:
        s.require_dtype(table, RESOURCE, role="table")
        return TensorType(I64, (1,))


@frozen
class SortedLookup(Op):
    """The row of values for each wanted key among sorted keys, or zeros; and whether it was found."""

    kernel = "tables.sorted_lookup"

    def infer(self, s: Inference, wanted: TensorType, keys: TensorType, values: TensorType) -> Sequence[TensorType]:
        for operand in (wanted, keys):
            s.require_dtype(operand, I64 if keys.dtype == I64 else I32, role="keys")
            s.require_rank(operand, 1, role="keys")
        s.same_shape(keys.shape, values.shape[:1], "the keys {} do not match the values {}", keys, values)
        s.require(dims.at_most(1, keys.size), "there are no keys")
        return moved(s, wanted.shape + values.shape[1:], values), TensorType(U8, wanted.shape)


@frozen
class SparseEmbedding(Op):
    """Sums weighted rows of a table into the bags that all but the last column of `indices` name."""

    kernel = "tables.sparse_embedding"
    bags: Shape
    normalization: str

    def infer(
        self, s: Inference, ids: TensorType, indices: TensorType, weights: TensorType, table: TensorType
    ) -> TensorType:
        s.require_dtype(ids, I32, role="ids")
        s.require_dtype(indices, I32, role="indices")
        s.require_dtype(weights, F32, role="weights")
        s.require_dtype(table, F32, role="table")
        s.require_rank(ids, 1, role="ids")
        s.require(table.rank >= 2, "the table {} must be at least a matrix", table)
        s.same_shape(weights.shape, ids.shape, "the weights {} do not match the ids {}", weights, ids)
        wanted = (ids.size, len(self.bags) + 1)
        s.same_shape(indices.shape, wanted, "the indices are {}, expected {}", indices, wanted)
        return TensorType(F32, self.bags + table.shape[1:])


@frozen
class HashProjection(Op):
    """Locality-sensitive hashing: a bit for each seed. If `packed`, each row of bits makes one number."""

    kernel = "text.hash_projection"
    packed: bool

    def infer(self, s: Inference, seeds: TensorType, x: TensorType, weights: TensorType | None) -> TensorType:
        s.require_dtype(seeds, F32, role="seeds")
        s.require_rank(seeds, 2, role="seeds")
        problem = ("the seeds {} have more than {} columns", seeds, _MAX_SIGNATURE_BITS)
        s.require(dims.at_most(seeds.shape[1], _MAX_SIGNATURE_BITS), *problem)
        s.require(x.rank >= 1 and x.dtype != RESOURCE and dims.at_most(1, x.shape[0]), "the input {} has no rows", x)
        if weights is not None:
            s.require_dtype(weights, F32, role="weights")
            s.same_shape(weights.shape, x.shape[:1], "the weights {} do not match the rows of {}", weights, x)
        return TensorType(I32, (seeds.shape[0] if self.packed else seeds.size,))


@frozen
class SkipGrams(Op):
    """The runs of `size` words in the first string, with at most `skip` words left out between neighbours."""

    kernel = "text.skip_grams"
    size: int
    skip: int
    includes_shorter: bool

    def infer(self, s: Inference, text: TensorType) -> TensorType:
        s.require_dtype(text, STRING)
        s.require(dims.at_most(1, text.size), "the input {} is empty", text)
        problem = ("the n-gram size {} is not in [1, {}]", self.size, _MAX_WORDS_PER_GRAM)
        s.require(1 <= self.size <= _MAX_WORDS_PER_GRAM, *problem)
        return TensorType(STRING, (s.data_dependent(),))
