"""How a model's prompts are written: its start token and its chat template."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from tflite_shim.generation.metadata import Affixes, TextSettings, Token
from tflite_shim.generation.text.answer import AnswerText, Stops
from tflite_shim.generation.text.messages import Turn
from tflite_shim.generation.text.tokenizer import Tokenizer, naming_the_extra

_GEMMA_TURN = "<start_of_turn>"
_GEMMA_AFFIXES = {  # Early bundles of Gemma have no template. litert-lm knows them by that token too.
    "user": Affixes(f"{_GEMMA_TURN}user\n", "<end_of_turn>\n"),
    "assistant": Affixes(f"{_GEMMA_TURN}model\n", "<end_of_turn>\n"),
}
_PROBE = "Is this text shown"


class Language:
    def __init__(self, tokenizer: Tokenizer, settings: TextSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        self._stops = Stops(tokenizer, settings.stops)
        self._start = self._numbers(settings.start)[:1]  # As in litert-lm.
        self._start_text = (
            settings.start if isinstance(settings.start, str) else "".join(map(tokenizer.spelling, self._start))
        )
        padding = self._numbers(settings.padding)
        self.padding = padding[0] if len(padding) == 1 else None

    def tokens(self, text: str) -> list[int]:
        """They begin with one start token, whether or not the text does."""
        text.encode()  # The tokenizers' own errors for a lone surrogate do not name it.
        return self._start + self._tokenizer.encode(text.removeprefix(self._start_text))

    def answer(self, *, continues_text: bool = False) -> AnswerText:
        return AnswerText(self._tokenizer, self._stops, self._tokenizer.encode("a") if continues_text else ())

    def prompt(self, turns: Sequence[Turn]) -> str:
        """The conversation, up to where the answer begins."""
        if self._settings.template:
            return self._template(turns)
        is_gemma = self._tokenizer.token(_GEMMA_TURN) is not None
        if affixes := self._settings.affixes or (_GEMMA_AFFIXES if is_gemma else None):
            return self._settings.preamble + _with_affixes(turns, affixes)
        raise ValueError("The model has no chat template. `complete` continues a text without one.")

    @functools.cached_property
    def _template(self) -> Callable[[Sequence[Turn]], str]:
        with naming_the_extra():
            from tflite_shim.generation.text.sandbox import BoundedTemplate, TemplateFailure

        template = BoundedTemplate(self._settings.template)
        special = {"bos_token": self._start_text, "eos_token": self._end_text(), **self._settings.template_variables}

        def render(turns: Sequence[Turn], in_parts: bool) -> str:
            messages = [
                {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text}
                for role, text in turns
            ]
            return template.render({**special, "messages": messages, "tools": None, "add_generation_prompt": True})

        def shows_text(in_parts: bool) -> bool:
            try:
                return _PROBE in render([Turn("user", _PROBE)], in_parts)
            except TemplateFailure:
                return False

        # Some templates of models that also take pictures would print nothing of a content that is plain text.
        return functools.partial(render, in_parts=not shows_text(False) and shows_text(True))

    def _end_text(self) -> str:
        """Bundles do not say which stop token is `eos_token`. The one that ends answers also starts a stop text."""
        ends = [self._tokenizer.spelling(token) for token in self._stops.tokens]
        texts = [stop for stop in self._settings.stops if isinstance(stop, str)]
        return max(ends, key=lambda end: any(text.startswith(end) for text in texts), default="")

    def _numbers(self, token: Token) -> list[int]:
        if not isinstance(token, str):
            return list(token)
        single = self._tokenizer.token(token)
        return self._tokenizer.encode(token) if single is None else [single]


def _with_affixes(turns: Sequence[Turn], affixes: Mapping[str, Affixes]) -> str:
    """Where the system has no affixes of its own, its text opens the next message."""
    pieces, instructions = [], ""
    for role, text in turns:
        if role == "system" and role not in affixes:
            instructions += f"{text}\n\n"
            continue
        prefix, suffix = affixes.get(role, Affixes())
        pieces += [prefix, instructions, text, suffix]
        instructions = ""
    return "".join([*pieces, instructions, affixes.get("assistant", Affixes()).prefix])
