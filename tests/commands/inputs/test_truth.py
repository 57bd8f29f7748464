from pathlib import Path

import numpy as np
import pytest

from tests.support.classifiers import colour_model
from tflite_shim import Interpreter
from tflite_shim.commands.inputs.datasets import gather
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.inputs.truth import find_truth

NAMES = {0: "tabby cat", 1: "n01440764 tench, Tinca tinca", 2: "café"}
FILES = ["a 1.jpg", "b.png", "é.jpg"]
STACK = np.zeros((3, 8, 8, 3), np.float32)


@pytest.fixture
def classes(monkeypatch, tmp_path):
    """The classes of each sample, for a truth that is a table's text or as given."""
    monkeypatch.chdir(tmp_path)
    ports = Ports.of(Interpreter(colour_model("m.tflite")))

    def find(truth, files=FILES, names=NAMES, encoding="utf-8"):
        for file in files if isinstance(files, list) else ():
            Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
            Path("photos", file).touch()
        if isinstance(truth, str):
            Path("truth.csv").write_bytes(truth.encode(encoding))
        dataset = gather("photos" if isinstance(files, list) else files, ports)
        found = find_truth("truth.csv" if isinstance(truth, str) else truth, dataset, names, 3, find.notes.append)
        return [min(found.classes(number) or [None]) for number in range(len(dataset))]

    find.notes = []
    return find


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_may_have_any_usual_encoding(classes, encoding):
    assert classes("a 1.jpg,café\r\nb.png,tabby cat\r\né.jpg,tench\r\n", encoding=encoding) == [2, 0, 1]


@pytest.mark.parametrize(
    "table",
    [
        "file,label\né.jpg,1\nb.png,0\na 1.jpg,2\nabsent.jpg,0",
        'sep=;\nOur test set;\n\nLabel;File\n"Café";a 1.jpg\n;\nTabby_Cat ; B.PNG\n"tench, Tinca tinca";e\u0301.jpg',
        "a 1\t2.0\nb\t0.0\né\t1.0",
        "a 1.jpg 2\nb.png 0\né.jpg 1",
        ",path,prediction,label\n0,C:\\data\\photos\\a 1.jpg,0,2\n1,./b.png,0,0\n2,photos/é.jpg,0,n01440764",
        "0|a 1.jpg|café|ok\n1|b.png|tabby cat|ok\n2|é.jpg|tench|blurred",
        {"a 1.jpg": "café", Path("photos/b.png"): 0, "é": "tench"},
        ["café", 0, 1],
    ],
)
def test_tables_as_people_save_them(classes, table):
    assert classes(table) == [2, 0, 1] and not classes.notes


@pytest.mark.parametrize(
    "table", ["2\n0\n1", '"label"\n"café"\n"tabby cat"\n"tench"', "id,y\n1,2\n2,0\n3,1", "2,1\n0,2\n1,0"]
)
def test_a_stack_takes_rows_in_order_or_by_their_numbers(classes, table):
    assert classes(table, STACK) == [2, 0, 1]


@pytest.mark.parametrize(
    "table, files, message",
    [
        ("1.jpg,0", ["x/1.jpg", "y/1.jpg"], "may be x.1.jpg or y.1.jpg"),
        ("b.png,0\nb.png,1", FILES, "two labels: '0' and '1'"),
        ("other.png,0", FILES, "no row names a sample such as a 1.jpg"),
        ("b.png,0,1\né.jpg,2,1", FILES, "which column"),
        ("b.png,dog", FILES, "none of the model's classes: it has 'dog'"),
        ("0\n1", STACK, "2 rows for 3 samples"),
        ("0\n1\n2\n0", STACK, "4 rows for 3 samples"),
        ([0, 1], STACK, "2 labels for 3 samples"),
    ],
)
def test_an_ambiguous_truth_is_refused(classes, table, files, message):
    with pytest.raises(ValueError, match=message):
        classes(table, files)


def test_the_longest_path_wins_and_what_is_left_out_is_told(classes):
    assert classes("x/1.jpg,0\n1.jpg,1\nother/2.jpg,2\ny/3.jpg,dog", ["1.jpg", "x/1.jpg", "y/2.jpg", "y/3.jpg"]) == [
        1,
        0,
        None,
        None,
    ]
    assert "'dog'" in classes.notes[0] and "2.jpg" in classes.notes[1]


def test_row_numbers_are_not_taken_for_the_names_of_numbered_files(classes):
    assert classes(",file,label\n0,1.jpg,café\n1,0.jpg,tench", ["0.jpg", "1.jpg"]) == [1, 2]


def test_a_table_may_cover_other_folders_with_the_same_names(classes):
    assert classes("train/1.jpg,0\nphotos/1.jpg,2\nvalid/1.jpg,1", ["1.jpg"]) == [2]


def test_the_nearest_folder_that_names_a_class_gives_the_truth(classes):
    files = ["2/a.jpg", "Tabby-Cat/monday/a.jpg", "loose.jpg", "test/n01440764/a.jpg"]
    assert classes(None, files) == [2, 0, None, 1]


def test_without_labels_folders_count_in_the_order_of_their_names(classes):
    assert classes(None, ["ant/1.jpg", "bee/1.jpg", "cow/1.jpg"], names={}) == [0, 1, 2] and classes.notes
