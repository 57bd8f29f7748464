"""The gated delta rule. The columns of a head's state do not depend on each other."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F32


@frozen
class DeltaScan(Kernel):
    """A workgroup takes `columns` of one head through all tokens, in scratch memory, where they lie together.

    One pass over them for each token updates them, maps the query, and maps the next token's key.
    """

    tokens: Extent  # At least one.
    depth: int
    width: int
    columns: int
    heads_per_key: int

    def emit(self, k: Builder) -> None:
        first, rest = k.workgroup(0) * self.columns, self.width % self.columns
        for is_whole in k.branches(first + self.columns <= self.width if rest else True):
            self._emit_columns(k, first, self.columns if is_whole else rest)

    def _emit_columns(self, k: Builder, first: Index, count: int) -> None:
        lanes, tokens, head = k.target.lanes(F32), k.extent(self.tokens), k.workgroup(1)
        vectors = [(offset, min(lanes, count - offset)) for offset in range(0, count, lanes)]
        key_start = head // self.heads_per_key * tokens * self.depth
        queries, keys = (k.binding(name, F32) + key_start for name in ("queries", "keys"))
        values, result = (k.binding(name, F32) + head * tokens * self.width + first for name in ("values", "result"))
        rates, decays = (k.binding(name, F32) + head * tokens for name in ("rates", "decays"))
        state, held = k.binding("state", F32) + head * self.depth * self.width + first, k.scratch(F32)
        zero = k.broadcast(k.constant(0.0, F32), lanes)

        recalled = [k.variable(zero) for _ in vectors]
        with k.loop(self.depth) as row:
            for total, (offset, live) in zip(recalled, vectors, strict=True):
                cell = state.load(row * self.width + offset, lanes, live)
                held.store(row * self.columns + offset, cell)
                total.value = k.fma(cell, keys.broadcast(row, lanes), total.value)

        with k.loop(tokens) as token:
            decay, rate = decays.broadcast(token, lanes), rates.broadcast(token, lanes)
            errors = [
                (values.load(token * self.width + offset, lanes, live) - total.value * decay) * rate
                for total, (offset, live) in zip(recalled, vectors, strict=True)
            ]
            answers = [k.variable(zero) for _ in vectors]
            for total in recalled:
                total.value = zero
            start, next_start = token * self.depth, k.min(token + 1, tokens - 1) * self.depth
            with k.loop(self.depth) as row:
                query, key = queries.broadcast(start + row, lanes), keys.broadcast(start + row, lanes)
                next_key = keys.broadcast(next_start + row, lanes)
                for (offset, _), error, answer, total in zip(vectors, errors, answers, recalled, strict=True):
                    cell = k.fma(key, error, held.load(row * self.columns + offset, lanes) * decay)
                    held.store(row * self.columns + offset, cell)
                    answer.value = k.fma(cell, query, answer.value)
                    total.value = k.fma(cell, next_key, total.value)
            for answer, (offset, live) in zip(answers, vectors, strict=True):
                result.store(token * self.width + offset, answer.value, live)

        with k.loop(self.depth) as row:
            for offset, live in vectors:
                state.store(row * self.width + offset, held.load(row * self.columns + offset, lanes), live)
