import pytest

from tflite_shim.inputs.labels import read_labels

NAMES = {0: "café", 1: "tench, Tinca tinca", 2: "7 up"}
PLAIN = "café\ntench, Tinca tinca\n7 up\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\r\n") + "\r\n\r\n",
        PLAIN.replace("\n", " \r"),
        "0 café\n1  tench, Tinca tinca\n2\t7 up\n",
        "2:7 up\n0: café\n1:tench, Tinca tinca\n",
        "0. café\n1. tench, Tinca tinca\n2. 7 up\n",
        'index,mid,display_name\n0,/m/0,café\n1,/m/1,"tench, Tinca tinca"\n2,/m/2,7 up\n',
        "0;café\n1;tench, Tinca tinca\n2;7 up\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_labels_as_people_save_them(tmp_path, text, encoding):
    (path := tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    assert read_labels(path) == NAMES


@pytest.mark.parametrize(
    "text, labels",
    [
        ("0\n1\n2\n", {0: "0", 1: "1", 2: "2"}),
        ("0 person\n12 stop sign\n", {0: "person", 12: "stop sign"}),
        ("cat\n7 up\n", {0: "cat", 1: "7 up"}),
    ],
)
def test_numbers_are_indices_only_where_every_line_has_one(tmp_path, text, labels):
    (path := tmp_path / "labels.txt").write_text(text)
    assert read_labels(path) == labels


@pytest.mark.parametrize("content, message", [(b"\n \n", "holds no labels"), ("cat".encode("utf-16-le"), "not text")])
def test_unreadable_labels_are_refused(tmp_path, content, message):
    (path := tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_labels(path)
