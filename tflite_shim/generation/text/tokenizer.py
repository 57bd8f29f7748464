"""Hugging Face's tokenizers and SentencePiece's, behind one interface."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Protocol


class Tokenizer(Protocol):
    usual_start: tuple[int, ...]  # The tokenizer's own opinion, for a model that comes without settings.
    usual_end: tuple[int, ...]

    def encode(self, text: str) -> list[int]:
        """Adds no start token."""

    def decode(self, tokens: Sequence[int]) -> str:
        """A model may have more tokens than its tokenizer. Those have no text, nor have SentencePiece's controls."""

    def spelling(self, token: int) -> str:
        """How a template writes a special token."""

    def token(self, text: str) -> int | None:
        """The single token that is written so."""


@contextlib.contextmanager
def naming_the_extra() -> Iterator[None]:
    """For imports of what only the `chat` extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f'{error}. Run `pip install "tflite-shim[chat]"`.', name=error.name) from None


class HuggingFaceTokenizer:
    def __init__(self, content: bytes) -> None:
        with naming_the_extra():
            import tokenizers
        with _naming_faults():
            tokenizer = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
            if hasattr(tokenizer, "compile"):  # From version 1 on, which needs Python 3.11.
                tokenizer.truncation = tokenizer.padding = None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_truncation()
                tokenizer.no_padding()
            self._tokenizer = tokenizer
            first = tokenizer.encode("a").ids[:1]
        self.usual_start: tuple[int, ...] = () if first == self.encode("a")[:1] else tuple(first)
        self.usual_end: tuple[int, ...] = ()

    def encode(self, text: str) -> list[int]:
        with _naming_faults():
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        with _naming_faults():
            return str(self._tokenizer.decode(tokens, skip_special_tokens=False))

    def spelling(self, token: int) -> str:
        return self.decode([token])

    def token(self, text: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(text)
        return found


class SentencePieceTokenizer:
    """The library does not read control tokens such as </s> from text, though chat templates spell them out."""

    def __init__(self, content: bytes) -> None:
        with naming_the_extra():
            import sentencepiece
        self._processor = processor = sentencepiece.SentencePieceProcessor()
        with _naming_faults():
            processor.load_from_serialized_proto(content)
            self._size = processor.get_piece_size()
            flags = enumerate(processor.is_control(list(range(self._size))))
            self._controls: dict[int, str] = {token: processor.id_to_piece(token) for token, flag in flags if flag}
        longest_first = sorted(self._controls.values(), key=len, reverse=True)
        self._control_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self.usual_start, self.usual_end = (
            tuple(token for token in [special] if token >= 0) for special in (processor.bos_id(), processor.eos_id())
        )

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = []
        for position, part in enumerate(self._control_pattern.split(text)):
            tokens += [self._processor.piece_to_id(part)] if position % 2 else self._processor.encode(part)
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        known = [token for token in tokens if 0 <= token < self._size]
        with _naming_faults():
            return str(self._processor.decode(known)) if known else ""

    def spelling(self, token: int) -> str:
        return self._controls.get(token) or self.decode([token])

    def token(self, text: str) -> int | None:
        found: int = self._processor.piece_to_id(text)
        return found if self._processor.id_to_piece(found) == text else None


@contextlib.contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # Rust's errors are a plain Exception, and its panics not even that.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"The model's tokenizer is damaged or not supported: {error}") from None
