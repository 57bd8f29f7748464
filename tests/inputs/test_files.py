import struct

import numpy as np
import pytest
from PIL import Image

from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.inputs.files import Preprocessing, read_inputs
from tflite_shim.inputs.ports import Ports


@pytest.fixture(autouse=True)
def _in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def feeds(items, *inputs, notes=None, **preprocessing):
    """What a model whose inputs are named a, b, ... and have these (shape, dtype, quant) is fed."""
    b = ModelBuilder()
    b.output(*(b.input(*spec, name=name) for name, spec in zip("abc", inputs, strict=False)))
    ports = Ports.of(Interpreter(model_content=b.build()))
    supplied = read_inputs(items, ports, Preprocessing(**preprocessing), (notes if notes is not None else []).append)
    return ports.feeds(np.random.default_rng(0), supplied)


def test_arrays_go_by_position_or_name():
    np.save("one.npy", np.ones((1, 2)))
    np.save("two.npy", np.full(2, 2, ">i8"))
    np.savez("named.npz", b=[[2, 2]], a=[[1, 1]])
    np.savez("ordered.npz", [[1, 1]], [[2, 2]])
    for items in (
        ["one.npy", "two.npy"],
        ["two.npy", "a=one.npy"],
        ["1=two.npy", "one.npy"],
        ["named.npz"],
        ["ordered.npz"],
    ):
        a, b = feeds(items, ((1, 2), "float32"), ((1, 2), "int32"))
        assert (a.dtype, a.tolist(), b.dtype, b.tolist()) == (np.float32, [[1, 1]], np.int32, [[2, 2]])


def test_real_values_are_quantised_but_nothing_else_is_rounded():
    np.save("x.npy", [0.5, 100])
    assert feeds(["x.npy"], ((2,), "int8", (0.25, 3)))[0].tolist() == [5, 127]
    with pytest.raises(ValueError, match="'a' is int32, which cannot hold these float64"):
        feeds(["x.npy"], ((2,), "int32"))


@pytest.mark.parametrize(
    "items, message",
    [
        (["x.npy", "x.npy"], "got 2 input files for a model with 1"),
        (["z=x.npy"], r"no input 'z'; its inputs are \['a'\]"),
        (["a=x.npy", "a=x.npy"], "given twice"),
        (["cut.npy"], "cannot be read as NumPy arrays"),
        (["notes.txt"], "nor a picture"),
    ],
)
def test_mistakes_are_named(tmp_path, items, message):
    np.save("x.npy", np.zeros((1, 2, 2, 3)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-8])
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(ValueError, match=message):
        feeds(items, ((1, 2, 2, 3), "float32"))


@pytest.mark.parametrize(
    "spec, preprocessing, pixel",
    [
        (("float32",), {}, [1, -1, -0.6]),
        (("float32",), {"std": [255]}, [1, 0, 0.2]),
        (("float32",), {"mean": [255, 0, 1], "std": [2]}, [0, 0, 25]),
        (("uint8", (1 / 128, 128)), {}, [255, 0, 51]),
        (("int8", (1 / 255, -128)), {}, [127, -128, -77]),
        (("int8", (0.1, 5)), {"std": [255]}, [15, 5, 7]),
    ],
)
def test_pictures_are_resized_and_scaled(spec, preprocessing, pixel):
    Image.new("RGB", (9, 7), (255, 0, 51)).save("x.png")
    (last,) = feeds(["x.png"], ((2, 4, 5, 3), *spec), **preprocessing)
    (first,) = feeds(["x.png"], ((2, 3, 6, 5), *spec), **preprocessing)
    np.testing.assert_allclose(last, np.broadcast_to(pixel, (2, 4, 5, 3)), atol=1e-6)
    np.testing.assert_allclose(first.transpose(0, 2, 3, 1), np.broadcast_to(pixel, (2, 6, 5, 3)), atol=1e-6)


@pytest.mark.parametrize(
    "image, channels, pixel",
    [
        (Image.new("L", (2, 2), 9), 3, [9, 9, 9]),
        (Image.new("I;16", (2, 2), 0x8000), 1, [128]),
        (Image.new("RGB", (2, 2), (7, 7, 7)), 1, [7]),
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), 3, [255, 255, 255]),
        (Image.new("RGBA", (2, 2), (1, 2, 3, 255)), 4, [1, 2, 3, 255]),
    ],
)
def test_greyscale_and_alpha(image, channels, pixel):
    image.save("x.png")
    assert feeds(["x.png"], ((1, 2, 2, channels), "uint8"))[0][0, 0, 0].tolist() == pixel


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6  # Show it turned clockwise.
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save("x.png", exif=exif)
    assert feeds(["x.png"], ((1, 2, 2, 1), "uint8"))[0].ravel().tolist() == [3, 1, 4, 2]


def wav(path, data, encoding, bits, channels=1, rate=16000):
    header = struct.pack("<HHIIHH", 0xFFFE, channels, rate, 0, 0, bits) + bytes(8) + struct.pack("<H14x", encoding)
    chunks = [(b"fmt ", header), (b"LIST", b"odd"), (b"data", data)]
    body = b"".join(name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2) for name, part in chunks)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)


@pytest.mark.parametrize(
    "data, encoding, bits, channels",
    [
        (bytes([192, 0]), 1, 8, 1),
        (np.int16([16384, -32768]).tobytes(), 1, 16, 1),
        (np.int16([8192, 24576, -32768, -32768]).tobytes(), 1, 16, 2),
        (bytes([0, 0, 64, 0, 0, 128]), 1, 24, 1),
        (np.float32([0.5, -1]).tobytes(), 3, 32, 1),
    ],
)
def test_waveforms_are_mixed_scaled_and_padded(tmp_path, data, encoding, bits, channels):
    wav(tmp_path / "x.wav", data, encoding, bits, channels)
    notes = []
    assert feeds(["x.wav"], ((1, 3), "float32"), notes=notes)[0].tolist() == [[0.5, -1, 0]]
    assert feeds(["x.wav"], ((2,), "int16"))[0].tolist() == [16384, -32768]
    assert notes == ["x.wav has 2 samples and was padded to 3"]


def test_waveforms_are_resampled(tmp_path):
    def tone(count):
        return np.sin(np.arange(count) * 8 * np.pi / count)

    wav(tmp_path / "x.wav", tone(300).tobytes(), 3, 64, rate=48000)
    np.testing.assert_allclose(feeds(["x.wav"], ((100,), "float32"))[0], tone(100), atol=1e-6)


def test_seeded_indices_cover_their_table():
    b = ModelBuilder()
    b.output(b.op("GATHER", [b.constant(np.zeros(50, np.float32)), b.input((999,), "int32")], b.tensor((999,))))
    (indices,) = Ports.of(Interpreter(model_content=b.build())).feeds(np.random.default_rng(0))
    assert set(indices.tolist()) == set(range(50))
