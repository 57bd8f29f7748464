import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from iree_core.protobuf import delimited_field, varint
from tests.support import bundles
from tests.support import language_models as m
from tests.support.language_models import CAPACITY, END, START, Design, llm_metadata, text_field
from tflite_shim.generation import LanguageModel
from tflite_shim.generation.text.tokenizer import HuggingFaceTokenizer

TOKENIZER = HuggingFaceTokenizer(m.TOKENIZER.encode())
ENDLESS = llm_metadata(stops=())
RECURRENT = Design(("recurrent", "cache", "recurrent"))


def expected(text, count, design=None, stops=(END,)):
    answer = (design or Design()).greedy([START, *TOKENIZER.encode(text)], count, stops)
    return TOKENIZER.decode(answer)


def completion(model, text, count=12, **options):
    return "".join(model.complete(text, max_tokens=count, **options))


def random_texts(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz .é", k=rng.randint(1, 60))) for _ in range(count)]


def user(text):
    return {"role": "user", "content": text}


def prompt_of(model, messages):
    next(model.chat(messages, max_tokens=1), None)
    return TOKENIZER.decode(model._context._tokens)


@pytest.fixture(scope="module")
def sentencepiece_model():
    import sentencepiece

    content = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_texts(200)), model_writer=content, vocab_size=len(m.PIECES), minloglevel=2
    )
    return content.getvalue()


def test_completions_are_greedy_and_end_at_a_stop_token(load):
    model, texts = load(), random_texts(30)
    assert [completion(model, text, 30) for text in texts] == [expected(text, 30) for text in texts]
    assert any(expected(text, 30) != expected(text, 30, stops=()) for text in texts)
    assert completion(model, "<s>abc") == completion(model, "abc")
    assert (completion(model, ""), completion(model, "abc", 0)) == (expected("", 12), "")


@pytest.mark.parametrize(
    "name, design",
    {
        "plain": Design(),
        "SentencePiece": Design(mask="bool"),
        "embedders": Design(embedders=(1,), has_extras=True),
        "ring": Design(("ring", "cache", "cache"), (4,)),
        "dynamic": Design(lengths=(2,), is_dynamic=True),
    }.items(),
)
def test_the_text_is_that_of_litert_lm(saved, sentencepiece_model, name, design):
    litert_lm = pytest.importorskip("litert_lm")
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    tokenizer = (
        bundles.HUGGING_FACE,
        bundles.compressed_tokenizer(json.dumps(json.loads(m.TOKENIZER) | {"truncation": None})),
    )
    if name == "SentencePiece":
        tokenizer = bundles.SENTENCEPIECE, sentencepiece_model
    path = saved(design.bundle(llm_metadata(padding=[m.PAD]), tokenizer))
    model, greedy = LanguageModel(path, 1), litert_lm.SamplerConfig(top_k=1)
    with litert_lm.Engine(str(path), backend=litert_lm.Backend.CPU(thread_count=1), cache_dir=":nocache") as engine:
        for text in random_texts(12, name):
            with engine.create_session(
                apply_prompt_template=False, sampler_config=greedy, max_output_tokens=10
            ) as session:
                session.run_prefill([text])
                # litert-lm drops the spaces with which SentencePiece continues a text.
                assert completion(model, text, 10).lstrip(" ") == session.run_decode().texts[0].lstrip(" ")


@pytest.mark.parametrize("design", [Design(), RECURRENT], ids=["cache", "recurrent"])
def test_a_later_turn_reads_only_what_follows_the_last_prompt(load, design):
    model, messages, text = load(design), [{"role": "system", "content": "be brief"}], "s be brief<end>"
    for question in "hello there my friend", "why", "and then":
        known = len(TOKENIZER.encode(text)) - 1 if len(messages) > 1 else -1
        messages.append(user(question))
        text += f"u {question}<end>a "
        answer = "".join(model.chat(messages, max_tokens=6))
        assert answer == expected(text, 6, design)
        assert model.usage.tokens_read <= len(TOKENIZER.encode(text)) - known + 8 * (known > 0)
        messages.append({"role": "assistant", "content": answer})
        text += f"{answer}<end>"
    assert model.usage.tokens_read < 25 < len(TOKENIZER.encode(text)) / 2


@pytest.mark.parametrize("design", [Design(), RECURRENT], ids=["cache", "recurrent"])
def test_answers_may_be_dropped_interleaved_or_taken_on_threads(load, design):
    model, texts = load(design, metadata=ENDLESS), random_texts(4)
    wanted = [expected(text, 12, design, stops=()) for text in texts]
    answers = [model.complete(text, max_tokens=12) for text in texts]
    firsts = [next(answer) for answer in answers]
    answers.pop().close()
    assert [first + "".join(answer) for first, answer in zip(firsts, answers, strict=False)] == wanted[:3]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: completion(model, text), texts)) == wanted


def test_outgrowing_the_cache_is_an_error_after_all_that_fits(load):
    model, pieces = load(metadata=ENDLESS), []
    for text in "z" * CAPACITY, "z" * 10_000_000:
        with pytest.raises(ValueError, match="outgrown the model's cache of 96 tokens"):
            model.complete(text)
    with pytest.raises(ValueError, match="outgrown"):
        for piece in model.complete("z" * 90):
            pieces.append(piece)
    assert "".join(pieces) == completion(model, "z" * 90, 6) == expected("z" * 90, 6, stops=())


def test_the_bundle_gives_the_sampling_defaults(load):
    def texts(model, **options):
        return {completion(model, "abc", **options) for _ in range(4)}

    greedy = {expected("abc", 12, stops=())}
    plain, top_one, warm = (
        load(metadata=llm_metadata(stops=(), sampling=each)) for each in (None, (3, 1, 0, 0), (2, 20, 0.99, 9))
    )
    assert texts(plain) == texts(top_one, seed=1) == texts(warm, temperature=0) == texts(warm, top_k=1) == greedy
    assert len(texts(warm)) == len(texts(top_one, temperature=9)) == 4
    assert len(texts(warm, seed=1)) == 1 and texts(warm, seed=1) != texts(warm, seed=2)
    assert texts(warm, seed=1) == texts(plain, temperature=9, top_k=20, top_p=0.99, seed=1)


def test_suppressed_tokens_never_come(load):
    allowed = m.PIECES.index("q")
    others = b"".join(varint(token) for token in [*range(len(m.PIECES)), 999] if token != allowed)
    model = load(metadata=llm_metadata(more=delimited_field(9, delimited_field(1, others))))
    assert completion(model, "abc", 5) == completion(model, "abc", 5, temperature=2) == "qqqqq"


def affixes(number, first_field, **roles):
    fields = ([text_field(first_field + side, text) for side, text in enumerate(pair)] for pair in roles.values())
    return delimited_field(number, *(delimited_field(role, *pair) for role, pair in enumerate(fields, 1)))


CONVERSATION = [{"role": "system", "content": "k"}, user("x"), {"role": "model", "content": "y"}, user("z")]
PARTS = "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}.{% endfor %}"


@pytest.mark.parametrize(
    "metadata, prompt",
    [
        (llm_metadata(), "<s>s k<end>u x<end>a y<end>u z<end>a "),
        (llm_metadata(start=[START], stops=([m.PAD], [END], "<end>\n")), "<s>s k<end>u x<end>a y<end>u z<end>a "),
        (llm_metadata(start=None, template=PARTS), "k.x.y.z."),
        (llm_metadata(template="", more=affixes(3, 1, user="u.", model="m\n", system="s ")), "<s>sk ux.my\nuz.m"),
        (llm_metadata(template="", more=affixes(3, 1, user="u.", model="m\n")), "<s>uk\n\nx.my\nuz.m"),
    ],
)
def test_prompts_follow_the_bundle(load, metadata, prompt):
    assert prompt_of(load(metadata=metadata), CONVERSATION) == prompt


@pytest.mark.parametrize("is_from_mediapipe", [True, False])
def test_a_task_bundle_with_sentencepiece(saved, sentencepiece_model, is_from_mediapipe):
    import sentencepiece

    if is_from_mediapipe:
        metadata = text_field(6, "<s>") + text_field(5, "</s>") + affixes(17, 2, user=["u", "</s>"], model="m.")
    else:
        metadata = llm_metadata(stops=["</s>"], template="u{{ messages[0].content }}{{ eos_token }}m", padding=None)
    files = {"TF_LITE_PREFILL_DECODE": Design().model(), "TOKENIZER_MODEL": sentencepiece_model, "METADATA": metadata}
    model, library = LanguageModel(saved(bundles.task(files, padding=4))), sentencepiece.SentencePieceProcessor()
    library.load_from_serialized_proto(sentencepiece_model)
    for text in random_texts(8):
        prompt = [START, *library.encode(f"u{text}"), END, *library.encode("m")]
        answer = "".join(model.chat([user(text)], max_tokens=20))
        assert answer == library.decode(Design().greedy(prompt, 20))


def test_a_bare_model_takes_a_named_tokenizer(saved, tmp_path):
    path = saved(Design().model())
    with pytest.raises(ValueError, match="holds no tokenizer"):
        LanguageModel(path)
    with pytest.raises(ValueError, match=r"neither a tokenizer\.json"):
        LanguageModel(path, tokenizer=tmp_path)
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "<end>", "add_bos_token": True}
    (tmp_path / "tokenizer.json").write_text(m.TOKENIZER, "utf-8-sig")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8")
    (tmp_path / "chat_template.jinja").write_text(m.TEMPLATE, "utf-8")
    for source in tmp_path, tmp_path / "tokenizer.json":
        model = LanguageModel(path, tokenizer=source)
        assert [completion(model, text) for text in random_texts(9)] == [expected(text, 12) for text in random_texts(9)]
        assert prompt_of(model, [user("x")]) == "<s>u x<end>a "


def test_models_for_pictures_are_left_alone(load):
    model = load(others=[(bundles.MODEL, b"damaged", "vision_encoder")])
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "c"}]
    assert prompt_of(model, [user(parts)]) == "<s>u ac<end>a "
    for kind in "image", "audio":
        with pytest.raises(ValueError, match=f"'{kind}' is not supported"):
            model.chat([user([*parts, {"type": kind, "path": "x"}])])


DIGITS = (Path(__file__).parents[2] / "models/digits.tflite").read_bytes()
PARTS_BUT_MODEL = [(bundles.HUGGING_FACE, bundles.compressed_tokenizer(m.TOKENIZER))]
REFUSED = {
    "takes the input 'pixel_values'": lambda: Design(other_input="pixel_values").bundle(),
    "its 'mask' is int16": lambda: Design(mask="int16").bundle(),
    "bidirectional": lambda: Design().bundle(mask_type=2),
    "no 'embedder' model": lambda: bundles.litertlm(
        [*PARTS_BUT_MODEL, (bundles.MODEL, Design(embedders=(1,)).model())]
    ),
    "no signature 'decode'": lambda: bundles.litertlm([*PARTS_BUT_MODEL, (bundles.MODEL, DIGITS)]),
    "artisan_text_decoder": lambda: bundles.litertlm([(bundles.MODEL, DIGITS, "artisan_text_decoder")]),
    "'local_mask' is": lambda: Design(("ring", "cache"), is_described=False).bundle(),
    "llm_metadata': a field is malformed": lambda: Design().bundle(llm_metadata()[:-1]),
    "tokenizer is damaged": lambda: Design().bundle(tokenizer=(bundles.SENTENCEPIECE, b"abc")),
    "damaged or not": lambda: Design().bundle(tokenizer=(bundles.HUGGING_FACE, bundles.compressed_tokenizer("{}"))),
    "past the limit": lambda: Design().bundle(tokenizer=(bundles.HUGGING_FACE, b"\xff" * 16)),
    "stop tokens are past": lambda: Design().bundle(llm_metadata(stops=["x" * 300])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_supported_is_named(saved, message):
    with pytest.raises(ValueError, match=message):
        LanguageModel(saved(REFUSED[message]()))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: model.complete(b"a"), "must be a str"),
        (lambda model: model.complete("\ud800"), "surrogates"),
        (lambda model: model.complete("a", max_tokens=-1), "max_tokens"),
        (lambda model: model.complete("a", temperature=float("nan")), "temperature"),
        (lambda model: model.complete("a", top_k=-1), "top_k"),
        (lambda model: model.complete("a", top_p=1.5), "top_p"),
        (lambda model: model.complete("a", seed=-1), "seed"),
        (lambda model: model.complete("a"), "the token 500"),
        (lambda model: model.chat("hello"), "list of dicts"),
        (lambda model: model.chat([]), "no messages"),
        (lambda model: model.chat([{"role": "tool", "content": "a"}]), "role 'tool'"),
        (lambda model: model.chat([user("a") | {"tool_calls": [{}]}]), "'tool_calls'"),
        (lambda model: model.chat([user(None)]), "must be text"),
        (lambda model: model.chat([user("a")]), "no chat template"),
    ],
)
def test_a_mistake_is_raised_by_the_call(load, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(load(metadata=llm_metadata(start=[500], template="")))
