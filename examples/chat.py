"""Chats with a language model from litert-torch. It needs Python 3.11 and `pip install "tflite-shim[chat]"`.

    python examples/chat.py smollm2.tflite "What is the capital of France?"

Without messages it reads one from each line of its input. It always picks the likeliest token.
"""

import argparse
import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from tflite_shim.compiled_model import CompiledModel, CpuOptions, Options

DECODE = "decode"
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey them.


class LanguageModel:
    """Its signatures take `tokens`, `input_pos`, the caches and perhaps a `mask`. Only `decode` need give `logits`."""

    def __init__(self, path: str, threads: int) -> None:
        self.model = CompiledModel.from_file(path, options=Options(cpu_options=CpuOptions(num_threads=threads)))
        signatures = self.model.get_signature_list()
        inputs = set(signatures.get(DECODE, {}).get("inputs", ()))
        caches = {name for name in inputs if name.startswith("kv_cache")}
        if not caches or inputs - caches - {"mask"} != {"tokens", "input_pos"}:
            raise ValueError(f"{path} has no signature 'decode' that takes tokens, input_pos and kv_cache tensors")
        usable = [key for key, names in signatures.items() if set(names["inputs"]) == inputs]
        self.details = {key: self.model.get_input_tensor_details(key) for key in usable}
        self.by_length = {self.details[key]["tokens"]["shape"][1]: key for key in usable} | {1: DECODE}
        self.capacity = self._capacity(sorted(caches))
        self.logits = self.model.get_output_tensor_details(DECODE)["logits"]
        self.cached: list[int] = []

        # One buffer is both the input and the output of each cache, in every signature. So no cache is ever copied.
        new_input, new_output = self.model.create_input_buffer_by_name, self.model.create_output_buffer_by_name
        shared = {name: new_input(DECODE, name) for name in caches}
        for name, buffer in shared.items():
            buffer.write(np.zeros(self.details[DECODE][name]["shape"], self.details[DECODE][name]["dtype"]))
        self.inputs, self.outputs = (
            {key: {name: shared.get(name) or new(key, name) for name in signatures[key][side]} for key in usable}
            for side, new in (("inputs", new_input), ("outputs", new_output))
        )
        self.model.is_fully_accelerated()  # Compiles now, which would otherwise count as time for the first tokens.

    def read(self, tokens: Sequence[int]) -> int:
        """Makes the cache hold these tokens, and gives how many were not in it already."""
        self._require_room(len(tokens))
        differences = (index for index, (old, new) in enumerate(zip(self.cached, tokens, strict=False)) if old != new)
        kept = next(differences, min(len(self.cached), len(tokens)))
        del self.cached[kept:]
        while rest := tokens[len(self.cached) :]:
            length = self._length_for(len(rest))
            self._run(length, rest[:length])
        return len(tokens) - kept

    def follow(self, token: int) -> int:
        """Adds a token to the cache, and gives the likeliest next one."""
        self._require_room(len(self.cached) + 1)
        self._run(1, [token])
        return int(self.outputs[DECODE]["logits"].read(self.logits["shape"][-1], self.logits["dtype"]).argmax())

    def _length_for(self, count: int) -> int:
        """Which signature reads the first of so many tokens. Padding costs time, and must fit into the cache too."""
        lengths = sorted(length for length in self.by_length if len(self.cached) + length <= self.capacity)
        filled = max(length for length in lengths if length <= count)
        padded = next((length for length in lengths if length >= count), None)
        return padded if padded and (2 * count > padded or filled == 1) else filled

    def _run(self, length: int, tokens: Sequence[int]) -> None:
        """The padding lands after the tokens, where the mask hides it until later tokens overwrite it."""
        key, positions = self.by_length[length], np.arange(length) + len(self.cached)
        feeds = {"tokens": np.pad(tokens, (0, length - len(tokens))), "input_pos": positions}
        if mask := self.details[key].get("mask"):
            visible = np.arange(self.capacity) <= positions[:, None]
            feeds["mask"] = visible if mask["dtype"] == "bool" else np.where(visible, 0, -np.inf)
        for name, values in feeds.items():
            self.inputs[key][name].write(values.astype(self.details[key][name]["dtype"]))
        self.model.run_by_name(key, self.inputs[key], self.outputs[key])
        self.cached += tokens

    def _capacity(self, caches: Sequence[str]) -> int:
        """Keys are [batch, position, head, channel] like values, or else [batch, head, position, channel]."""
        inputs = self.details[DECODE]
        keys, values = inputs[caches[0]]["shape"], inputs[caches[-1]]["shape"]
        return inputs["mask"]["shape"][-1] if "mask" in inputs else keys[1 if keys == values else 2]

    def _require_room(self, count: int) -> None:
        if count > self.capacity:
            raise ValueError(f"the conversation has outgrown the model's cache of {self.capacity} tokens")


class Language:
    """The tokenizer and the chat template, from a folder or from a repository on Hugging Face."""

    def __init__(self, source: str) -> None:
        self.tokenizer = Tokenizer.from_str(find(source, "tokenizer.json").read_text("utf-8")).compile()
        settings = json.loads(find(source, "tokenizer_config.json").read_bytes())
        text = settings.get("chat_template") or find(source, "chat_template.jinja").read_text("utf-8")
        self.template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(text)
        self.special = {name: settings.get(name) or "" for name in ("bos_token", "eos_token")}
        self.end = self.tokenizer.token_to_id(self.special["eos_token"])

    def prompt(self, messages: Sequence[dict[str, str]]) -> list[int]:
        text = self.template.render(messages=messages, add_generation_prompt=True, **self.special)
        return self.tokenizer.encode(text, add_special_tokens=False).ids


def find(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))


def reply(model: LanguageModel, language: Language, prompt: Sequence[int], most_tokens: int) -> str:
    """Prints the answer as it comes, and then the speed."""
    began = time.perf_counter()
    read = model.read(prompt[:-1])
    answering = time.perf_counter()
    token, pieces, stream = prompt[-1], [], language.tokenizer.decode_stream(skip_special_tokens=True)
    try:
        while len(pieces) < most_tokens and (token := model.follow(token)) != language.end:
            pieces.append(stream.step(token) or "")
            print(CONTROL_CHARACTERS.sub("", pieces[-1]), end="", flush=True)
    finally:
        written, ended = len(model.cached) - len(prompt[:-1]), time.perf_counter()
        print(flush=True)
        print(f"[read {rate(read, answering - began)}; wrote {rate(written, ended - answering)}]", file=sys.stderr)
    return "".join(pieces)


def rate(tokens: int, seconds: float) -> str:
    return f"{tokens} tokens, {tokens / seconds:.1f} a second"


def chat(model: LanguageModel, language: Language, questions: Iterable[str], most_tokens: int) -> None:
    if language.tokenizer.get_vocab_size() > model.logits["shape"][-1]:
        raise ValueError("the tokenizer has more tokens than the model: name the model's own with --tokenizer")
    messages = []
    for question in filter(None, map(str.strip, questions)):
        messages.append({"role": "user", "content": question})
        answer = reply(model, language, language.prompt(messages), most_tokens)
        messages.append({"role": "assistant", "content": answer})


def typed_lines() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if sys.stdin.isatty() else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("messages", nargs="*")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository or a folder")
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--max-tokens", type=int, default=256, help="of one answer")
    arguments = parser.parse_intermixed_args()
    try:
        language, model = Language(arguments.tokenizer), LanguageModel(arguments.model, arguments.threads)
        chat(model, language, arguments.messages or typed_lines(), arguments.max_tokens)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
