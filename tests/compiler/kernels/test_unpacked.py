"""Products of few rows with weights that are only known at run time."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.api_models import run, sample
from tests.support.builder import ModelBuilder
from tests.support.contractions import runnable_targets
from tests.support.differential import check
from tflite_shim import Interpreter

KINDS = ["dense", "transposed dense", "product", "adjoint product", "transposed product", "products"]


def layer(kind, rows, depth, columns, signature=None):
    """Its model, and feeds for so many rows."""
    b, batch = ModelBuilder(), (3,) * (kind == "products")
    is_along_depth = kind in ("dense", "adjoint product", "transposed product")
    shapes = [(*batch, rows, depth), (*batch, *((columns, depth) if is_along_depth else (depth, columns))), (columns,)]
    x = b.input(shapes[0], signature=signature and (*batch, -1, depth))
    weights, bias = b.input(shapes[1]), b.input(shapes[2])
    y = b.tensor((*batch, rows, columns), signature=signature and (*batch, -1, columns))
    if kind.startswith("transposed"):
        weights = b.op("TRANSPOSE", [weights, b.constant([1, 0])], b.tensor(shapes[1][::-1]))
    if kind.endswith("dense"):
        b.output(b.op("FULLY_CONNECTED", [x, weights, bias], y, fused_activation_function="RELU"))
    else:
        product = b.op("BATCH_MATMUL", [x, weights], y, adj_y=kind == "adjoint product")
        b.output(b.op("SUB", [product, bias], b.tensor((*batch, rows, columns))))
    return b.build(), lambda count: [sample(*batch, count, depth), sample(*shapes[1]), sample(columns)]


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("kind", KINDS)
def test_edges_of_every_axis(kind, target):
    for rows, depth, columns in [(1, 37, 131), (3, 16, 1), (7, 5, 70)]:
        content, feeds = layer(kind, rows, depth, columns)
        check(content, feeds(rows), reference_oracle=None, oracle="vmla", rtol=0, atol=0, target=target)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_neither_transposed_nor_packed(kind):
    content, feeds = layer(kind, 2, 40, 24)
    interpreter = Interpreter(model_content=content)
    run(interpreter, *feeds(2))
    assert len(interpreter.profile()) == 1


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_has_the_same_bits_among_any_number_of_rows(kind, is_open):
    content, feeds = layer(kind, 1, 260, 20, signature=is_open or None)
    x, *others = (value + np.random.default_rng(0).random(value.shape, np.float32) for value in feeds(70))
    interpreter = Interpreter(model_content=content)
    one, few, many, none = (run(interpreter, x[..., :count, :], *others) for count in (1, 2, 70, 0))
    assert_array_equal(many[..., :1, :], one)
    assert_array_equal(many[..., :2, :], few)
    assert none.size == 0
