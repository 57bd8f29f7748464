import pytest
from hypothesis import given
from hypothesis import strategies as st

from tflite_shim.commands.inputs.labels import read_labels
from tflite_shim.file.metadata.attachments import LARGEST_READ
from tflite_shim.file.metadata.text import read_lines

NAMES = {0: "café", 1: "tench, Tinca tinca", 2: "7 up"}
PLAIN = "café\ntench, Tinca tinca\n7 up\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "labels.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path)

    return save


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
        "1. café\n2. tench, Tinca tinca\n3. 7 up\n",
        "3 7 up\n1 café\n2 tench, Tinca tinca\n",
        'index,mid,display_name\n0,/m/0,café\n1,/m/1,"tench, Tinca tinca"\n2,/m/2,7 up\n',
        "0,café\n1,tench, Tinca tinca\n2,7 up\n",
        '"0","café",\n"1","tench, Tinca tinca",\n,,\n"2","7 up",\n',
        'sep=,\nMy classes\nName, Id, Seen\ncafé, 0.0, yes\n"tench, Tinca tinca", 1.0, no\n7 up, 2.0, no\n',
        "index\tmid\tdisplay_name\n0\t/m/0\tcafé\n1\t/m/1\ttench, Tinca tinca\n2\t/m/2\t7 up\n",
        "0;café\n1;tench, Tinca tinca\n2;7 up\n",
    ],
)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_labels_as_people_save_them(saved, text, encoding):
    assert saved(text.encode(encoding)).by_class(3) == NAMES


@given(st.lists(st.sampled_from(["£10", "€5", "½", "Ü", "???", "crème", "™", "a", "dog"]), min_size=1, max_size=6))
def test_short_odd_lists_survive_every_encoding(lines):
    for encoding in ENCODINGS:
        assert read_lines("\n".join(lines).encode(encoding), "labels") == lines


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["cat", "7 up"],
        ["10 euro", "20 euro", "50 euro"],
        ["50 cent", "1 euro", "2 pounds"],
        ["background", "1 euro", "2 euro"],
        ["fist", "1 finger", "2 hands"],
        ["1 finger", "2 fingers", "3 fingers"],
        ["0 fingers", "1 finger", "2 fingers"],
        ["1 finger", "2 hands", "3 dogs"],
        ["4:3", "16:9"],
        ["none", "1,000 yen", "5,000 yen"],
        ["Boeing, 747", "Airbus, 380"],
    ],
    ids=" ".join,
)
def test_names_that_start_with_numbers_stay_whole(saved, names):
    assert saved("\n".join(names)).by_class(len(names)) == dict(enumerate(names))


@pytest.mark.parametrize(
    "text, classes, offset, names",
    [
        ("0 person\n12 stop sign\n", 90, None, {0: "person", 12: "stop sign"}),
        ("0 person\n12 stop sign\n", None, None, {0: "person", 12: "stop sign"}),
        ("0 person\n12 stop sign\n", 10, None, None),
        ("10 euro\n20 euro\n", 3, 1, {1: "10 euro", 2: "20 euro"}),
        ("10 euro\n20 euro\n", 30, None, None),
        ("index,name\n0,cat\n1,dog\n", 3, None, None),
        ("cat\ndog\n", 3, None, None),
    ],
)
def test_labels_fit_by_their_numbers_or_their_count(saved, text, classes, offset, names):
    assert saved(text).by_class(classes, offset) == names


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "holds no labels"),
        (b"\n \n", "holds no labels"),
        ("cat".encode("utf-16-le"), "not text"),
        (b"\x81\xff", "not text"),
        (b"a" * (LARGEST_READ + 1), "too large"),
    ],
    ids=["empty", "blank", "no byte-order mark", "binary", "large"],
)
def test_unreadable_labels_are_refused(saved, content, message):
    with pytest.raises(ValueError, match=message):
        saved(content)
