"""Holds each Flex operator against the answers that TensorFlow gave."""

import math
import zlib

import numpy as np
import pytest

from tests.flex.examples import EXAMPLES, Fixed, load_answers, text
from tests.support.builder import ModelBuilder
from tests.support.flex import assert_close, compiled, example_model, flex
from tests.support.modules import Compiled

ANSWERS = load_answers()
STATIC_ONE_IN = 4  # Symbolic shapes reach the same code and more, and each compile takes time.
RUNS = [
    (key, how)
    for key in EXAMPLES
    for how in ("reference", "symbolic", "static")
    if how != "static" or zlib.crc32(key.encode()) % STATIC_ONE_IN == 0
]


@pytest.mark.parametrize("key, how", RUNS)
def test_it_gives_tensorflow_s_answer(key, how):
    example, answer = EXAMPLES[key], ANSWERS[key]
    data, feeds = example_model(example, answer)
    if example.refused is not None:
        with pytest.raises(RuntimeError, match=r"Node number \d+ \(Flex\w+\) failed"):
            compiled(data, feeds, how).run(feeds)
        return
    is_elementwise = len(feeds) == 1 and feeds[0].ndim == 1
    outputs = compiled(data, feeds, how).run(feeds)
    for number, (actual, expected) in enumerate(zip(outputs, answer.outputs, strict=True)):
        if number not in example.unspecified:
            assert_close(actual, expected, is_elementwise)


def test_a_feature_that_is_asked_for_twice_is_refused():
    """TensorFlow takes every feature for missing then."""
    example = EXAMPLES["ParseExampleV2-0"]
    serialized, names, _, *others = example.inputs
    repeating = example._replace(inputs=[serialized, names, Fixed(text("ids", "words")), *others])
    data, feeds = example_model(repeating, ANSWERS["ParseExampleV2-0"])
    with pytest.raises(RuntimeError, match="the feature b'words' is asked for more than once"):
        Compiled(data).run(feeds)


def test_erfc_keeps_its_digits_in_the_tail():
    b, x = ModelBuilder(), np.linspace(-4, 9, 1001, dtype=np.float32)
    b.output(flex(b, "Erfc", [b.input(x.shape)]))
    np.testing.assert_allclose(Compiled(b.build()).run([x])[0], list(map(math.erfc, x)), rtol=1e-5)
