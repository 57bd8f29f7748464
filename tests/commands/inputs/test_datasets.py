from pathlib import Path

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.commands.inputs.datasets import gather
from tflite_shim.commands.inputs.ports import Ports

PICTURE, SOUND = (1, 8, 8, 3), (1, 800)


@pytest.fixture(autouse=True)
def _files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in "d/2.png", "d/1.JPG", "d/e/3.wav", "d/.git/4.png", "d/._1.JPG", "d/__MACOSX/5.png", "d/list.txt":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


def ports(*shapes):
    b = ModelBuilder()
    for name, shape in zip("abc", shapes, strict=False):
        b.output(b.input([abs(each) for each in shape], signature=shape, name=name))
    return Ports.of(Interpreter(model_content=b.build()))


@pytest.mark.parametrize(
    "inputs, shapes, expected",
    [
        ("d", [PICTURE], ["1.JPG", "2.png"]),
        ("d", [SOUND], ["3.wav"]),
        (["d/2.png", "d/1.JPG"], [PICTURE], ["2.png", "1.JPG"]),
        (["d/2.png", "d/1.JPG"], [PICTURE, PICTURE], ["2.png 1.JPG"]),
        (["d/2.png", "d/e/3.wav", "d/1.JPG"], [PICTURE, SOUND], ["2.png 3.wav", "1.JPG 3.wav"]),
        ({"b": "d", "a": "d/2.png"}, [PICTURE, PICTURE], ["1.JPG 2.png", "2.png 2.png"]),
        (["d", "d"], [PICTURE, PICTURE], ["1.JPG 1.JPG", "2.png 2.png"]),
    ],
)
def test_files_are_samples_where_they_outnumber_the_inputs_that_can_take_them(inputs, shapes, expected):
    assert [" ".join(path.name for _, path in each.sources) for each in gather(inputs, ports(*shapes))] == expected


def test_inputs_must_have_equally_many_samples():
    with pytest.raises(ValueError, match="different numbers of samples: 2 and 3"):
        gather({"a": "d", "b": ["d/2.png"] * 3}, ports(PICTURE, PICTURE))


@pytest.mark.parametrize("stored", [None, "C", "F"])
@pytest.mark.parametrize(
    "shape, given, item",
    [
        ((1, 6), (5, 6), (6,)),
        ((1, 6), (5, 1, 6), (6,)),
        ((1, 4, 4, 1), (5, 4, 4), (4, 4, 1)),
        ((2, 6), (5, 2, 6), (2, 6)),
        ((1, -1), (5, 7), (7,)),
        ((1, 6), (6,), None),
        ((1, 6), (1, 9), None),
        ((2, 6), (5, 6), None),
        ((-1,), (5,), None),
        ((1, -1, 6), (5, 6), None),
    ],
)
def test_what_a_stack_is(shape, given, item, stored):
    array = np.random.default_rng(0).random(given)
    np.save("x.npy", np.asarray(array, order=stored))
    dataset = gather("x.npy" if stored else array, ports(shape))
    assert dataset.is_many == (item is not None)
    if item:
        np.testing.assert_array_equal([each.sources[0][1] for each in dataset], array.reshape(5, *item), strict=True)
