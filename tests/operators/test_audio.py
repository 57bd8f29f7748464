import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import check
from tests.support.modules import Compiled

MFCC = {
    "lower_frequency_limit": 20.0,
    "upper_frequency_limit": 4000.0,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def rate(hertz):
    return np.array([hertz], np.int32)


@pytest.mark.parametrize(
    ("shape", "length"),
    [((1, 2), 2), ((3, 1, 3), 4), ((2, 5, 1, 8), 8), ((9, 2, 21), 16), ((17, 1, 400), 512), ((1, 1, 1024), 1024)],
)
def test_fourier_transform_of_rows(shape, length):
    check(*single_op("RFFT2D", [noise(*shape), Const([1, length])], "complex64"), atol=1e-9, rtol=2e-7)


@pytest.mark.parametrize(
    ("shape", "lengths"), [((4, 4), [4, 4]), ((2, 3, 9), [8, 8]), ((2, 7, 5), [2, 16]), ((3, 30, 33), [32, 64])]
)
def test_fourier_transform_of_matrices(shape, lengths):
    check(*single_op("RFFT2D", [noise(*shape), Const(lengths)], "complex64"), atol=1e-9, rtol=2e-7)


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize(
    ("shape", "lengths"), [((3, 1, 1), [1, 1024]), ((2, 1, 1999), [1, 2048]), ((2, 3, 1030), [4, 1024])]
)
def test_long_frames_are_transformed_one_by_one(shape, lengths, target):
    check(*single_op("RFFT2D", [noise(*shape), Const(lengths)], "complex64"), atol=1e-9, rtol=2e-7, target=target)


@pytest.mark.parametrize("squared", [False, True])
def test_spectrogram_of_long_frames(squared):
    options = {"window_size": 777, "stride": 301, "magnitude_squared": squared}
    data, feeds = single_op("AudioSpectrogram", [noise(2000, 2)], "float32", **options)
    check(data, feeds, [noise(777, 2)])


def test_fourier_transform_serves_any_number_of_frames():
    data, feeds = single_op("RFFT2D", [noise(3, 1, 30), Const([1, 32])], "complex64")
    check(data, feeds, [noise(19, 1, 30)], [noise(1, 1, 30)])


def test_fourier_lengths_may_be_data():
    data, feeds = single_op("RFFT2D", [noise(2, 3, 8), np.int32([4, 8])], "complex64")
    ours = check(data, feeds, [feeds[0], np.int32([2, 16])], compiled=False)
    with pytest.raises(VmError, match="FFT length 0 is not positive"):
        ours.run([feeds[0], np.int32([2, 0])])


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(("channels", "window", "stride"), [(1, 320, 160), (3, 8, 11), (2, 3, 1)])
def test_spectrogram(channels, window, stride, squared):
    options = {"window_size": window, "stride": stride, "magnitude_squared": squared}
    data, feeds = single_op("AudioSpectrogram", [noise(window + 10 * stride, channels)], "float32", **options)
    check(data, feeds, [noise(window, channels)], [noise(window - 1, channels)], atol=1e-9, rtol=1e-6)


def test_quiet_bins_beside_a_loud_tone_keep_their_precision():
    tone = np.sin(np.arange(600) * 0.3).astype(np.float32)[:, None]
    options = {"window_size": 512, "stride": 40, "magnitude_squared": True}
    check(*single_op("AudioSpectrogram", [tone], "float32", **options), atol=0, rtol=1e-4)


@pytest.mark.parametrize(
    ("bins", "options"),
    [
        (257, {}),
        (129, {"dct_coefficient_count": 40}),  # Some filters are too narrow to hold a bin.
        (33, {"lower_frequency_limit": 0, "filterbank_channel_count": 3, "dct_coefficient_count": 1}),
    ],
)
def test_mfcc_follows_the_sample_rate(bins, options):
    data, feeds = single_op("Mfcc", [noise(2, 5, bins) ** 2, rate(16000)], "float32", **{**MFCC, **options})
    silence = np.zeros((1, 2, bins), np.float32)
    rounds = [[feeds[0], rate(hertz)] for hertz in (44100, 8001, 7000, 1)]
    check(data, feeds, [silence, rate(16000)], *rounds)


@pytest.mark.parametrize("name", ["x86-64-v2", "x86-64-v3"])
def test_narrower_vectors(name):
    if not (target := Target.named(name)).features <= Target.host().features:
        pytest.skip("this machine cannot run the target")
    check(*single_op("RFFT2D", [noise(5, 1, 27), Const([1, 64])], "complex64"), target=target)
    check(*single_op("RFFT2D", [noise(5, 9), Const([8, 16])], "complex64"), target=target)
    check(*single_op("Mfcc", [noise(1, 5, 257) ** 2, rate(16000)], "float32", **MFCC), target=target)


@pytest.mark.parametrize("reference", [False, True])
def test_sample_rate_must_be_positive(reference):
    data, feeds = single_op("Mfcc", [noise(1, 1, 9), rate(0)], Out("float32", shape=()), **MFCC)
    with pytest.raises(VmError, match=r"sample rate.*Mfcc"):
        Compiled(data, reference=reference).run(feeds)


@pytest.mark.parametrize(
    ("name", "inputs", "options", "message"),
    [
        ("RFFT2D", [noise(2, 8), Const([1, 0])], {}, "FFT length 0"),
        ("AudioSpectrogram", [noise(8, 1)], {"window_size": 4}, "stride is 0"),
        ("AudioSpectrogram", [noise(8, 1)], {"window_size": "wide"}, "window_size is no number"),
        ("Mfcc", [noise(1, 1, 9), rate(1)], {**MFCC, "dct_coefficient_count": 41}, "41 coefficients from 40"),
    ],
)
def test_bad_operators_are_refused(name, inputs, options, message):
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(name, inputs, Out("float32", shape=()), **options)[0])
