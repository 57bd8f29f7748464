"""Completes text and answers messages."""

from __future__ import annotations

import itertools
import operator
import os
import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from tflite_shim.generation.running.context import Context
from tflite_shim.generation.running.graphs import Models
from tflite_shim.generation.sampling import Sampler
from tflite_shim.generation.sources import find_parts
from tflite_shim.generation.text.answer import AnswerText
from tflite_shim.generation.text.language import Language
from tflite_shim.generation.text.messages import Message, checked_messages
from tflite_shim.runtime._fast_path import Lock

_MOST_CHARACTERS_A_TOKEN = 256
_MOST_USUAL_THREADS = 8  # A device takes no more than there are cores, and memory limits an answer before that.


@dataclass
class Usage:
    """The work for one answer so far, without the time for compiling. Tokens that were cached are not read."""

    tokens_read: int = 0
    seconds_reading: float = 0.0
    tokens_written: int = 0
    seconds_writing: float = 0.0


class LanguageModel:
    """A `.litertlm` or `.task` bundle, or a bare model with a `tokenizer`: a folder or a Hugging Face repository.

    It keeps the state for the latest text, and reads only what follows the part that a new prompt shares with it.
    Answers may be left unfinished, interleaved, or taken on several threads.
    `num_threads` defaults to the cores, up to 8.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        num_threads: int | None = None,
        *,
        tokenizer: str | os.PathLike[str] | None = None,
    ) -> None:
        threads = _MOST_USUAL_THREADS if num_threads is None else operator.index(num_threads)
        if threads < 1:
            raise ValueError(f"num_threads must be at least 1, not {threads}")
        parts = find_parts(os.fsdecode(path), None if tokenizer is None else os.fsdecode(tokenizer))
        self._language, self._sampling = Language(parts.tokenizer, parts.text), parts.text.sampling
        self._context = Context(
            Models(parts.models, threads), parts.state, self._language.padding, parts.text.usual_capacity
        )
        self._suppressed = [token for token in parts.text.suppressed if 0 <= token < self._context.vocabulary]
        self._lock = Lock()
        self.usage = Usage()
        """That of the answer that was started last."""

    @property
    def capacity(self) -> int:
        """How many tokens the cache holds."""
        return self._context.capacity

    def complete(
        self,
        text: str,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generator[str, None, None]:
        """Yields what follows the start token and `text`, up to a stop token. The bundle gives the defaults.

        A `temperature` of 0 is greedy. Raises ValueError when the prompt, or later the answer, outgrows the cache.
        """
        if not isinstance(text, str):
            raise TypeError(f"the text must be a str, not {type(text).__name__}")
        sampler = Sampler(self._sampling.overridden(temperature, top_k, top_p, seed))
        return self._start(text, self._language.answer(continues_text=bool(text)), sampler, max_tokens)

    def chat(
        self,
        messages: Iterable[Message],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generator[str, None, None]:
        """As `complete`, for the answer to a whole conversation, such as `[{"role": "user", "content": "Hi"}]`."""
        sampler = Sampler(self._sampling.overridden(temperature, top_k, top_p, seed))
        turns = checked_messages(messages)
        self._require_room_for_characters(sum(len(turn.text) + 1 for turn in turns))
        return self._start(self._language.prompt(turns), self._language.answer(), sampler, max_tokens)

    def _start(
        self, text: str, answer: AnswerText, sampler: Sampler, max_tokens: int | None
    ) -> Generator[str, None, None]:
        """Not a generator itself, so that a mistake is raised where it is made."""
        if max_tokens is not None and operator.index(max_tokens) < 0:
            raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
        self._require_room_for_characters(len(text))
        prompt = self._language.tokens(text)
        if not prompt:
            raise ValueError("The prompt is empty, and the model has no start token.")
        self._context.check(prompt)
        self.usage = Usage()
        return self._generate(prompt, answer, sampler, max_tokens, self.usage)

    def _generate(
        self, tokens: list[int], answer: AnswerText, sampler: Sampler, max_tokens: int | None, usage: Usage
    ) -> Generator[str, None, None]:
        latest = tokens.pop()
        for _ in itertools.count() if max_tokens is None else range(max_tokens):
            if len(tokens) == self.capacity:
                yield from filter(None, [answer.finish()])
                raise self._context.outgrown()
            with self._lock:
                chosen = self._choose_next(tokens, latest, sampler, usage)
            tokens.append(latest)
            latest = chosen
            if text := answer.add(chosen):
                yield text
            if answer.has_stopped:
                break
        if text := answer.finish():
            yield text

    def _choose_next(self, earlier: list[int], latest: int, sampler: Sampler, usage: Usage) -> int:
        began = self._clock()
        usage.tokens_read += self._context.hold(earlier)  # Another answer may have used the context meanwhile.
        read = self._clock()
        logits = self._context.follow(latest)
        if self._suppressed:
            logits[self._suppressed] = float("-inf")
        chosen = sampler.choose(logits)
        usage.seconds_reading += read - began
        usage.seconds_writing += self._clock() - read
        usage.tokens_written += 1
        return chosen

    def _clock(self) -> float:
        return time.perf_counter() - self._context.seconds_compiling

    def _require_room_for_characters(self, count: int) -> None:
        """Spares the tokenizer a text that cannot fit."""
        if count > _MOST_CHARACTERS_A_TOKEN * self.capacity:
            raise self._context.outgrown()
