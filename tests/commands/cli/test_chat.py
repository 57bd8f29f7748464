import io
import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.support import language_models as m
from tflite_shim.generation import LanguageModel

EXAMPLE = Path(__file__).parents[3] / "examples/chat.py"
SPEEDS = r"\[read \d+ tokens, [\d.]+ a second; wrote \d+ tokens, [\d.]+ a second\]\n"


@pytest.fixture
def bundle(shim):
    Path("m.litertlm").write_bytes(m.Design().bundle(m.llm_metadata(stops=())))
    return "m.litertlm"


def conversation(path, questions, system=None, tokenizer=None, **options):
    model, messages = LanguageModel(path, tokenizer=tokenizer), [{"role": "system", "content": system}] * bool(system)
    for question in questions:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": "".join(model.chat(messages, max_tokens=5, **options))})
    return "".join(message["content"] + "\n" for message in messages if message["role"] == "assistant")


def test_messages_may_follow_the_options(shim, bundle):
    options = ["--max-tokens", 5, "--system", "be kind", "--temperature", 3, "--top-k", 9, "--top-p", 0.9, "--seed", 4]
    status, output, notes = shim("chat", bundle, *options, "hello", "again")
    wanted = conversation(bundle, ["hello", "again"], "be kind", temperature=3, top_k=9, top_p=0.9, seed=4)
    assert (status, output) == (0, wanted) and re.fullmatch(SPEEDS * 2, notes)


def test_without_messages_it_reads_lines(shim, bundle, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("hello\r\n\nagain"))
    assert shim("chat", bundle, "--max-tokens", 5)[:2] == (0, conversation(bundle, ["hello", "again"]))


@pytest.mark.parametrize("is_terminal, status, output", [(True, 0, "> [1mx\n> [1mx\n> "), (False, 130, "[1mx\n")])
def test_ctrl_c_ends_an_answer_and_its_text_cannot_drive_a_terminal(
    shim, bundle, monkeypatch, is_terminal, status, output
):
    def interrupted(*_, **__):
        yield "\x1b[1mx"
        raise KeyboardInterrupt

    monkeypatch.setattr(LanguageModel, "chat", interrupted)
    monkeypatch.setattr(sys, "stdin", type("Keyboard", (io.StringIO,), {"isatty": lambda _: is_terminal})("a\nb\n"))
    assert shim("chat", bundle)[:2] == (status, output)


def test_what_cannot_work_gets_one_line(shim, bundle):
    status, output, notes = shim("chat", bundle, "hello")
    assert status == 2 and len(output) > 50 and notes.endswith("outgrown the model's cache of 96 tokens.\n")
    assert "holds no tokenizer" in shim("chat", "model.tflite", "hello")[2]


def test_the_example_runs_a_bare_model(shim, monkeypatch, capsys):
    Path("bare.tflite").write_bytes(m.Design().model())
    Path("tokenizer.json").write_text(m.TOKENIZER, "utf-8")
    Path("tokenizer_config.json").write_text(json.dumps({"chat_template": m.TEMPLATE, "eos_token": "<end>"}), "utf-8")
    monkeypatch.setattr(sys, "argv", ["chat.py", "bare.tflite", "hello", "--tokenizer", ".", "--max-tokens", "5"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == conversation("bare.tflite", ["hello"], tokenizer=".")
