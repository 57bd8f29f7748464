"""Turns the tokens of an answer into text as they come, and finds where it stops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tflite_shim.generation.metadata import Token
from tflite_shim.generation.text.tokenizer import Tokenizer

MOST_STOPS, LONGEST_STOP = 1024, 256
_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Stops:
    """A stop of several tokens is found in the text, since a model may spell it with other tokens."""

    def __init__(self, tokenizer: Tokenizer, stops: Sequence[Token]) -> None:
        if len(stops) > MOST_STOPS or any(len(stop) > LONGEST_STOP for stop in stops):
            raise ValueError(f"The model's stop tokens are past the limit of {MOST_STOPS}, of {LONGEST_STOP} each.")
        self.tokens: list[int] = []
        texts = set()
        for stop in filter(None, stops):
            token = tokenizer.token(stop) if isinstance(stop, str) else stop[0] if len(stop) == 1 else None
            if token is not None:
                self.tokens.append(token)
            else:
                texts.add(stop if isinstance(stop, str) else tokenizer.decode(stop))
        # litert-torch lists ".<end>" beside "<end>". It would hold back every full stop, and take the last one away.
        others = texts | {tokenizer.spelling(token) for token in self.tokens}
        self.texts = [text for text in texts if text and not any(0 < len(o) < len(text) and o in text for o in others)]
        self.beginnings = {text[:end] for text in self.texts for end in range(1, len(text))}


class AnswerText:
    """`before` are tokens that stand for the text so far, since some tokenizers drop a space at the very start."""

    def __init__(self, tokenizer: Tokenizer, stops: Stops, before: Iterable[int] = ()) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        self._decoded, self._waiting = list(before), list[int]()
        self._held = ""  # It may be the beginning of a stop.
        self.has_stopped = False

    def add(self, token: int) -> str:
        """The text that has become certain."""
        if token in self._stops.tokens:
            self.has_stopped = True
            return ""
        self._waiting.append(token)
        text = self._waiting_text()
        if text.endswith(_INCOMPLETE):
            return ""
        self._decoded = self._waiting if text.strip() else self._decoded + self._waiting
        self._waiting = []
        return self._release(self._held + text)

    def finish(self) -> str:
        """What was held back."""
        text = self._release(self._held + self._waiting_text()) + self._held
        self._held, self._waiting = "", []
        return text

    def _waiting_text(self) -> str:
        decode = self._tokenizer.decode
        return decode(self._decoded + self._waiting)[len(decode(self._decoded)) :]

    def _release(self, text: str) -> str:
        if places := [text.index(stop) for stop in self._stops.texts if stop in text]:
            self.has_stopped, self._held = True, ""
            return text[: min(places)]
        end = next((place for place in range(len(text)) if text[place:] in self._stops.beginnings), len(text))
        self._held = text[end:]
        return text[:end]
