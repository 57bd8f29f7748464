import contextlib
import pickle
import random
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from tests.support import bundles
from tests.support.builder import ModelBuilder
from tests.support.bundles import litertlm, task
from tflite_shim import Interpreter
from tflite_shim.compiled_model import CompiledModel
from tflite_shim.export import compile_to_file
from tflite_shim.file.bundles import members
from tflite_shim.file.paths import model_paths, open_bundle, open_model

DEFLATED = zipfile.ZIP_DEFLATED


def adding(amount, padding=0):
    b = ModelBuilder()
    b.output(b.op("ADD", [b.input((2,)), b.constant([float(amount)])], b.tensor((2,))))
    return b.build() + bytes(padding)


def amount_of(interpreter):
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.zeros(2, np.float32))
    interpreter.invoke()
    return interpreter.get_tensor(2)[0]


def changed(content, position, new):
    return content[:position] + new + content[position + len(new) :]


ONE, TWO, THREE = adding(1), adding(2), adding(3)
LANGUAGE = litertlm([(bundles.LLM_METADATA, b""), (bundles.MODEL, ONE), (bundles.MODEL, TWO, "embedder")], block=512)
NESTED = task({"a.tflite": ONE, "more/inner.task": task({"b": TWO, "c.litertlm": LANGUAGE}, DEFLATED), "notes": b"x"})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="bundle"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


SINGLES = {
    "stored": task({"labels.txt": b"a", "m.tflite": THREE}),
    "deflated": task({"m.tflite": THREE}, DEFLATED),
    "padded": task({"m.tflite": THREE}, padding=2),
    "shifted": bytes(4) + task({"TF_LITE_PREFILL_DECODE": THREE}),
    "from macOS": task({"m/": b"", "m/m.tflite": THREE, "__MACOSX/m/._m.tflite": b"\0\5\x16\7"}),
    "nested": task({"inner": task({"m": THREE})}, DEFLATED),
    "litertlm": litertlm([(bundles.SENTENCEPIECE, b"abc"), (bundles.MODEL, THREE, "prefill_decode")]),
    "large": task({"m.tflite": adding(3, 3 << 20)}),
}


@pytest.mark.parametrize("form", SINGLES)
def test_a_bundle_of_one_model_is_that_model(saved, form):
    path = saved(SINGLES[form])
    assert amount_of(Interpreter(path)) == amount_of(Interpreter(model_content=SINGLES[form])) == 3
    assert amount_of(pickle.loads(pickle.dumps(Interpreter(bytes(path))))) == 3
    assert CompiledModel.from_file(path).get_num_signatures() == 1
    assert model_paths(path) == [str(path)]


def test_a_path_leads_through_bundles_and_their_folders(saved):
    path = saved(NESTED)
    inner = "more/inner.task"
    amounts = {
        "a.tflite": 1,
        f"{inner}/b": 2,
        f"{inner}/c.litertlm/prefill_decode": 1,
        f"{inner}/c.litertlm/embedder": 2,
    }
    assert model_paths(path) == [f"{path}/{name}" for name in amounts]
    assert {name: amount_of(Interpreter(path / name)) for name in amounts} == amounts
    with pytest.raises(ValueError, match="a bundle of 4 models") as caught:
        Interpreter(path)
    assert all(name in str(caught.value) for name in amounts)
    with pytest.raises(ValueError, match="2 models: 'prefill_decode', 'embedder'"):
        Interpreter(path / inner / "c.litertlm")


@pytest.mark.parametrize(
    "inside, message",
    [("b.tflite", r"'b.tflite' in .* It holds 'a.tflite'"), ("a.tflite/x", "not a bundle"), ("notes", "text file")],
)
def test_a_wrong_path_is_explained(saved, inside, message):
    with pytest.raises(ValueError, match=message):
        Interpreter(saved(NESTED) / inside)


def test_a_path_into_a_plain_file_is_refused(saved):
    with pytest.raises(ValueError, match="neither a folder nor a bundle"):
        Interpreter(saved(ONE) / "model")


def test_modules_go_in_and_come_out_of_bundles(saved, tmp_path):
    path = saved(LANGUAGE)
    compile_to_file(path / "embedder", tmp_path / "m.tfsm")
    assert amount_of(Interpreter(saved(task({"m": (tmp_path / "m.tfsm").read_bytes()}), "module.zip"))) == 2
    with pytest.raises(ValueError, match="it is the model"):
        compile_to_file(path / "embedder", path)
    assert path.read_bytes() == LANGUAGE


def test_a_loaded_model_outlives_its_bundle(saved):
    path = saved(task({"m.tflite": adding(5, 2 << 20)}))
    interpreter = Interpreter(path)
    path.write_bytes(b"")
    assert amount_of(interpreter) == 5


@pytest.mark.parametrize("wrap", [lambda m: task({"a": task({"m": m})}), lambda m: litertlm([(bundles.MODEL, m)])])
def test_a_stored_model_is_not_read_into_memory(saved, wrap):
    size = 24 << 20
    path = saved(wrap(adding(7, size)))
    amount_of(Interpreter(model_content=task({"m": ONE})))  # Imports take memory too.
    tracemalloc.start()
    try:
        assert amount_of(Interpreter(path)) == 7
        assert tracemalloc.get_traced_memory()[1] < size // 4
    finally:
        tracemalloc.stop()


def test_a_plain_model_imports_no_bundle_reader(saved):
    program = f"import sys, tflite_shim; tflite_shim.Interpreter({str(saved(ONE))!r}); print(*sys.modules)"
    assert "file.bundles" not in subprocess.check_output([sys.executable, "-c", program], text=True)


def nested(depth):
    return task({"inner.task": nested(depth - 1)}) if depth else ONE


STORED = task({"m.tflite": ONE})
LARGE = SINGLES["large"]
DIRECTORY = STORED.rindex(b"PK\1\2")
with pytest.warns(UserWarning, match="Duplicate"):
    TWINS = task([("m.tflite", ONE), ("m.tflite", TWO)])

REFUSED = {
    "without a .tflite model. It holds 'config.json'": task({"config.json": b"{}"}),
    "It is empty": task({}),
    "cut short or damaged": STORED[:-10],
    "checksum differs": changed(STORED, 100, b"\xff"),
    "its checksum differs": changed(LARGE, len(LARGE) // 2, b"\xff"),
    "compressed data": changed(SINGLES["deflated"], 38, b"\xff\xff"),
    "encrypted": changed(STORED, DIRECTORY + 8, b"\1"),
    "other than deflate": task({"m.tflite": ONE}, zipfile.ZIP_BZIP2),
    "two files named": TWINS,
    "leads out": task({"../m.tflite": ONE}),
    "2 models": task({"good.tflite": ONE, "damaged.tflite": b"x"}),
    "8 other bundles": nested(members.DEEPEST + 1),
    "limit of 4,096 files": task({str(number): b"" for number in range(members.MOST_FILES + 1)}),
    "directory has": task({f"{number:0999}": b"" for number in range(1100)}),
    "past its limit": changed(SINGLES["deflated"], SINGLES["deflated"].rindex(b"PK\1\2") + 24, b"\0\0\0\x7f"),
    "'embedder' lacks 1 bytes": LANGUAGE[:-1],
    "no 32 bytes": LANGUAGE[:20],
    "version 2.0.0": litertlm([(bundles.MODEL, ONE)], (2, 0, 0)),
    "directory is said to have": changed(LANGUAGE, 24, struct.pack("<Q", 1 << 60)),
    "directory is damaged": changed(LANGUAGE, 32, b"\xff\xff"),
    "impossible type": litertlm([(bundles.MODEL, ONE, "../x")]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_wrong_with_a_bundle_is_named(saved, message):
    with pytest.raises(ValueError, match=message):
        Interpreter(saved(REFUSED[message]))


def test_a_file_expands_no_further_than_its_stated_size(saved):
    content = task({"m.tflite": ONE + bytes(1 << 20)}, DEFLATED)
    with pytest.raises(ValueError, match="checksum differs"):
        Interpreter(saved(changed(content, content.rindex(b"PK\1\2") + 24, struct.pack("<I", len(ONE)))))


def test_the_limit_on_expansion_is_for_all_files_together(saved, monkeypatch):
    monkeypatch.setattr(members, "LEAST_EXPANSION", 1 << 20)
    inner = task({"data": bytes(400_000)})
    with pytest.raises(ValueError, match=r"/2'.*past its limit"):
        model_paths(saved(task(dict.fromkeys("012", inner), DEFLATED)))


def test_damage_gives_an_error_or_an_intact_model(saved):
    rng, original = random.Random(0), task({"a": ONE, "inner": task({"b": TWO}, DEFLATED), "c": task({"d": THREE})})
    opened = 0
    for _ in range(600):
        path = saved(changed(original, rng.randrange(16, len(original)), rng.randbytes(rng.choice((1, 1, 4)))))
        with contextlib.suppress(ValueError):
            for model in model_paths(path):
                with open_model(model) as stream:
                    assert stream.read() in (ONE, TWO, THREE)
                opened += 1
    assert opened > 600


def test_the_bundles_of_googles_builder_are_read(saved, tmp_path):
    official = pytest.importorskip("litert_lm_builder")
    builder, rng = official.LitertLmFileBuilder(), random.Random(0)
    expected = {
        role.value.removeprefix("tf_lite_"): rng.randbytes(rng.randrange(40_000)) for role in official.TfLiteModelType
    }
    for role, (name, content) in zip(official.TfLiteModelType, expected.items(), strict=True):
        builder.add_tflite_model(str(saved(content, name)), role, backend_constraint="cpu")
    expected |= {"tokenizer": b'{"model": {}}', "embedder_weights": b"weights", "data": b"1", "data_2": b"2"}
    builder.add_hf_tokenizer(str(saved(expected["tokenizer"], "tokenizer.json")))
    builder.add_tflite_weights(str(saved(b"weights", "weights")), official.TfLiteModelType.EMBEDDER)
    builder.add_generic_binary_data(str(saved(b"1", "1"))).add_generic_binary_data(str(saved(b"2", "2")))
    with (tmp_path / "model.litertlm").open("wb") as stream:
        builder.build(stream)
    with open_bundle(tmp_path / "model.litertlm") as bundle:
        assert {member.name: member.read(1 << 20) for member in bundle.walk()} == expected
