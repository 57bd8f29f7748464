import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from tests.support import metadata as m
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.export import compile_to_file
from tflite_shim.file.metadata import attachments
from tflite_shim.file.metadata.reader import read_metadata
from tflite_shim.file.metadata.records import BoxFormat, Metadata, Normalization

PICTURE = m.tensor("image", m.IMAGE, [m.normalization([1, 2, 0.1], [255])], value_range=(0, 1))
SCORES = m.tensor("scores", m.FEATURES, [m.threshold(0.3)], [m.attached("labels.txt")])
CONTENT = m.metadata([PICTURE], [SCORES])
FILES = {"labels.txt": "\ufeffcafé\r\n\r\n2 euro\r\n", "more/vocab.txt": "a b c"}


def model(content=CONTENT, files=FILES, **options):
    b = ModelBuilder()
    b.output(b.op("NEG", [b.input((1, 3))], b.tensor((1, 3))))
    return m.packed(b, content, files, **options)


@pytest.fixture
def read(tmp_path):
    def read_bytes(content):
        (path := tmp_path / "model").write_bytes(content)
        notes = []
        return read_metadata(str(path), [0], [1], notes.append), notes

    return read_bytes


@pytest.fixture
def compiled(tmp_path):
    def compile_bytes(content):
        (tmp_path / "model.tflite").write_bytes(content)
        compile_to_file(tmp_path / "model.tflite", tmp_path / "model.tfsm")
        return tmp_path / "model.tfsm"

    return compile_bytes


def test_every_part_is_read(read):
    found, notes = read(model())
    assert not notes and (found.name, found.version, found.license) == ("Example", "v2", "Apache-2.0")
    picture, scores = found.inputs[0], found.outputs[1]
    assert (picture.content, picture.value_range) == ("image", (0, 1))
    assert picture.normalization == Normalization((1, 2, 0.1), (255,))
    assert (scores.labels, scores.threshold) == (("café", "", "2 euro"), 0.3)
    assert found.files == {name: len(text.encode()) for name, text in FILES.items()}


def test_sounds_boxes_and_translations(read):
    files = [m.attached("ids"), m.attached("fr", locale="fr"), m.attached("en", m.VALUE_LABELS, "en-US")]
    content = m.metadata(
        [m.tensor(content=m.audio(44100, 2))], [m.tensor("", m.boxes([1, 0, 3, 2], 3, True), [], files)]
    )
    found, notes = read(model(content, {"ids": "/m/1", "fr": "chat", "en": "cat"}))
    assert not notes and (found.inputs[0].sample_rate, found.inputs[0].channels) == (44100, 2)
    assert found.outputs[1].box_format == BoxFormat("centre and size", (1, 0, 3, 2), True)
    assert (found.outputs[1].labels, found.outputs[1].labels_name_values) == (("cat",), True)


def test_a_model_without_metadata_gets_no_note(read):
    assert read(model(None, None)) == (Metadata(), [])


def test_metadata_past_the_flatbuffer_is_found(read):
    b = ModelBuilder()
    b.output(b.input((1,)))
    b.metadata("TFLITE_METADATA", m.metadata())
    assert read(b.build(appended_buffers=True))[0].name == "Example"


@pytest.mark.parametrize(
    "content, note",
    [
        (model(files=None), "'labels.txt' is not attached"),
        (model().replace(b"2 euro", b"3 euro"), "'labels.txt' is damaged"),
        (model()[:-9], "attached files is damaged"),
        (model().replace(b"PK\1\2", b"PK\1\3"), "attached files is damaged"),
        (model(files={"labels.txt": "\0\1"}), "is not text"),
        (model(compression=zipfile.ZIP_BZIP2), "other than deflate"),
        (model(m.metadata([PICTURE], [SCORES, SCORES])), "it describes 2, and the model has 1"),
        (model(m.metadata([PICTURE], [m.tensor(content=m.boxes([0, 0, 1, 9]))])), "no order of a box"),
        (model(m.metadata([PICTURE], [m.tensor(units=[m.normalization([0], [0])])])), "scale nothing"),
        (model(m.metadata([PICTURE], [m.tensor(content=m.audio(2**31))])), "no sample rate"),
        (model(m.metadata([PICTURE], [m.tensor(units=[m.calibration(0, 0)])])), "names no file"),
        (model(m.metadata([PICTURE], custom=[m.anchors([[0, 0, 1, 1]], [0, 1, 1, 1])])), "their scales are"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_part_gets_a_note_and_costs_only_itself(read, content, note):
    found, notes = read(content)
    assert note in notes[0] and found.inputs[0].normalization and not any(t.labels for t in found.outputs.values())


def test_no_damaged_byte_raises(read):
    whole, rng = model(), np.random.default_rng(0)
    start, noted = whole.index(CONTENT), 0
    for position in [*range(start, start + len(CONTENT)), *range(whole.index(b"PK\3\4"), len(whole))]:
        damaged = bytearray(whole)
        damaged[position] ^= rng.integers(1, 256)
        noted += bool(read(damaged)[1])
    assert noted > len(CONTENT) / 2


@pytest.mark.parametrize("stated_size, note", [(None, "past the limit"), (10, "is damaged")])
def test_a_file_that_unpacks_to_too_much_is_not_unpacked(read, stated_size, note):
    size = 2 * attachments.LARGEST_READ
    content = model(files={"labels.txt": b"a" * size}, compression=zipfile.ZIP_DEFLATED)
    content = content.replace(struct.pack("<I", size), struct.pack("<I", stated_size or size))
    tracemalloc.start()
    _, notes = read(content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert note in notes[0] and peak < size / 8


def test_a_module_keeps_the_metadata_and_is_the_same_archive(read, compiled):
    path = compiled(model(compression=zipfile.ZIP_DEFLATED))
    content = path.read_bytes()
    assert read(content) == read(model())
    with zipfile.ZipFile(path) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == FILES
    # Other readers need the directory's true offset, and a comment that ends with the file.
    directory, comment_size = struct.unpack_from("<IH", content, content.rindex(b"PK\5\6") + 16)
    assert content[directory:].startswith(b"PK\1\2") and content.rindex(b"PK\5\6") + 22 + comment_size == len(content)
    assert Interpreter(str(path)).get_input_details()[0]["shape"].tolist() == [1, 3]
    with pytest.raises(ValueError, match="checksum"):
        Interpreter(model_content=content.replace(b"2 euro", b"3 euro"))


@pytest.mark.parametrize("files, is_archive", [(None, False), ({}, True)])
def test_a_module_is_an_archive_only_if_its_model_is(compiled, files, is_archive):
    with compiled(model(None, files)).open("rb") as module:
        assert bool(attachments.Attachments.of(module, pytest.fail)) == is_archive


def test_files_past_the_limit_are_left_out_of_a_module_with_a_warning(compiled, monkeypatch):
    monkeypatch.setattr(attachments, "LARGEST_COPY", 10)
    with pytest.warns(UserWarning, match="'b' has 6 bytes, past the limit of 4, so it is left out"):
        path = compiled(model(files={"a": "123456", "b": "123456", "c": "1"}))
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["a", "c"]
