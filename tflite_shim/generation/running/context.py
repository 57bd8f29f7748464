"""The tokens that a model has read, and the cheapest way from them to other tokens."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Iterator, Sequence

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.file.bundles.litertlm import MAIN_MODEL
from tflite_shim.generation.metadata import StateSettings
from tflite_shim.generation.running.graphs import Graph, Models, Unsupported
from tflite_shim.generation.running.state import State
from tflite_shim.generation.running.steps import ModelStep

_TOKENS_A_PASS = 12  # Reading the weights once takes about as long as the arithmetic for so many tokens.
_CHECKPOINTS = 3


class _Checkpoint(NamedTuple):
    position: int
    saved: list[Array] | None


class Context:
    """An interruption anywhere leaves it consistent. The caller keeps other threads out."""

    def __init__(self, models: Models, settings: StateSettings, padding: int | None, usual_capacity: int) -> None:
        self._state, self._decode = _choose_decode(models, settings, usual_capacity)
        self.capacity = self._state.capacity
        self._logits = self._decode.output("logits").reshape(-1)
        self.vocabulary = len(self._logits)
        padding = padding if padding is not None and 0 <= padding < self.vocabulary else None
        self._steps = {1: self._decode}
        for graph in models.graphs(MAIN_MODEL):
            if graph.key.startswith("prefill"):
                with contextlib.suppress(Unsupported):  # It may be for pictures, or for a cache of another size.
                    step = ModelStep(graph, models, self._state, padding)
                    self._steps.setdefault(step.length, step)

        # A graph that tells padding by its token would pass over that token in a prompt too.
        self._read_alone = (padding or 0) if self._decode.takes_tokens and not self._state.can_rewind else None

        self._tokens: list[int] = []
        self._is_settled = True  # Whether the state that cannot be rewound is that after `_tokens`.
        self._checkpoints = collections.deque[_Checkpoint](maxlen=_CHECKPOINTS)
        self._compiled: set[ModelStep] = set()
        self.seconds_compiling = 0.0

    def check(self, prompt: Sequence[int]) -> None:
        if len(prompt) > self.capacity:
            raise self.outgrown()
        if strays := [token for token in prompt if not 0 <= token < self.vocabulary]:
            raise ValueError(
                f"The prompt has the token {strays[0]}, and the model has only {self.vocabulary} tokens. "
                "Is the tokenizer the model's own?"
            )

    def outgrown(self) -> ValueError:
        return ValueError(f"The conversation has outgrown the model's cache of {self.capacity} tokens.")

    def hold(self, tokens: list[int]) -> int:
        """Brings the state to that after these tokens, and gives how many of them it had to read."""
        if self._is_settled and tokens == self._tokens:
            return 0
        self._rewind(_shared_length(self._tokens, tokens))
        kept = len(self._tokens)
        while (start := len(self._tokens)) < len(tokens):
            count = self._readable_together(tokens, start)
            _, step = self._cheapest(count, self.capacity - start)
            if step.needs_proof_of_padding and min(count, step.most_tokens) < step.length:
                with self._changing_state(step):
                    step.prove_padding(start)
                continue
            self._run(step, tokens[start : start + min(count, step.most_tokens)])
            # The next prompt may part from this one in the answer, or already where the template begins the answer.
            if not self._state.can_rewind and (step is not self._decode or len(self._tokens) == len(tokens)):
                self._checkpoints.append(_Checkpoint(len(self._tokens), self._state.save()))
        return len(tokens) - kept

    def follow(self, token: int) -> Array:
        """Reads one more token, and gives the logits of the next, which last until the next step."""
        self._run(self._decode, [token])
        return self._logits

    def _rewind(self, position: int) -> None:
        """To that position, or to a checkpoint before it."""
        if self._state.can_rewind:
            del self._tokens[position:]
        elif position < len(self._tokens) or not self._is_settled:
            self._is_settled = False
            while self._checkpoints and self._checkpoints[-1].position > position:
                self._checkpoints.pop()
            checkpoint = self._checkpoints[-1] if self._checkpoints else _Checkpoint(0, None)
            del self._tokens[checkpoint.position :]
            self._state.restore(checkpoint.saved)
        self._is_settled = True

    def _readable_together(self, tokens: list[int], start: int) -> int:
        if self._read_alone is not None:
            with contextlib.suppress(ValueError):
                return max(1, tokens.index(self._read_alone, start) - start)
        return len(tokens) - start

    def _cheapest(self, count: int, room: int) -> tuple[float, ModelStep]:
        """The cost of reading so many tokens, and the first step. Its padding must fit into the cache too."""
        usable = [
            step
            for step in self._steps.values()
            if step.length <= room and step.fewest_tokens <= min(count, step.most_tokens)
        ]
        choices = [(_cost(step), step) for step in usable if step.most_tokens >= count]
        if count > 1 and (filled := [step for step in usable if step.most_tokens < count]):
            step = min(filled, key=lambda step: _cost(step) / step.most_tokens)
            repeats, rest = divmod(count, step.most_tokens)
            cost_of_rest = self._cheapest(rest, room - count + rest)[0] if rest else 0
            choices.append((repeats * _cost(step) + cost_of_rest, step))
        return min(choices, key=lambda choice: choice[0])

    def _run(self, step: ModelStep, tokens: list[int]) -> None:
        with self._changing_state(step):
            step.run(tokens, len(self._tokens))
            self._tokens += tokens

    @contextlib.contextmanager
    def _changing_state(self, step: ModelStep) -> Iterator[None]:
        """After an exception the state counts as lost."""
        if step not in self._compiled:
            began = time.perf_counter()
            step.compile()
            self._compiled.add(step)
            self.seconds_compiling += time.perf_counter() - began
        self._is_settled = False
        yield
        self._is_settled = True


def _choose_decode(models: Models, settings: StateSettings, usual_capacity: int) -> tuple[State, ModelStep]:
    """Of several, the one with the largest cache: attention skips the places that are empty."""
    graphs = models.graphs(MAIN_MODEL)
    usable, reasons = [], []
    for graph in sorted((graph for graph in graphs if graph.key.startswith("decode")), key=lambda graph: graph.key):
        try:
            state = State(graph, settings, usual_capacity)
            step = ModelStep(graph, models, state)
            _check_logits(graph, step)
            usable.append((state, step))
        except Unsupported as reason:
            reasons.append(f"its signature {graph.key!r} is not supported, since {reason}")
    if not usable:
        cause = reasons[0] if reasons else f"it has no signature 'decode', only {[graph.key for graph in graphs]}"
        raise ValueError(f"'{models.paths[MAIN_MODEL]}' cannot generate text: {cause}.")
    return max(usable, key=lambda choice: choice[0].capacity)


def _check_logits(graph: Graph, step: ModelStep) -> None:
    if "logits" not in graph.outputs:
        raise Unsupported("it gives no 'logits'")
    logits = step.output("logits")
    if step.length != 1 or logits.dtype.kind != "f" or not logits.size or logits.shape[-1:] != (logits.size,):
        raise Unsupported(f"its 'logits' are {graph.outputs['logits']}, not floats for one token")


def _cost(step: ModelStep) -> float:
    return 1 + step.length / _TOKENS_A_PASS


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
