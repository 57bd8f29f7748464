"""Chats with a language model. Without messages it reads one from each line of its input.

After each answer it prints the tokens a second on standard error. On a terminal, Ctrl-C ends only the answer.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.terminal import Terminal

if TYPE_CHECKING:
    from tflite_shim.generation import Usage

SUMMARY = "chat with a language model"
EXAMPLE = 'tflite-shim chat model.litertlm "What is the capital of France?"'
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey them.
_PASSED_ON = ("max_tokens", "temperature", "top_k", "top_p", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] MODEL [MESSAGE ...]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .litertlm or .task bundle, or a .tflite file with --tokenizer")
    # With "*", Python before 3.12 would refuse messages that follow an option.
    add("messages", metavar="MESSAGE", nargs="+", default=[], help="the user's turns, if any").required = False
    add("--system", metavar="TEXT", help="instructions that open the conversation")
    add("--tokenizer", metavar="SOURCE", help="a folder or a Hugging Face repository (the bundle's own)")
    add("--threads", metavar="N", type=options.at_least(1), help="threads to run on (the cores, up to 8)")
    add("--max-tokens", metavar="N", type=options.at_least(1), help="the most in one answer (no limit)")
    add = parser.add_argument_group("sampling (as the bundle says, or else greedy)").add_argument
    add("--temperature", metavar="T", type=options.non_negative, help="0 always takes the likeliest token")
    add("--top-k", metavar="K", type=options.at_least(0), help="draw from the K likeliest tokens; 0 is all")
    add("--top-p", metavar="P", type=options.non_negative, help="draw from the likeliest that add up to P")
    add("--seed", type=options.at_least(0), help="makes the draws repeatable")


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    from tflite_shim.generation import LanguageModel

    with terminal.progress(arguments.model):
        model = LanguageModel(arguments.model, arguments.threads, tokenizer=arguments.tokenizer)
    is_interactive = not arguments.messages and sys.stdin.isatty()
    messages = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    for question in filter(None, map(str.strip, arguments.messages or _typed_lines("> " * is_interactive))):
        messages.append({"role": "user", "content": question})
        answer = model.chat(messages, **{name: getattr(arguments, name) for name in _PASSED_ON})
        pieces: list[str] = []
        try:
            with contextlib.suppress(*[KeyboardInterrupt] * is_interactive):
                _print_as_it_comes(answer, pieces, terminal)
        finally:
            print(flush=True)
            print(_speeds(model.usage), file=sys.stderr)
        messages.append({"role": "assistant", "content": "".join(pieces)})
    return 0


def _print_as_it_comes(answer: Iterator[str], pieces: list[str], terminal: Terminal) -> None:
    with terminal.progress("Reading"):  # That may include compiling.
        piece = next(answer, None)
    while piece is not None:
        pieces.append(piece)
        print(_CONTROL_CHARACTERS.sub("", piece), end="", flush=True)
        piece = next(answer, None)


def _typed_lines(prompt: str) -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            yield input(prompt)


def _speeds(usage: Usage) -> str:
    read, written = (
        f"{tokens} tokens, {tokens / seconds if seconds > 0 else 0:.1f} a second"
        for tokens, seconds in [
            (usage.tokens_read, usage.seconds_reading),
            (usage.tokens_written, usage.seconds_writing),
        ]
    )
    return f"[read {read}; wrote {written}]"
