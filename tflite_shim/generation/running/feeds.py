"""The inputs that follow from a step's tokens and their positions, under the names that litert-lm knows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.generation.running.graphs import BoundArray, Call, Graph, Unsupported

TOKENS = ("tokens", "token_ids", "input_tokens")
POSITIONS = ("input_pos", "positions")
GLOBAL_MASKS = ("mask", "attn_mask", "mask_global")
LOCAL_MASKS = ("local_mask", "attn_mask_local", "local_attn_mask", "mask_local")
MASKS = GLOBAL_MASKS + LOCAL_MASKS
EMBEDDERS = {"embeddings": "embedder", "per_layer_embeddings": "per_layer_embedder"}
"""The role of the model that gives each of these inputs."""

_HIDDEN_SHARE = 0.7  # Of the lowest number, as in litert-lm.

Feed = Callable[[Sequence[int], int], None]
"""Fills an input for some tokens, which may be fewer than the step takes, and the position of the first."""


def plain_feed(name: str, array: Array, length: int, padding: int) -> Feed:
    """A graph tells padding by its token, by a position that does not rise, or by `valid_mask` or `param_tensor`."""
    flat = array.reshape(-1)

    def tokens(tokens: Sequence[int], start: int) -> None:
        flat[: len(tokens)], flat[len(tokens) :] = tokens, padding

    def positions(tokens: Sequence[int], start: int) -> None:
        flat[: len(tokens)], flat[len(tokens) :] = np.arange(start, start + len(tokens)), 0

    def validity(tokens: Sequence[int], start: int) -> None:
        flat[: len(tokens)], flat[len(tokens) :] = True, False

    def first_position(tokens: Sequence[int], start: int) -> None:
        flat[0] = start

    def span(tokens: Sequence[int], start: int) -> None:
        flat[:3] = start, start + len(tokens), start + len(tokens)

    known = dict.fromkeys(TOKENS, (tokens, length)) | dict.fromkeys(POSITIONS, (positions, length))
    known |= {
        "valid_mask": (validity, length),
        "time_step": (first_position, 1),
        "param_tensor": (span, max(3, len(flat))),
    }
    if name not in known:
        raise Unsupported(f"it takes the input {name!r}")
    feed, size = known[name]
    if len(flat) != size or not (name == "valid_mask" or array.dtype in (np.int32, np.int64)):
        raise Unsupported(f"its input {name!r} is {array.dtype} {list(array.shape)}, for {length} token(s) of one text")
    return feed


class Reach(NamedTuple):
    """What some layers can attend to."""

    places: int  # In their cache. Position p is kept in place p % places.
    window: int | None = None


class Mask:
    """It has a column for each place of the cache, and if it is written after attention, one for each new token."""

    def __init__(self, name: str, array: Array, length: int, reach: Reach) -> None:
        places = reach.places
        if array.shape[-2:] not in ((length, places), (length, places + length)) or array.dtype.kind not in "bf":
            raise Unsupported(f"its {name!r} is {array.dtype} {list(array.shape)}, for a cache of {places} tokens")
        self._array, self._reach, self._places = array, reach, np.arange(places, dtype=np.int32)
        self.sees_updated_cache = array.shape[-1] == places
        self._shown = array.dtype.type(array.dtype.kind == "b")
        self._hidden = False if self._shown else _HIDDEN_SHARE * float(np.finfo(array.dtype).min)

    def __call__(self, tokens: Sequence[int], start: int) -> None:
        count, (places, window) = len(tokens), self._reach
        queries = np.arange(start, start + count, dtype=np.int32)[:, None]
        written = start + count if self.sees_updated_cache else start
        keys = self._places[:written] if written <= places else written - 1 - (written - 1 - self._places) % places
        self._array.fill(self._hidden)
        self._array[..., count:, 0] = self._shown  # Padding that saw nothing would attend to the whole cache.
        for column, positions in [(0, keys)] + [(places, queries.T[0])] * (not self.sees_updated_cache):
            visible = positions <= queries
            if window:
                visible &= positions > queries - window
            np.copyto(self._array[..., :count, column : column + len(positions)], self._shown, where=visible)


class Embedder:
    """Looks tokens up with a model of its own, whose signatures may take fewer tokens than the step."""

    def __init__(self, name: str, array: Array, length: int, graphs: Sequence[Graph]) -> None:
        lengths = {_tokens_taken(graph): graph for graph in graphs if len(graph.inputs) == len(graph.outputs) == 1}
        fitting = [taken for taken in lengths if 0 < taken <= length]
        if not fitting:
            raise Unsupported(f"it takes {name!r}, and no {EMBEDDERS[name]!r} model that gives them comes with it")
        graph = lengths[max(fitting)]
        inputs, outputs = (
            {name: BoundArray(name, form.sized(1)) for name, form in side.items()}
            for side in (graph.inputs, graph.outputs)
        )
        (tokens,), (result,) = inputs.values(), outputs.values()
        self._tokens, self.call = tokens.array.reshape(-1), Call(graph, inputs, outputs)
        kinds = tokens.array.dtype.kind + result.array.dtype.kind + array.dtype.kind
        if kinds != "iff" or result.array.size * length != array.size * len(self._tokens):
            raise Unsupported(f"it takes {name!r} as {array.dtype} {list(array.shape)}, but gets {result.form}")
        self._found, self._rows = result.array.reshape(len(self._tokens), -1), array.reshape(length, -1)

    def __call__(self, tokens: Sequence[int], start: int) -> None:
        for first in range(0, len(tokens), len(self._tokens)):
            some = tokens[first : first + len(self._tokens)]
            self._tokens[: len(some)] = some
            self.call.run()
            self._rows[first : first + len(some)] = self._found[: len(some)]
        self._rows[len(tokens) :] = 0


def _tokens_taken(graph: Graph) -> int:
    (form,) = graph.inputs.values()
    return math.prod(form.sized(1).shape)
