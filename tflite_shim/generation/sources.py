"""Finds the parts of a language model: in a bundle, or beside a bare model in a folder or on Hugging Face."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from iree_core.system.paths import LongPath
from iree_core.tuples import NamedTuple
from tflite_shim.file.bundles.litertlm import MAIN_MODEL, role_name
from tflite_shim.file.bundles.members import Kind, Member
from tflite_shim.file.paths import open_bundle
from tflite_shim.generation import metadata
from tflite_shim.generation.metadata import StateSettings, TextSettings, Token
from tflite_shim.generation.text.tokenizer import (
    HuggingFaceTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
    naming_the_extra,
)

LARGEST_TOKENIZER = 128 << 20
LARGEST_METADATA = 1 << 20

_T = TypeVar("_T")


class Parts(NamedTuple):
    models: dict[str, str]  # Paths, by role.
    tokenizer: Tokenizer
    text: TextSettings
    state: StateSettings


def find_parts(path: str, tokenizer: str | None) -> Parts:
    """A tokenizer that is named takes the place of the bundle's, with its special tokens and its template."""
    with open_bundle(path) as bundle:
        files = {role_name(name): member for name, member in bundle.members.items()} if bundle else {}
        models = _models(bundle, files) if bundle else {MAIN_MODEL: path}
        state = read_message(files.get("executor_metadata"), metadata.read_state_settings) or StateSettings()
        text = read_message(files.get("llm_metadata"), metadata.read_text_settings)
        text = text or read_message(files.get("metadata"), metadata.read_task_settings) or TextSettings()
        if tokenizer is not None:
            return Parts(models, *_named_tokenizer(tokenizer, text), state)
        if not (stored := files.get("tokenizer") or files.get("tokenizer_model")):
            raise ValueError(
                f"'{path}' holds no tokenizer. Name the model's own, as a folder or a repository on Hugging Face, "
                "with `tokenizer=` or --tokenizer."
            )
        reader = HuggingFaceTokenizer if stored.kind is Kind.HUGGING_FACE_TOKENIZER else SentencePieceTokenizer
        return Parts(models, reader(stored.read(LARGEST_TOKENIZER)), text, state)


def _models(bundle: Member, files: dict[str, Member]) -> dict[str, str]:
    models = {role: member.path for role, member in files.items() if member.kind is Kind.MODEL}
    if MAIN_MODEL in models:
        return models
    if len(models) == 1 and next(iter(models)).endswith((".tflite", ".tfsm")):
        return {MAIN_MODEL: bundle.path}
    raise ValueError(
        f"'{bundle.path}' holds no model that generates text on a CPU, which would be named {MAIN_MODEL!r}. "
        f"Its models are {list(models)}."
    )


def read_message(member: Member | None, parse: Callable[[bytes], _T]) -> _T | None:
    if member is None:
        return None
    data = member.read(LARGEST_METADATA)
    try:
        return parse(data)
    except ValueError as error:
        raise ValueError(f"Could not use '{member.path}': {error}.") from None


def _named_tokenizer(source: str, text: TextSettings) -> tuple[Tokenizer, TextSettings]:
    """`source` is a folder, a tokenizer's file in one, or a repository."""
    named = LongPath(source) if os.path.isfile(LongPath(source)) else None
    folder = str(named.parent) if named else source
    file = named or _find(folder, "tokenizer.json") or _find(folder, "tokenizer.model")
    if file is None:
        raise ValueError(f"'{source}' has neither a tokenizer.json nor a tokenizer.model, or cannot be reached.")
    tokenizer = (HuggingFaceTokenizer if file.suffix == ".json" else SentencePieceTokenizer)(file.read_bytes())
    settings, generation = (_json(_find(folder, f"{name}_config.json")) for name in ("tokenizer", "generation"))
    special = {name: _text(value) for name, value in settings.items() if name.endswith("_token") and _text(value)}
    ends = generation.get("eos_token_id")
    stops: list[Token] = [(end,) for end in (ends if isinstance(ends, list) else [ends]) if isinstance(end, int)]
    return tokenizer, dataclasses.replace(
        text,
        start=special.get("bos_token", ()) if settings.get("add_bos_token") else tokenizer.usual_start,
        stops=(*stops, special.get("eos_token") or tokenizer.usual_end),
        padding=special.get("pad_token", ()),
        template=_template(settings.get("chat_template"), folder),
        template_variables=special,
    )


def _template(stored: object, folder: str) -> str:
    if isinstance(stored, list):
        defaults = (each for each in stored if isinstance(each, dict) and each.get("name") == "default")
        stored = next(defaults, {}).get("template")
    if isinstance(stored, str):
        return stored
    file = _find(folder, "chat_template.jinja")
    return file.read_text("utf-8-sig") if file else ""


def _text(token: object) -> str:
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else ""


def _json(file: Path | None) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes()) if file else {}
    except ValueError as error:
        raise ValueError(f"'{file}' is not JSON: {error}") from None
    return content if isinstance(content, dict) else {}


def _find(source: str, name: str) -> Path | None:
    if source and os.path.isdir(LongPath(source)):
        return file if (file := LongPath(source, name)).is_file() else None
    with naming_the_extra():
        from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except errors.EntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise ValueError(f"'{source}' is no folder, and Hugging Face did not give it: {error}") from None
