import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import HIDDEN, SQUARED, WEIGHTS, X, Y, run, sample
from tests.support.builder import ModelBuilder
from tflite_shim.runtime.running import slots


@pytest.mark.parametrize("batch", [1, 20_000, 20_003], ids=["copied", "swapped", "swapped past the cache"])
@pytest.mark.parametrize("preserve", [False, True])
def test_intermediates_belong_to_the_last_invoke(load, batch, preserve, monkeypatch):
    monkeypatch.setattr(slots, "_outgrows_cache", lambda size: batch == 20_003)
    interpreter = load(models.dense(), experimental_preserve_all_tensors=preserve)
    for seed in range(6):
        x = sample(batch, 4, seed=seed)
        assert_array_equal(run(interpreter, x), models.dense_result(x))
        if seed in (2, 3):
            interpreter.tensor(X)()[...] = 8
        interpreter.set_tensor(X, x + 1)
        interpreter.set_tensor(X, x + 2)
        assert_array_equal(interpreter.get_tensor(HIDDEN), x @ WEIGHTS.T, strict=True)
        assert_array_equal(interpreter.tensor(SQUARED)(), (x @ WEIGHTS.T) ** 2, strict=True)
        assert_array_equal(interpreter.get_tensor(X), x + 2)
        assert_array_equal(interpreter.get_tensor(Y), models.dense_result(x))
    assert [details["index"] for details in interpreter.get_output_details()] == [Y]


def test_a_view_held_across_a_runner_call_cannot_change_them(load):
    interpreter, x = load(models.dense()), sample(1, 4)
    view = interpreter.tensor(X)()
    interpreter.get_signature_runner()(x=x)
    view[...] = 8
    assert_array_equal(interpreter.get_tensor(HIDDEN), x @ WEIGHTS.T)


def test_there_are_none_before_an_invoke(load):
    interpreter = load(models.dense())
    for batch in (2, 3):
        with pytest.raises(ValueError, match=r"Tensor data is null.*invoke\(\)"):
            interpreter.get_tensor(HIDDEN)
        run(interpreter, sample(1, 4))
        interpreter.resize_tensor_input(X, [batch, 4])
        interpreter.allocate_tensors()


def test_reading_them_all_compiles_only_a_few_variants(compiled, load):
    b = ModelBuilder()
    x = b.input((3,))
    for _ in range(12):
        x = b.op("NEG", [x], b.tensor((3,)))
    b.output(x)
    interpreter = load(b.build())
    run(interpreter, sample(3))
    for index in range(13):
        assert_array_equal(interpreter.get_tensor(index), (-1) ** index * sample(3))
    assert len(compiled) <= 5


def test_state_hides_only_what_depends_on_it_and_is_not_advanced(load):
    interpreter, x = load(models.accumulator()), np.float32([1, 2])
    for count in (1, 2, 3):
        assert_array_equal(run(interpreter, x), count * x - [10, 20])
        assert_array_equal(interpreter.get_tensor(1), -x)
        with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
            interpreter.get_tensor(2)


def test_preserving_all_tensors_works_with_state(load):
    interpreter, x = load(models.accumulator(), experimental_preserve_all_tensors=True), np.float32([1, 2])
    for count in (1, 2):
        run(interpreter, x)
        assert_array_equal(interpreter.get_tensor(2), [10, 20] - count * x)


def test_random_numbers_are_not_drawn_again(load):
    b = ModelBuilder()
    noise = b.op("RANDOM_UNIFORM", [b.constant([4])], b.tensor((4,)), seed=1, seed2=2)
    b.output(b.op("NEG", [noise], b.tensor((4,))))
    interpreter = load(b.build())
    interpreter.invoke()
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(noise)


def test_a_data_dependent_intermediate(load):
    b = ModelBuilder()
    found = b.op("WHERE", [b.input((4,), "bool")], b.tensor((1, 1), "int64", signature=(-1, 1)))
    b.output(b.op("NEG", [found], b.tensor((1, 1), "int64")))
    interpreter = load(b.build())
    run(interpreter, np.array([0, 1, 0, 1], bool))
    assert_array_equal(interpreter.get_tensor(found), [[1], [3]])
    assert list(interpreter.get_tensor_details()[found]["shape"]) == [2, 1]


def composites():
    """Two signatures. One squares x twice through one composite; in the other that is nested, and then negated."""
    b = ModelBuilder()
    square, outer, second = b.subgraph(), b.subgraph(), b.subgraph()

    def row(make, **details):
        return make((1,), signature=(-1,), **details)

    def composite(graph, x, callee, **details):
        options = {"name": "own", "decomposition_subgraph_index": callee.index, "composite_attributes": {}}
        return graph.op("STABLEHLO_COMPOSITE", [x], row(graph.tensor, **details), **options)

    negated = square.op("NEG", [row(square.input)], row(square.tensor))
    square.output(square.op("SQUARE", [negated], row(square.tensor)))
    outer.output(outer.op("NEG", [composite(outer, row(outer.input), square)], row(outer.tensor)))
    b.output(composite(b, composite(b, row(b.input, name="x"), square), square, name="y"))
    second.output(composite(second, row(second.input, name="x"), outer, name="y"))
    b.signature("twice"), second.signature("nested")
    return b.build()


@pytest.mark.parametrize("preserve", [False, True])
def test_tensors_inside_a_composite_are_those_of_its_last_call(load, preserve):
    interpreter = load(composites(), experimental_preserve_all_tensors=preserve)
    with pytest.raises(ValueError, match="Tensor data is null"):
        interpreter.get_tensor(1, subgraph_index=1)
    for length, key in enumerate(["twice", "nested", "twice", "nested"], 2):
        x = sample(length)
        interpreter.get_signature_runner(key)(x=x)
        argument = x * x if key == "twice" else x
        for index, expected in enumerate([argument, -argument, argument**2]):
            assert_array_equal(interpreter.get_tensor(index, subgraph_index=1), expected, strict=True)
            details = interpreter.get_tensor_details(1)[index]
            assert (details["index"], list(details["shape"])) == (index, [length])
    assert_array_equal(interpreter.get_tensor(2, subgraph_index=2), -(x**2))


def test_only_the_inputs_behind_an_intermediate_are_kept(load):
    b = ModelBuilder()
    direct, behind_an_output = b.input((3,)), b.input((3,))
    weights = b.op("DEQUANTIZE", [b.constant(np.float16([1, 2, 3]))], b.tensor((3,)))
    negated = b.op("NEG", [behind_an_output], b.tensor((3,)))
    hidden = b.op("MUL", [negated, weights], b.tensor((3,)))
    b.output(negated, b.op("ADD", [direct, hidden], b.tensor((3,))))
    interpreter = load(b.build())
    run(interpreter, sample(3), sample(3, seed=1))
    for index in (direct, behind_an_output):
        interpreter.set_tensor(index, sample(3) + 9)
    assert_array_equal(interpreter.get_tensor(hidden), -sample(3, seed=1) * [1, 2, 3])
    assert [slot.previous is not None for slot in interpreter._interpreter.main.inputs] == [False, True]
