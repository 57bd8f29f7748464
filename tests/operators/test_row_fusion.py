"""Layer norm and its kin run as one kernel, however a converter spells them."""

import pytest

from tests.support.builder import ModelBuilder
from tests.support.differential import check
from tests.support.raw_kernels import NATIVE_TARGETS
from tests.support.samples import sample


class Sketch:
    """Builds a float model of one input, calling operators by name."""

    def __init__(self, shape):
        self.b, self.shape = ModelBuilder(), shape
        self.x = self.b.input(shape)
        self.gain, self.offset = (self.b.constant(sample(shape[-1], "float32", seed)) for seed in (1, 2))
        self.epsilon = self.b.constant(1e-3)

    def __call__(self, name, *operands, **options):
        return self.b.op(name, list(operands), self.b.tensor(self.shape), **options)

    def reduce(self, name, x, axes=(-1,), keep_dims=True):
        return self(name, x, self.b.constant(list(axes)), keep_dims=keep_dims)

    def reshape(self, x, *shape):
        return self("RESHAPE", x, self.b.constant(list(shape)))

    def inverse_deviation(self, mean):
        variance = self.reduce("MEAN", self("SQUARED_DIFFERENCE", self.x, mean))
        return self("RSQRT", self("ADD", variance, self.epsilon))

    def check(self, *outputs, more_shapes=(), **options):
        self.b.output(*outputs)
        rounds = [[sample(shape, "float32") + 2] for shape in (self.shape, *more_shapes)]
        return check(self.b.build(), *rounds, oracle="BUILTIN_REF", rtol=1e-4, atol=1e-4, **options).ops


def keras_layer_norm(s):
    mean = s.reduce("MEAN", s.x)
    factor = s("MUL", s.inverse_deviation(mean), s.gain)
    return s("ADD", s("MUL", s("SUB", s.x, mean), factor), s.offset)


def tensorflow_layer_norm(s):
    mean = s.reduce("MEAN", s.x)
    factor = s("MUL", s.inverse_deviation(mean), s.gain)
    return s("ADD", s("MUL", s.x, factor), s("SUB", s.offset, s("MUL", mean, factor)))


def pytorch_layer_norm(s):
    def mean_of(x):
        return s("MUL", s.reduce("SUM", x, keep_dims=False), s.b.constant(1 / s.shape[-1]))

    mean = mean_of(s.x)
    centred = s("SUB", s.x, s.reshape(mean, *s.shape[:-1], 1))
    factor = s("RSQRT", s("ADD", mean_of(s("MUL", centred, centred)), s.epsilon))
    return s("ADD", s("MUL", s("MUL", centred, s.reshape(factor, *s.shape[:-1], 1)), s.gain), s.offset)


def rms_norm(s):
    factor = s("RSQRT", s("ADD", s.reduce("MEAN", s("MUL", s.x, s.x)), s.epsilon))
    return s("MUL", s("MUL", s.x, factor), s.gain)


def spelled_softmax(s):
    powers = s("EXP", s("SUB", s.x, s.reduce("REDUCE_MAX", s.x)))
    return s("DIV", powers, s.reduce("SUM", powers))


def magnitude(s):
    return s("SQRT", s.reduce("SUM", s("SQUARE", s.x)))


@pytest.mark.parametrize("shape", [(1, 50), (2, 70, 80), (1, 37, 3), (8, 8)])
@pytest.mark.parametrize(
    "idiom", [keras_layer_norm, tensorflow_layer_norm, pytorch_layer_norm, rms_norm, spelled_softmax, magnitude]
)
def test_idioms_become_one_node(idiom, shape):
    s = Sketch(shape)
    assert s.check(idiom(s)) == ["RowFusion"]


@pytest.mark.parametrize("target", NATIVE_TARGETS[:3], ids=lambda target: target.name)
def test_symbolic_rows(target):
    s = Sketch((1, 1, 45))
    assert s.check(keras_layer_norm(s), more_shapes=[(3, 200, 45)], target=target) == ["RowFusion"]


def test_symbolic_depth():
    s = Sketch((2, 5))
    assert s.check(spelled_softmax(s), more_shapes=[(3, 1), (40, 130)]) == ["RowFusion"]


def test_axes_of_extent_one_do_not_matter():
    s = Sketch((1, 9, 20))
    assert s.check(s("SUB", s.x, s.reduce("MEAN", s.x, axes=(0, 2)))) == ["RowFusion"]


def test_a_statistic_that_is_an_output_survives():
    s = Sketch((5, 20))
    mean = s.reduce("MEAN", s.x)
    assert "Reduce" in s.check(s("MUL", s("SUB", s.x, mean), s.inverse_deviation(mean)), mean)


def test_a_summary_that_broadcasts_across_rows_is_not_fused():
    s = Sketch((8, 8))
    assert "RowFusion" not in s.check(s("SUB", s.x, s.reduce("MEAN", s.x, keep_dims=False)))


def test_constants_of_every_layout():
    s = Sketch((6, 20))
    per_row, full = (s.b.constant(sample(shape, "float32", 3)) for shape in [(6, 1), (6, 20)])
    total = s("ADD", s.reduce("SUM", s("MUL", s.x, full)), per_row)
    assert s.check(s("MUL", s("SUB", s.x, total), per_row)) == ["RowFusion"]


def test_a_norm_over_several_axes_with_a_gain_per_channel():
    s = Sketch((2, 3, 10))
    centred = s("SUB", s.x, s.reduce("MEAN", s.x, axes=(1, 2)))
    assert s.check(s("MUL", centred, s.gain))[0] == "RowFusion"


def test_a_norm_after_a_long_chain_of_residual_sums():
    s = Sketch((3, 20))
    sums = [s.x]
    for _ in range(50):
        sums.append(s("ADD", sums[-1], s.epsilon))
    s.x = sums[-1]
    assert "Reduce" not in s.check(rms_norm(s), *sums[1:])


def test_a_fused_result_may_be_assigned_to_a_variable():
    """As a metric's total is. The assignment has no result for a larger fusion to end at."""
    s = Sketch((4, 9))
    handle = s.b.op("VAR_HANDLE", [], s.b.tensor((), "resource"), shared_name="total")
    s.b.op("ASSIGN_VARIABLE", [handle, spelled_softmax(s)], [])
    s.b.output(s("READ_VARIABLE", handle))
    check(s.b.build(), [sample(s.shape, "float32", 0)])
