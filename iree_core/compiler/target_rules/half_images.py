"""Chooses the layers that work in float16, and the images that stay so between them.

The choice affects rounding, so of all sizes only those in the file have a say.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.winograd.tuning import cost_of_tiling
from iree_core.compiler.lowering import winograd
from iree_core.compiler.lowering.convolution import has_moderate_windows, usual_share_needed
from iree_core.compiler.lowering.extents import usual_pixels
from iree_core.compiler.lowering.half_images import terms
from iree_core.compiler.lowering.half_images.filters import can_work_in_halves, filters_of
from iree_core.compiler.lowering.sweeps import Sweep
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.costs import costs_of
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv
from iree_core.compiler.ops.fused import InHalves, WithEpilogue, producer_of
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.passes.rewrite import Links, Rule, fuse, rewrite
from iree_core.dtypes import F16, F32
from iree_core.tuples import NamedTuple

# Costs for one image, in issue slots of one full multiply-add.
_ENTERING, _LEAVING = 8, 4  # For a vector of float32. Only one of two pipes converts, and takes two cycles for it.
_KEEPING = 1  # For such a vector, less what the epilogue saves.
_DISPATCH, _SCALING_CHANNEL = 400, 3


class _Candidate(NamedTuple):
    saving: float  # On its products.
    images: list[Value]  # That it can read as halves. It must read the first so, and all if it keeps its result.
    can_keep: bool


def rule_for(target: Target) -> Rule:
    return work_in_halves.given(functools.partial(_choose, target))


@rewrite(Conv, DepthwiseConv, Pool, WithEpilogue)
def work_in_halves(choose: Callable[[Graph], dict[Node, InHalves]], links: Links, node: Node) -> Node | None:
    op = links.survey(choose).get(node)
    return None if op is None else fuse(op, _inputs(node), [node])


def _inputs(node: Node) -> list[Value]:
    return [value for value in dict.fromkeys(node.uses()) if value.constant is None]


def _choose(target: Target, graph: Graph) -> dict[Node, InHalves]:
    candidates = {node: found for node in graph.nodes if (found := _candidate(target, node))}
    choice = _Choice(target, Links(graph), candidates)
    choice.drop_losers()
    return {
        node: InHalves(tuple(map(choice.is_kept, _inputs(node))), keeps_result=choice.is_kept(node.output))
        for node in choice.chosen
    }


def _candidate(target: Target, node: Node) -> _Candidate | None:
    layer = producer_of(node)
    if not isinstance(layer.op, Conv | DepthwiseConv | Pool):
        return None
    if any(dims.hint(dim) is None for value in (*node.uses(), node.output) for dim in value.shape):
        return None
    if not has_moderate_windows(layer.op.windows) or not can_work_in_halves(layer):
        return None
    can_keep = terms.into_halves(node, filters_of(layer)) is not None
    overhead = _DISPATCH + _SCALING_CHANNEL * dims.estimate(layer.output.shape[3])
    return _Candidate(_pixels(layer.output) * _saving(target, layer) - overhead, terms.images_of(node), can_keep)


def _pixels(value: Value) -> int:
    return math.prod(usual_pixels(value)[1:])


def _saving(target: Target, layer: Node) -> float:
    """For a pixel of the result, against the best way from float32."""
    op, channels = layer.op, dims.estimate(layer.output.shape[3])
    assert isinstance(op, Conv | DepthwiseConv | Pool)
    if not isinstance(op, Conv):
        floats, halves = (math.ceil(channels / target.lanes(dtype)) for dtype in (F32, F16))
        return math.prod(window.size for window in op.windows) * (floats - halves)
    sweep = Sweep.of(op.windows, layer.operands[0].shape, layer.output.shape)
    runs, length = sweep.taps // sweep.run_pixels, sweep.run_pixels * layer.operands[1].type.static_shape[3]

    def cost(use: Use, runs: int, length: int) -> float:
        return tuning.row_cost(target, tuning.Problem(instructions.choose(target, use), 0, channels, runs, length))

    others = [
        cost(Use.FLOATS, runs, length) * usual_share_needed(target, layer, sweep),
        cost(Use.HALF, 1, runs * length) + costs_of(target).of_narrowing(target, length, channels, runs),
    ]
    if (sizes := winograd.sizes_of(layer)) and winograd.tiling_for(target, layer):
        others.append(cost_of_tiling(target, sizes) / (sizes.images * sizes.height * sizes.width))
    return min(others) - cost(Use.KEPT_HALVES, runs, length)


class _Choice:
    """It starts with all candidates."""

    def __init__(self, target: Target, links: Links, candidates: dict[Node, _Candidate]) -> None:
        self.chosen, self._links, self._lanes = candidates.copy(), links, target.lanes(F32)
        self._readers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node, candidate in candidates.items():
            for image in candidate.images:
                self._readers[image].append(node)

    def is_kept(self, value: Value) -> bool:
        producer = self._links.producer(value)
        readers = (node for node in self._readers[value] if node in self.chosen)
        return producer in self.chosen and self.chosen[producer].can_keep and self._links.only_used_by(value, *readers)

    def drop_losers(self) -> None:
        """Single layers that cost more than they save, and then whole groups that do, or that keep no image."""
        waiting = list(self.chosen)
        while waiting:
            if (node := waiting.pop()) in self.chosen:
                neighbours = self._neighbours(node)
                waiting += neighbours if self._drop([node], if_it_gains=True) else ()
        for group in self._groups():
            self._drop(group, if_it_gains=len(group) > 1)

    def _drop(self, nodes: list[Node], *, if_it_gains: bool) -> bool:
        values = self._values(nodes)
        with_them = sum(map(self._cost, values)) - sum(self.chosen[node].saving for node in nodes)
        dropped = {node: self.chosen.pop(node) for node in nodes}
        if if_it_gains and with_them < sum(map(self._cost, values)):
            self.chosen |= dropped
            return False
        return True

    def _values(self, nodes: Iterable[Node]) -> Collection[Value]:
        return dict.fromkeys(value for node in nodes for value in (*self.chosen[node].images, node.output))

    def _cost(self, value: Value) -> float:
        if self.is_kept(value):
            return _KEEPING * self._vectors(value)
        readers = [self.chosen[node] for node in self._readers[value] if node in self.chosen]
        is_entered = any(reader.can_keep or reader.images[0] is value for reader in readers)
        cost = _ENTERING * self._vectors(value) if is_entered else 0
        if (producer := self._links.producer(value)) and producer in self.chosen:
            cost += _LEAVING * self._vectors(producer_of(producer).output)
        return cost

    def _vectors(self, image: Value) -> float:
        return _pixels(image) * dims.estimate(image.shape[3]) / self._lanes

    def _neighbours(self, node: Node, *, by_kept: bool = False) -> list[Node]:
        values = [value for value in self._values([node]) if not by_kept or self.is_kept(value)]
        near = (other for value in values for other in (self._links.producer(value), *self._readers[value]))
        return [other for other in near if other in self.chosen]

    def _groups(self) -> list[list[Node]]:
        """Of the layers that kept images join."""
        groups, seen = [], set()
        for first in self._links.graph.nodes:
            if first in self.chosen and first not in seen:
                seen.add(first)
                groups.append(group := [first])
                for node in group:
                    fresh = [
                        other for other in dict.fromkeys(self._neighbours(node, by_kept=True)) if other not in seen
                    ]
                    seen.update(fresh)
                    group += fresh
        return groups
