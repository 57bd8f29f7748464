"""The tensors that a model passes from step to step. One buffer is both the input and the output of each."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.generation.metadata import StateKind, StateSettings, StateTensor
from tflite_shim.generation.running.feeds import EMBEDDERS, GLOBAL_MASKS, MASKS, POSITIONS, TOKENS, Reach
from tflite_shim.generation.running.graphs import BoundArray, Graph, Unsupported

_CACHE_NAME = re.compile(r"(kv_cache_[kv]|[kv]_cache)_\d+")
_USUAL_CAPACITY = 4096


class State:
    """`usual_capacity` counts where the model leaves the size of its cache open, or has none."""

    def __init__(self, decode: Graph, settings: StateSettings, usual_capacity: int) -> None:
        described = list(_described(decode, settings))
        if not described:
            raise Unsupported("it takes no cache")
        self.capacity = _capacity(decode, described) or usual_capacity or _USUAL_CAPACITY
        self.kinds = {each.kind for each in described}
        self.tensors: dict[str, BoundArray] = {}
        self._overwritten: list[Array] = []
        rings = set()
        for names, kind, axis in described:
            tensor = BoundArray(names[0], decode.inputs[names[0]].sized(self.capacity))
            self.tensors |= dict.fromkeys(names, tensor)
            if kind is not StateKind.CACHE:
                self._overwritten.append(tensor.array)
            if kind is StateKind.RING:
                rings.add(0 if axis is None else tensor.form.shape[axis])
        if len(rings) > 1 or 0 in rings:
            raise Unsupported("its sliding windows are not of one stated size")
        self.global_reach = Reach(self.capacity)
        self.local_reach = Reach(min(rings, default=self.capacity), settings.window)

    @property
    def can_rewind(self) -> bool:
        """A cache forgets its last tokens when a mask hides them. Other state has to be saved and restored."""
        return not self._overwritten

    def save(self) -> list[Array]:
        return [array.copy() for array in self._overwritten]

    def restore(self, saved: list[Array] | None) -> None:
        """None is the state before any token."""
        for number, array in enumerate(self._overwritten):
            array[...] = saved[number] if saved else 0

    def is_unchanged_by(self, action: Callable[[], None]) -> bool:
        """Whether arbitrary values in the state that cannot be rewound stay as they are. Its own are put back."""
        saved, random = self.save(), np.random.default_rng(0)
        probes = [np.asarray(random.uniform(0.5, 1.5, array.shape), array.dtype) for array in saved]
        self.restore(probes)
        action()
        is_unchanged = all(map(np.array_equal, self._overwritten, probes))
        self.restore(saved)
        return is_unchanged


def _described(decode: Graph, settings: StateSettings) -> Iterator[StateTensor]:
    """What the bundle does not describe is known by its name."""
    stated = {tensor.names[0]: tensor for tensor in settings.tensors if tensor.names}
    for name, form in decode.inputs.items():
        if tensor := stated.get(name):
            if tensor.position_axis is not None and not 0 <= tensor.position_axis < len(form.shape):
                raise Unsupported(f"its state {name!r} is {form}, and is said to have an axis {tensor.position_axis}")
            yield tensor
        elif _CACHE_NAME.fullmatch(name):
            yield StateTensor((name,), StateKind.CACHE)
        elif name in decode.outputs and name not in (*TOKENS, *POSITIONS, *MASKS, *EMBEDDERS):
            yield StateTensor((name,), StateKind.RECURRENT)


def _capacity(decode: Graph, described: list[StateTensor]) -> int:
    """Zero if the model does not fix it."""
    caches = [(decode.inputs[each.names[0]].shape, each) for each in described if each.kind is StateKind.CACHE]
    if any(-1 in shape for shape, _ in caches):
        return 0
    if extents := [shape[each.position_axis] for shape, each in caches if each.position_axis is not None]:
        return min(extents)
    for name in GLOBAL_MASKS:
        if (mask := decode.inputs.get(name)) and mask.shape:
            width = mask.shape[-1]
            has_column_for_new_token = bool(caches) and not any(width in shape for shape, _ in caches)
            return max(0, width - has_column_for_new_token)
    if not caches:
        return 0
    # Keys are [batch, position, head, channel] like values, or else [batch, head, position, channel].
    shapes = [shape for shape, _ in sorted(caches, key=lambda cache: cache[1].names)]
    keys, values = shapes[0], shapes[len(shapes) // 2]
    if len(keys) != 4:
        raise Unsupported(f"it does not tell how many tokens its cache of the shape {list(keys)} holds")
    return keys[1 if keys == values else 2]
