"""A step runs one signature of the main model on some tokens, with all that feeds it and that stores its results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.dtypes import Array
from tflite_shim.generation.metadata import StateKind
from tflite_shim.generation.running import feeds
from tflite_shim.generation.running.feeds import Embedder, Feed, Mask
from tflite_shim.generation.running.graphs import BoundArray, Call, Form, Graph, Models, Unsupported
from tflite_shim.generation.running.state import State

_CHOSEN_LENGTH = 128  # For a signature that takes any.


class ModelStep:
    """Tensors are wired by name.

    A model with a split cache leaves its masks, its rotary embedding and the update of its cache to signatures of
    the `aux` model, such as `prefill_mask_128` and `decode_cache_update`.
    """

    def __init__(self, graph: Graph, models: Models, state: State, padding: int | None = None) -> None:
        self._models, self._state, self._padding = models, state, padding or 0
        self.length = _length(graph, min(_CHOSEN_LENGTH, state.capacity))
        self.fewest_tokens, self.most_tokens = 1, self.length  # The rest is padding.
        self.needs_proof_of_padding = False
        self.takes_tokens = any(name in graph.inputs for name in feeds.TOKENS)
        phase, ending = ("decode", "") if graph.key.startswith("decode") else ("prefill", f"_{self.length}")
        self._helpers = [
            each for each in models.graphs("aux") if each.key.startswith(phase) and each.key.endswith(ending)
        ]
        self._tensors = dict(state.tensors)
        self._feeds: list[Feed] = []
        self._calls: list[Call] = []
        self._updated: set[BoundArray] = set()
        self._add(graph)
        for name, tensor in state.tensors.items():
            if tensor not in self._updated and (helper := self._take_helper(name)):
                self._add(helper)
        if stale := [name for name, tensor in state.tensors.items() if tensor not in self._updated]:
            raise Unsupported(f"nothing updates its state {stale[0]!r}")
        self._limit_padding(graph, has_padding_token=padding is not None)

    def output(self, name: str) -> Array:
        return self._tensors[name].array

    def compile(self) -> None:
        for call in self._calls + [feed.call for feed in self._feeds if isinstance(feed, Embedder)]:
            call.compile()

    def run(self, tokens: Sequence[int], start: int) -> None:
        for feed in self._feeds:
            feed(tokens, start)
        for call in self._calls:
            call.run()

    def prove_padding(self, start: int) -> None:
        """Recurrent state takes in padding like any token, and no bundle says whether its graph guards against that.

        So the step is padded only if one of nothing but padding leaves that state exactly as it was.
        """
        if not self._state.is_unchanged_by(lambda: self.run([self._padding] * self.length, start)):
            self.fewest_tokens = self.length
        self.needs_proof_of_padding = False

    def _limit_padding(self, graph: Graph, has_padding_token: bool) -> None:
        """In a cache, later tokens overwrite it. Other state is spared only if the graph can tell it from tokens."""
        kinds, ring = self._state.kinds, self._state.local_reach.places
        goes_by_token = self.takes_tokens and has_padding_token
        if StateKind.RECURRENT in kinds:
            self.needs_proof_of_padding = goes_by_token
            self.fewest_tokens = 1 if goes_by_token else self.length
        if StateKind.RING in kinds and self.takes_tokens and not has_padding_token:
            self.fewest_tokens = self.length
        if StateKind.RING in kinds and self.length > ring:
            if "param_tensor" in graph.inputs:  # Such a graph keeps the end of the step, even if that is padding.
                self.fewest_tokens = self.length
            else:  # The others add up the keys that fall on one place.
                self.most_tokens = min(self.most_tokens, ring)

    def _add(self, graph: Graph) -> None:
        if not graph.outputs:
            raise Unsupported(f"{graph.key!r} has no outputs")
        inputs = {name: self._input(name, form) for name, form in graph.inputs.items()}
        outputs = {name: self._tensor(name, form) for name, form in graph.outputs.items()}
        self._updated.update(outputs.values())
        self._calls.append(Call(graph, inputs, outputs))

    def _input(self, name: str, form: Form) -> BoundArray:
        if name not in self._tensors:
            if helper := self._take_helper(name):
                self._add(helper)
            else:
                self._feeds.append(self._feed(name, self._tensor(name, form).array))
        return self._tensor(name, form)

    def _feed(self, name: str, array: Array) -> Feed:
        if name in feeds.EMBEDDERS:
            return Embedder(name, array, self.length, self._models.graphs(feeds.EMBEDDERS[name]))
        if name not in feeds.MASKS:
            return feeds.plain_feed(name, array, self.length, self._padding)
        reach = self._state.global_reach if name in feeds.GLOBAL_MASKS else self._state.local_reach
        mask = Mask(name, array, self.length, reach)
        if mask.sees_updated_cache and reach.places < self._state.capacity:
            # More tokens would overwrite keys that the first of them needs.
            self.most_tokens = max(1, min(self.most_tokens, reach.places - (reach.window or reach.places) + 1))
        return mask

    def _tensor(self, name: str, form: Form) -> BoundArray:
        if name not in self._tensors:
            self._tensors[name] = BoundArray(name, self._sized(name, form))
        found = self._tensors[name].form
        fits = len(form.shape) == len(found.shape) and all(
            dim in (-1, extent) for dim, extent in zip(form.shape, found.shape, strict=True)
        )
        if not fits or form.dtype != found.dtype:
            raise Unsupported(f"its tensor {name!r} is {form} in one place and {found} in another")
        return self._tensors[name]

    def _sized(self, name: str, form: Form) -> Form:
        if name in feeds.MASKS and form.shape[-1:] == (-1,):
            form = Form(form.dtype, (*form.shape[:-1], self._state.capacity))
        return form.sized(self.length)

    def _take_helper(self, output: str) -> Graph | None:
        for number, helper in enumerate(self._helpers):
            if output in helper.outputs:
                return self._helpers.pop(number)
        return None


def _length(graph: Graph, chosen: int) -> int:
    for name in (*feeds.TOKENS, "embeddings"):
        if form := graph.inputs.get(name):
            shape = form.sized(1 if graph.key.startswith("decode") else chosen).shape
            *batch, length = (shape[:-1] if name == "embeddings" else shape) or (1,)
            if math.prod(batch) != 1 or length < 1:
                raise Unsupported(f"its input {name!r} is {form}, which is not one text")
            return length
    raise Unsupported("it takes neither 'tokens' nor 'embeddings'")
