"""Holds each Flex operator against the answers that TensorFlow gave."""

import math
import zlib

import numpy as np
import pytest

from tests.flex.examples import EXAMPLES, load_answers
from tests.support.builder import ModelBuilder
from tests.support.flex import example_model, flex
from tests.support.modules import Compiled
from tflite_shim.importer.entry import Request

ANSWERS = load_answers()
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}
STATIC_ONE_IN = 4  # Symbolic shapes reach the same code and more, and each compile takes time.
RUNS = [
    (key, how)
    for key in EXAMPLES
    for how in ("reference", "symbolic", "static")
    if how != "static" or zlib.crc32(key.encode()) % STATIC_ONE_IN == 0
]


def compiled(data, feeds, how):
    if how != "symbolic":
        return Compiled(data, reference=how == "reference")
    shapes = tuple(feed.shape for feed in feeds)
    return Compiled(data, Request(shapes=shapes, dynamic=tuple(tuple(range(len(shape))) for shape in shapes)))


def assert_close(actual, expected, is_elementwise):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        assert actual.tolist() == expected.tolist()
        return
    tolerance = TOLERANCES[expected.real.dtype.name]
    largest = 0 if is_elementwise else np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * largest + 1e-37)


@pytest.mark.parametrize("key, how", RUNS)
def test_it_gives_tensorflow_s_answer(key, how):
    example, answers = EXAMPLES[key], ANSWERS[key]
    data, feeds = example_model(example, answers)
    if example.refused is not None:
        with pytest.raises(RuntimeError, match=r"Node number \d+ \(Flex\w+\) failed"):
            compiled(data, feeds, how).run(feeds)
        return
    is_elementwise = len(feeds) == 1 and feeds[0].ndim == 1
    for number, (actual, expected) in enumerate(zip(compiled(data, feeds, how).run(feeds), answers, strict=True)):
        if number not in example.unspecified:
            assert_close(actual, expected, is_elementwise)


def test_erfc_keeps_its_digits_in_the_tail():
    b, x = ModelBuilder(), np.linspace(-4, 9, 1001, dtype=np.float32)
    b.output(flex(b, "Erfc", [b.input(x.shape)]))
    np.testing.assert_allclose(Compiled(b.build()).run([x])[0], list(map(math.erfc, x)), rtol=1e-5)
