"""Updates of a language model's cache of keys or values, which is [batch, position, head, channel]."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I32, I64


@frozen
class WriteEntries(Op):
    """The cache with each entry at its own position, in the first item of the batch.

    A position below the one before it ends the entries, and so does a first one below -1: the rest is padding.
    """

    kernel = "key_value_cache.write_entries"

    def infer(self, s: Inference, cache: TensorType, entries: TensorType, positions: TensorType) -> TensorType:
        s.require_dtype(positions, I32, role="tensor of positions")
        _check_entries(s, cache, entries, positions)
        return cache


@frozen
class AppendEntries(Op):
    """The cache with consecutive entries from the first of `positions` on. It holds the positions from `origin` on.

    Where the entries reach past its end, the oldest make room.
    """

    kernel = "key_value_cache.append_entries"

    def infer(
        self, s: Inference, cache: TensorType, entries: TensorType, positions: TensorType, origin: TensorType
    ) -> TensorType:
        s.require_dtype(positions, I64, role="tensor of positions")
        _check_entries(s, cache, entries, positions)
        s.require(origin.dtype == I64 and origin.shape == (1,), "the origin is {}, expected one int64", origin)
        count, capacity = entries.shape[1], cache.shape[1]
        fits = dims.all_of(dims.less(0, count), dims.at_most(count, capacity))
        s.require(fits, "the cache takes 1 to {} entries at a time, got {}", capacity, count)
        return cache


def _check_entries(s: Inference, cache: TensorType, entries: TensorType, positions: TensorType) -> None:
    for tensor, role in ((cache, "cache"), (entries, "tensor of entries")):
        s.require_dtype(tensor, F32, role=role)
        s.require_rank(tensor, 4, role=role)
    s.require(dims.equal(entries.shape[0], 1), "the entries are {}, expected a batch of 1", entries)
    s.require(dims.less(0, cache.shape[0]), "the cache {} has an empty batch", cache)
    s.same_shape(entries.shape[2:], cache.shape[2:], "the entries {} do not fit the cache {}", entries, cache)
    s.same_shape(positions.shape, entries.shape[1:2], "the positions {} do not fit the entries {}", positions, entries)
