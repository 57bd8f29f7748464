"""Decoders for connectionist temporal classification. Logits are [time, batch, classes]."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from iree_core.dtypes import F64, I64, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.sparse import row_coordinates

Labels = tuple[int, ...]


def _sequences(logits: Array, lengths: Array) -> Iterator[Array]:
    for number, length in enumerate(lengths.tolist()):
        if not 0 <= length <= len(logits):
            raise KernelError(f"the sequence length {length} is not in [0, {len(logits)}]")
        yield logits[:length, number]


def _as_sparse(paths: Sequence[Sequence[Labels]]) -> list[Array]:
    """The indices of each path's matrix, then the values of each, then for each an empty tensor as long as its rows."""
    sizes = [[len(labels) for labels in rows] for rows in paths]
    values = [np.array(list(itertools.chain(*rows)), I64) for rows in paths]
    return [*map(row_coordinates, sizes), *values, *(np.empty((max(each, default=0), 0), I64) for each in sizes)]


def _merged(labels: Sequence[int]) -> Labels:
    return tuple(label for label, _ in itertools.groupby(labels))


@kernel
def greedy(call: Call, logits: Array, lengths: Array, *, blank: int, merges: bool) -> list[Array]:
    rows, costs, blank = [], [], blank % logits.shape[2]
    for steps in _sequences(logits, lengths):
        passed_over = np.isnan(steps) & (np.arange(steps.shape[1]) > 0)  # Only a NaN that comes first wins.
        steps = np.where(passed_over, -np.inf, steps)
        best = steps.argmax(axis=1).tolist()
        rows.append(tuple(label for label in (_merged(best) if merges else best) if label != blank))
        costs.append(-steps.max(axis=1).sum())
    return [*_as_sparse([rows]), np.array(costs, logits.dtype).reshape(-1, 1)]


@kernel
def beam_search(call: Call, logits: Array, lengths: Array, *, width: int, merges: bool) -> list[Array]:
    """The last class is the blank."""
    count = call.results[-1].shape[1]
    paths: list[list[Labels]] = [[] for _ in range(count)]
    scores = np.empty(call.results[-1].shape, logits.dtype)
    for number, steps in enumerate(_sequences(logits, lengths)):
        beam = [_Prefix(None, -1, blank=0.0)]
        for step in (steps - np.logaddexp.reduce(steps, axis=1, keepdims=True)).astype(F64):
            beam = _advanced(beam, step, width)
        if len(beam) < count:
            raise KernelError(f"the beam holds {len(beam)} paths, fewer than the {count} that are asked for")
        scores[number] = [prefix.total for prefix in beam[:count]]
        for rows, prefix in zip(paths, beam, strict=False):
            rows.append(_merged(prefix.labels()) if merges else prefix.labels())
    return [*_as_sparse(paths), scores]


class _Prefix:
    """A sequence of labels, with the log probabilities of its paths that end in a blank and in its last label."""

    def __init__(self, parent: _Prefix | None, last: int, blank: float = -math.inf) -> None:
        self.parent, self.last = parent, last
        self.children: dict[int, _Prefix] = {}
        self.blank, self.label, self.total = blank, -math.inf, blank

    def __lt__(self, other: _Prefix) -> bool:
        return self.total < other.total

    def labels(self) -> Labels:
        backwards, prefix = [], self
        while prefix.parent is not None:
            backwards.append(prefix.last)
            prefix = prefix.parent
        return tuple(reversed(backwards))


def _advanced(beam: list[_Prefix], step: Array, width: int) -> list[_Prefix]:
    """The likeliest prefixes after one more step, best first."""
    longer = {}  # For each prefix, the log probability that each label now extends it.
    for prefix in beam:
        longer[prefix] = prefix.total + step[:-1]
        if prefix.parent is not None:
            longer[prefix][prefix.last] = prefix.blank + step[prefix.last]  # A label only repeats after a blank.
    for prefix in beam:
        if prefix.parent is not None:
            inherited = longer[prefix.parent][prefix.last] if prefix.parent in longer else -math.inf
            prefix.label = float(np.logaddexp(prefix.label + step[prefix.last], inherited))
        prefix.blank = prefix.total + step[-1]
        prefix.total = float(np.logaddexp(prefix.blank, prefix.label))

    leaves, evicted = sorted(beam), set[_Prefix]()

    def least() -> float:
        return leaves[0].total if len(leaves) == width else -math.inf

    for prefix in beam:
        if prefix not in longer:
            continue
        scores, present = longer[prefix], {label for label, child in prefix.children.items() if child in longer}
        for label in sorted(present.union(np.flatnonzero(scores > least()).tolist())):
            if label in present:
                if prefix.children[label] in evicted:  # As in TensorFlow, it then has no children in this step.
                    del longer[prefix.children[label]]
            elif scores[label] > least():
                child = prefix.children.setdefault(label, _Prefix(prefix, label))
                child.blank, child.label, child.total = -math.inf, scores[label], scores[label]
                if len(leaves) == width:
                    evicted.add(heapq.heappop(leaves))
                heapq.heappush(leaves, child)
    return sorted(leaves, reverse=True)
