"""examples/chat.py, on a model of one layer whose tokens are words."""

import io
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert

from tests.support.builder import ModelBuilder
from tflite_shim.compiled_model import CompiledModel

tokenizers = pytest.importorskip("tokenizers", minversion="1")

EXAMPLE = Path(__file__).parents[2] / "examples/chat.py"
WORDS = ["<end>", "user", "assistant", *"abcdefghijklmnopqrstuvwxyz"]
WIDTH, CAPACITY, LENGTHS = 16, 40, {"prefill_4": 4, "prefill_16": 16, "decode": 1}
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {{ eos_token }} {% endfor %}assistant"
EMBEDDINGS, PLACES, HEAD = (
    np.random.default_rng(seed).normal(size=(rows, WIDTH)).astype(np.float32)
    for seed, rows in enumerate((len(WORDS), CAPACITY, len(WORDS)))
)
CAUSAL = np.triu(np.full((CAPACITY, CAPACITY), -np.inf, np.float32), 1)


def language_model(has_mask):
    b = ModelBuilder()
    for g, (key, length) in zip((b, b.subgraph(), b.subgraph()), LENGTHS.items(), strict=True):
        rows, heads, cache = (length, WIDTH), (1, length, 1, WIDTH), (1, CAPACITY, 1, WIDTH)
        tokens, positions = g.input((1, length), "int32", name="tokens"), g.input((length,), "int32", name="input_pos")
        words = g.op("GATHER", [g.constant(EMBEDDINGS), tokens], g.tensor((1, *rows)))
        places = g.op("GATHER", [g.constant(PLACES), positions], g.tensor(rows))
        x = g.op("RESHAPE", [g.op("ADD", [words, places], g.tensor((1, *rows))), g.constant(heads)], g.tensor(heads))
        first = g.op("SLICE", [positions, g.constant([0]), g.constant([1])], g.tensor((1,), "int32"))
        start = g.op("CONCATENATION", [g.constant([0]), first, g.constant([0, 0])], g.tensor((4,), "int32"))
        outputs = {
            name: g.op("DYNAMIC_UPDATE_SLICE", [g.input(cache, name=name), x, start], g.tensor(cache))
            for name in ("kv_cache_k_0", "kv_cache_v_0")
        }
        mask = g.input((1, 1, length, CAPACITY), name="mask") if has_mask else None
        if key == "decode":
            mask = mask or g.op("GATHER", [g.constant(CAUSAL), positions], g.tensor((length, CAPACITY)))
            operands = [x, *outputs.values(), mask]
            mixed = g.custom_op("odml.scaled_dot_product_attention", operands, g.tensor(heads), {"scale": 1 / 32})
            outputs["logits"] = g.op("FULLY_CONNECTED", [mixed, g.constant(HEAD), None], g.tensor((1, len(WORDS))))
        g.output(*outputs.values())
        g.signature(key, outputs=outputs)
    return b.build()


def expected_answers(questions, most_tokens):
    """Computed from the whole text for each token, with no cache."""
    text, answers = [], []
    for question in questions:
        text += ["user", *question.split(), "<end>", "assistant"]
        start = len(text)
        while len(text) - start < most_tokens and len(text) <= CAPACITY:
            x = EMBEDDINGS[[WORDS.index(word) for word in text]] + PLACES[: len(text)]
            if (word := WORDS[(HEAD @ (np.exp(x @ x[-1] / 32) @ x)).argmax()]) == "<end>":
                break
            text.append(word)
        answers.append(" ".join(text[start:]))
        text.append("<end>")
    return answers


@pytest.fixture
def chat(tmp_path, monkeypatch, capsys):
    """Runs the example, and gives what it exits with, its answers and its notes."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(WORDS, range(len(WORDS)), strict=True)), "a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": "<end>"}))

    def run(*arguments, model=None):
        (tmp_path / "model.tflite").write_bytes(model or language_model(has_mask=True))
        monkeypatch.setattr(sys, "argv", ["chat", f"{tmp_path}/model.tflite", "--tokenizer", str(tmp_path), *arguments])
        status = None
        try:
            runpy.run_path(str(EXAMPLE), run_name="__main__")
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


@pytest.mark.parametrize("runtime, has_mask", [("ours", True), ("ours", False), ("LiteRT", True)])
def test_a_conversation_from_the_input(chat, monkeypatch, runtime, has_mask):
    if runtime == "LiteRT":
        monkeypatch.setitem(sys.modules, "tflite_shim.compiled_model", litert)
    questions = ["h e l l o", "a g a i n", "b"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n\n".join(questions)))
    status, answers, notes = chat("--max-tokens", "4", model=language_model(has_mask))
    assert (status, answers) == (None, expected_answers(questions, 4))
    assert all(answers)
    assert notes.startswith("[read 7 tokens, ") and notes.count(" a second]") == len(questions)


@pytest.mark.parametrize(
    "count, lengths", [(3, [4]), (6, [4, 4]), (9, [16]), (17, [16, 1]), (21, [16, 4, 1]), (39, [16, 16, 4, 4])]
)
def test_long_prompts_are_read_in_pieces_with_little_padding(chat, monkeypatch, count, lengths):
    called, run = [], CompiledModel.run_by_name

    def spy(model, key, inputs, outputs):
        called.append(LENGTHS[key])
        assert inputs["kv_cache_k_0"] is outputs["kv_cache_k_0"]
        run(model, key, inputs, outputs)

    monkeypatch.setattr(CompiledModel, "run_by_name", spy)
    question = " ".join((WORDS[3:] * 2)[: count - 2])
    assert chat(question, "--max-tokens", "1")[:2] == (None, expected_answers([question], 1))
    assert called == [*lengths, 1]


@pytest.mark.parametrize("count", [27, 35, 37])
def test_padding_stays_inside_the_cache_and_the_answer_stops_at_its_end(chat, count):
    question = " ".join((WORDS[3:] * 2)[:count])
    status, answers, _ = chat(question)
    assert answers == expected_answers([question], 256)
    assert status == "error: the conversation has outgrown the model's cache of 40 tokens"


def test_what_cannot_work_gets_one_line(chat):
    assert chat("a " * 50)[:2] == ("error: the conversation has outgrown the model's cache of 40 tokens", [])
    digits = (EXAMPLE.parents[1] / "models/digits.tflite").read_bytes()
    assert "has no signature 'decode'" in chat("a", model=digits)[0]
