"""Generates text with a language model. It needs the `chat` extra; see docs/language-models.md."""

from tflite_shim.generation.language_model import LanguageModel, Usage

__all__ = ["LanguageModel", "Usage"]
