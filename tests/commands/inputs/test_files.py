import argparse
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.commands.cli.options import given_inputs
from tflite_shim.commands.inputs.feeding import Feeder, Preprocessing
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.file.metadata.records import Normalization, TensorMetadata


@pytest.fixture(autouse=True)
def _in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def feeds(items, *inputs, notes=None, metadata=None, **preprocessing):
    """What a model whose inputs are named a, b, ... and have these (shape, dtype, quant) is fed."""
    b = ModelBuilder()
    b.output(*(b.input(*spec, name=name) for name, spec in zip("abc", inputs, strict=False)))
    ports = Ports.of(Interpreter(model_content=b.build()))
    feeder = Feeder(ports, metadata or {}, Preprocessing(**preprocessing), (notes if notes is not None else []).append)
    return feeder.feed(feeder.open(given_inputs(argparse.Namespace(input=items)))).values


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


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype, scale", [("int16", 2**-15), ("int8", 2**-7), ("int32", 2**-31)])
def test_floats_of_any_width_are_quantised_exactly_and_saturate(source, dtype, scale):
    values = np.array([0.25, 0.7, -0.3, 1, -60000, np.inf], source)
    np.save("x.npy", values)
    expected = np.clip(np.rint(values.astype(np.float64) / scale), np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert feeds(["x.npy"], ((6,), dtype, (scale, 0)))[0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "value, spec, message", [(np.nan, ("int8", (1, 0)), "cannot hold NaN"), (1e300, ("float32",), "this large")]
)
def test_floats_that_the_input_cannot_hold_are_refused(value, spec, message):
    np.save("x.npy", [value])
    with pytest.raises(ValueError, match=message):
        feeds(["x.npy"], ((1,), *spec))


@pytest.mark.parametrize(
    "spec, stated, flags, pixel, note",
    [
        (("float32",), None, {}, [1, -1, -0.6], "is a guess: black is -1 and white is 1"),
        (("float32",), ((0,), (255,)), {}, [1, 0, 0.2], None),
        (("float32",), ((255, 0, 1), (1, 1, 10)), {}, [0, 0, 5], None),
        (("float32",), ((0,), (255,)), {"mean": [1], "std": [2]}, [127, -0.5, 25], None),
        (("float32",), ((9,), (9,)), {"std": [255]}, [1, 0, 0.2], "replaces the model's own mean 9, std 9"),
        (("float32",), ((0, 0), (1,)), {}, [1, -1, -0.6], "the mean has 2 values"),
        (("int8", (0.01, 0)), ((0,), (255,)), {}, [100, 0, 20], None),
        (("int8", (0.02, -14)), None, {}, [127, -128, -77], "is a guess: black is -2.28"),
        (("int16", (2**-15, 0)), None, {}, [32767, -32768, -19661], "is a guess"),
        (("uint8",), None, {}, [255, 0, 51], None),
        (("uint8", (1 / 127, 128)), ((127.5,), (127.5,)), {}, [255, 0, 51], None),
        # Metadata that was written for a float model, or in stored units, must not wipe the picture out.
        (("uint8",), ((127.5,), (127.5,)), {}, [255, 0, 51], None),
        (("uint8", (1 / 127, 128)), ((0,), (1,)), {}, [255, 0, 51], None),
        (("uint8", (1 / 255, 0)), ((127.5,), (127.5,)), {}, [255, 0, 51], None),
    ],
)
def test_scaling_comes_from_flags_then_metadata_and_a_guess_is_told(spec, stated, flags, pixel, note):
    Image.new("RGB", (2, 2), (255, 0, 51)).save("x.png")
    metadata, notes = {0: TensorMetadata(normalization=stated and Normalization(*stated))}, []
    (fed,) = feeds(["x.png"], ((1, 2, 2, 3), *spec), notes=notes, metadata=metadata, **flags)
    np.testing.assert_allclose(fed[0, 0, 0], pixel, atol=1e-6)
    assert note in notes[0] if note else not notes


@pytest.mark.parametrize(
    "name, dtype, white",
    [
        ("x.tiff", "float32", 1),
        ("x.tiff", "float32", 255),
        ("x.tiff", "float32", 65535),
        ("x.tiff", "int32", 255),
        ("x.tiff", "int32", 65535),
        ("x.tiff", "uint16", 65535),
        ("x.png", "uint16", 65535),
    ],
)
def test_deep_greys_give_the_same_picture_as_bytes(name, dtype, white):
    ramp = np.arange(0, 256, 17).reshape(4, 4)
    Image.fromarray((ramp * white / 255).astype(dtype)).save(name)
    np.testing.assert_array_equal(feeds([name], ((1, 4, 4, 3), "uint8"))[0][0], np.dstack([ramp] * 3))


@pytest.mark.parametrize("values", [[-1, 1], [0, 3], [0, np.nan], [0, 1e9]])
def test_floats_without_an_evident_white_are_refused(values):
    Image.fromarray(np.float32([values, values])).save("x.tiff")
    with pytest.raises(ValueError, match="does not say which are black and white"):
        feeds(["x.tiff"], ((1, 2, 2, 1), "float32"))


def test_a_dim_16_bit_picture_is_told_and_keeps_its_precision():
    Image.fromarray(np.uint16([[0, 100], [200, 1000]])).save("x.png")
    notes = []
    (fed,) = feeds(["x.png"], ((1, 2, 2, 1), "float32"), notes=notes, std=[1 / 257])
    np.testing.assert_allclose(fed.ravel(), [0, 100, 200, 1000], rtol=1e-6)
    assert "nearly black" in notes[0]


def test_an_input_of_any_size_takes_the_pictures_own():
    b = ModelBuilder()
    b.output(b.input((1, 1, 1, 3), signature=(1, -1, -1, 3)))
    Image.new("RGB", (7, 5)).save("x.png")
    ports = Ports.of(Interpreter(model_content=b.build()))
    feeder = Feeder(ports, {}, Preprocessing(), print)
    assert feeder.feed(feeder.open([(None, Path("x.png"))])).values[0].shape == (1, 5, 7, 3)


def test_media_pass_over_inputs_that_cannot_take_them(tmp_path):
    wav(tmp_path / "x.wav", np.float32([0.5, -1]).tobytes(), 3, 32)
    Image.new("L", (2, 2), 9).save("x.png")
    inputs = ((2,), "bool"), ((2,), "float32"), ((1, 2, 2, 1), "uint8")
    _, sound, picture = feeds(["x.png", "x.wav"], *inputs)
    assert sound.tolist() == [0.5, -1] and picture.ravel().tolist() == [9] * 4


TONE = np.rint(2**22 * np.sin(np.arange(64) / 5)).astype("<i4")


def plain_wav(path, data, bits, frame_size, stated_size=None, after=b""):
    header = struct.pack("<IHHIIHH", 16, 1, 1, 16000, 16000 * frame_size, frame_size, bits)
    size = len(data) if stated_size is None else stated_size
    path.write_bytes(b"RIFF\x24\0\0\0WAVEfmt " + header + b"data" + struct.pack("<I", size) + data + after)


@pytest.mark.parametrize("slots", [TONE, TONE & 0xFFFFFF, TONE << 8], ids=["signed", "zeros above", "at the top"])
def test_24_bits_in_32(tmp_path, slots):
    plain_wav(tmp_path / "x.wav", slots.tobytes(), 24, 4)
    np.testing.assert_array_equal(feeds(["x.wav"], ((64,), "float32"))[0], TONE / 2**23)


@pytest.mark.parametrize(
    "stated_size, after",
    [
        (0, b""),
        (32, b""),
        (0xFFFFFFFF, b""),
        (0x7FFFFFFF, b"\1"),
        (None, b"LIST\4\0\0\0INFO"),
        (None, b"ID3\3\0" + b"\x7f" * 40),
        (None, b"TAGtitle".ljust(128, b"\0")),
    ],
)
def test_samples_end_with_the_file_unless_something_else_follows(tmp_path, stated_size, after):
    plain_wav(tmp_path / "x.wav", (TONE >> 8).astype("<i2").tobytes(), 16, 2, stated_size, after)
    assert feeds(["x.wav"], ((70,), "int16"))[0].tolist() == [*(TONE >> 8), *[0] * 6]


@pytest.mark.parametrize(
    "data, bits, frame_size, after, message",
    [
        ((TONE * 257 + 1).tobytes(), 24, 4, b"", "uses all"),
        (TONE.tobytes(), 16, 4, b"", "keeps 16 bits in 4 bytes"),
        (b"", 16, 2, b"LIST\4\0\0\0INFO", "holds no samples"),
        (TONE.tobytes(), 64, 8, b"", "only PCM and float"),
    ],
    ids=["full slots", "wide slots", "empty", "64 bits"],
)
def test_unreadable_waveforms_are_refused(tmp_path, data, bits, frame_size, after, message):
    plain_wav(tmp_path / "x.wav", data, bits, frame_size, after=after)
    with pytest.raises(ValueError, match=message):
        feeds(["x.wav"], ((64,), "float32"))


def test_the_rate_and_channels_come_from_the_metadata_unless_a_flag_gives_the_rate(tmp_path):
    wav(tmp_path / "x.wav", np.float32([[0.5, -0.25]] * 4).tobytes(), 3, 32, channels=2, rate=8000)
    metadata, notes = {0: TensorMetadata(content="audio", sample_rate=4000, channels=2)}, []
    assert feeds(["x.wav"], ((1, 6), "float32"), metadata=metadata, notes=notes)[0].tolist() == [
        [0.5, -0.25] * 2 + [0, 0]
    ]
    assert notes[0] == "x.wav was resampled from 8000 Hz to 4000 Hz"
    assert feeds(["x.wav"], ((3, 2), "float32"), metadata=metadata, sample_rate=8000)[0].tolist() == [[0.5, -0.25]] * 3


def test_only_the_start_of_a_long_recording_is_read(tmp_path):
    def tone(rate, seconds):
        return np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)

    wav(tmp_path / "x.wav", np.tile(np.float32(tone(44100, 1)), 120).tobytes(), 3, 32, rate=44100)
    tracemalloc.start()
    (fed,) = feeds(["x.wav"], ((16000,), "float32"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(fed, tone(16000, 1), atol=1e-5)
    assert peak < (tmp_path / "x.wav").stat().st_size / 2
