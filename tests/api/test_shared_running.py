"""Feeding, running and resizing, as they hold for us and for TFLite alike."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import CONSTANT, HIDDEN, X, Y, run, sample


@pytest.fixture
def dense(api, load):
    return load(models.dense(), api.Interpreter)


def shapes(interpreter):
    return [list(details["shape"]) for details in interpreter.get_input_details() + interpreter.get_output_details()]


def test_nothing_but_constants_works_before_allocation(api):
    interpreter = api.Interpreter(model_content=models.dense())
    with pytest.raises(RuntimeError, match="Invoke called on model that is not ready"):
        interpreter.invoke()
    with pytest.raises(ValueError, match=r"Tensor is unallocated. Try calling allocate_tensors\(\) first"):
        interpreter.set_tensor(X, sample(1, 4))
    for read in (lambda: interpreter.get_tensor(Y), lambda: interpreter.get_tensor(HIDDEN), interpreter.tensor(X)):
        with pytest.raises(ValueError, match=r"Tensor data is null. Run allocate_tensors\(\) first"):
            read()
    assert_array_equal(interpreter.get_tensor(CONSTANT), models.WEIGHTS, strict=True)


def test_values_are_copied_both_ways_and_inputs_survive(dense):
    x = sample(1, 4)
    expected = models.dense_result(x)
    assert dense.set_tensor(tensor_index=np.int64(X), value=x) is None
    x[:] = 0
    for _ in range(3):
        assert dense.invoke() is None
        assert dense.allocate_tensors() is None
        y = dense.get_tensor(Y)
        assert_array_equal(y, expected, strict=True)
        assert y.flags.owndata and y.flags.writeable and y.flags.c_contiguous
        y[:] = 0
    dense.set_tensor(Y, sample(1, 3))
    assert_array_equal(dense.get_tensor(Y), sample(1, 3))


def test_set_tensor_takes_whatever_converts_without_a_cast(dense):
    x = sample(1, 4)

    class Holder:
        def __array__(self, dtype=None, copy=None):
            return x

    for value in (np.repeat(x, 2, axis=1)[:, ::2], memoryview(x), Holder(), [x[0]], [list(x[0])]):
        dense.set_tensor(X, np.zeros_like(x))
        dense.set_tensor(X, value)
        assert_array_equal(dense.get_tensor(X), x)


@pytest.mark.parametrize(
    "value, message",
    [
        ([[1.0] * 4], "Got value of type FLOAT64 but expected type FLOAT32 for input 0, name: x"),
        (np.zeros((1, 4), np.int32), "Got value of type INT32 but expected type FLOAT32"),
        (np.zeros(4, np.float32), "Dimension mismatch. Got 1 but expected 2 for input 0."),
        (np.zeros((1, 1), np.float32), "Dimension mismatch. Got 1 but expected 4 for dimension 1 of input 0."),
    ],
)
def test_set_tensor_never_casts_or_broadcasts(dense, value, message):
    with pytest.raises(ValueError, match=f"Cannot set tensor: {message}"):
        dense.set_tensor(X, value)


def test_bad_indices(api, load):
    interpreter = load(models.binary(), api.Interpreter)
    for index in (-1, 3):
        for call in (interpreter.get_tensor, lambda i: interpreter.set_tensor(i, sample(2, 3))):
            with pytest.raises(ValueError, match=f"Invalid tensor index {index} exceeds max tensor index 3"):
                call(index)
        with pytest.raises(RuntimeError, match=r"tensor_index < context_.tensors_size"):
            interpreter.resize_tensor_input(index, [1])
    for index in (0.0, "0", None):
        with pytest.raises(TypeError):
            interpreter.get_tensor(index)
    with pytest.raises(ValueError, match="Invalid subgraph index 1 exceeds max subgraph index 1"):
        interpreter.get_tensor(0, 1)


def test_rank_0_reads_as_a_scalar(api, load):
    interpreter = load(models.binary(shape=()), api.Interpreter)
    result = run(interpreter, np.float32(2), np.array(3, np.float32))
    assert (type(result), result) == (np.float32, 5)
    assert type(interpreter.tensor(2)()) is np.float32


def test_data_dependent_shapes_appear_with_the_invoke(api, load):
    interpreter = load(models.where(), api.Interpreter)
    assert shapes(interpreter)[1] == [1, 1]
    with pytest.raises(ValueError, match="Tensor data is null"):
        interpreter.get_tensor(1)
    for mask in ([1, 0, 1, 1], [0, 1, 0, 0]):
        assert_array_equal(run(interpreter, np.array(mask, bool)), np.argwhere(mask), strict=True)
        assert shapes(interpreter)[1] == [sum(mask), 1]


def test_a_kernel_failure_leaves_the_interpreter_usable(api, load):
    interpreter, table = load(models.gather(), api.Interpreter), np.float32([5, 6, 7])
    for _ in range(2):
        with pytest.raises(
            RuntimeError, match=r"(?s)gather index out of bounds.*Node number 0 \(GATHER\) failed to invoke"
        ):
            run(interpreter, table, np.int32([0, 3]))
        assert_array_equal(run(interpreter, table, np.int32([2, 0])), [7, 5])


def test_a_resize_reaches_the_outputs_at_allocation(dense):
    before = run(dense, sample(1, 4))
    assert dense.resize_tensor_input(X, np.array([1, 4])) is None
    dense.invoke()
    dense.resize_tensor_input(X, [5.9, 4], strict=True)
    assert shapes(dense) == [[5, 4], [1, 3]]
    assert_array_equal(dense.get_tensor(Y), before)
    with pytest.raises(RuntimeError, match="not ready"):
        dense.invoke()
    with pytest.raises(ValueError, match="Tensor is unallocated"):
        dense.set_tensor(X, sample(5, 4))
    dense.allocate_tensors()
    assert shapes(dense) == [[5, 4], [5, 3]]
    assert list(dense.get_input_details()[0]["shape_signature"]) == [-1, 4]


def test_a_resize_reaches_the_details_of_intermediates(api, load):
    resolver = api.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = load(models.dense(), api.Interpreter, experimental_op_resolver_type=resolver)
    run(interpreter, sample(5, 4))
    assert list(interpreter.get_tensor_details()[HIDDEN]["shape"]) == [5, 3]


def test_static_dims_and_the_rank_can_change(api, load):
    interpreter = load(models.binary(), api.Interpreter)
    for shape in [(4, 5), (7,), (), (2, 1, 3), (2, 3)]:
        a, b = sample(*shape), sample(*shape, seed=1)
        assert_array_equal(run(interpreter, a, b), a + b, strict=True)
        assert tuple(interpreter.get_input_details()[0]["shape_signature"]) == shape


def test_zero_size_inputs(api, load):
    interpreter = load(models.binary(), api.Interpreter)
    assert run(interpreter, sample(0, 3), sample(0, 3)).shape == (0, 3)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ((X, [1, 5], True), RuntimeError, "Attempting to resize dimension 1 of tensor 0 with value 4 to 5."),
        ((X, [1, 5], True), RuntimeError, "only allows mutating unknown dimensions identified by -1"),
        ((X, [4], True), RuntimeError, r"tensor->dims->size != dims.size\(\) \(2 != 1\)"),
        ((X, [-1, 4]), RuntimeError, "BytesRequired number of elements overflowed"),
        ((X, [[1, 4]]), ValueError, "Shape should be 1D instead of 2."),
        ((X, [None, 4]), TypeError, None),
        ((CONSTANT, [4, 3]), RuntimeError, "Attempting to resize a fixed-size tensor."),
    ],
)
def test_bad_resizes_change_nothing(dense, arguments, error, message):
    with pytest.raises(error, match=message):
        dense.resize_tensor_input(*arguments)
    assert shapes(dense) == [[1, 4], [1, 3]]


def test_outputs_and_intermediates_may_be_resized_too(dense):
    dense.resize_tensor_input(Y, [9, 9])
    dense.resize_tensor_input(HIDDEN, [9, 9])
    assert_array_equal(run(dense, sample(2, 4)), models.dense_result(sample(2, 4)), strict=True)


def test_a_wildcard_takes_the_batch(api, load):
    x = sample(3, 2, 2)
    assert_array_equal(run(load(models.reshaped((1, -1, 2)), api.Interpreter), x), x.reshape(1, 6, 2) ** 2, strict=True)


def test_resizing_back_recovers(api, load):
    resolver = api.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = load(models.reshaped((1, 4)), api.Interpreter, experimental_op_resolver_type=resolver)
    message = r"(?s)num_input_elements != num_output_elements \(6 != 4\).*Node number 1 \(RESHAPE\) failed to prepare"
    with pytest.raises(RuntimeError, match=message):
        run(interpreter, sample(1, 3, 2))
    assert_array_equal(run(interpreter, sample(1, 2, 2)), sample(1, 2, 2).reshape(1, 4) ** 2)


def test_views_are_live_and_block_what_could_move_them(dense):
    get_view = dense.tensor(X)
    row = get_view()[0]
    row[:] = sample(4)
    assert not dense._safe_to_run()
    for call in (
        dense.invoke,
        dense.allocate_tensors,
        dense._ensure_safe,
        lambda: dense.resize_tensor_input(X, [2, 4]),
    ):
        with pytest.raises(RuntimeError, match="There is at least 1 reference to internal data"):
            call()
    assert_array_equal(dense.get_tensor(X)[0], sample(4))
    dense.set_tensor(X, sample(1, 4))
    dense.reset_all_variables()
    assert_array_equal(row, sample(1, 4)[0])
    del row
    dense.invoke()
    assert_array_equal(dense.tensor(Y)(), models.dense_result(sample(1, 4)))
    run(dense, sample(3, 4))
    assert get_view().shape == (3, 4)
    assert not get_view().flags.owndata


def test_a_view_outlives_its_interpreter(api, load):
    interpreter = load(models.dense(), api.Interpreter)
    expected, view, out_of_range = run(interpreter, sample(1, 4)), interpreter.tensor(Y)(), interpreter.tensor(99)
    with pytest.raises(ValueError, match="Invalid tensor index 99"):
        out_of_range()
    del interpreter, out_of_range
    assert_array_equal(view, expected)


def test_a_runner_resizes_and_shares_its_interpreter(api):
    interpreter = api.Interpreter(model_content=models.dense())
    runner = interpreter.get_signature_runner()
    for batch in (3, 1, 6):
        result = runner(x=sample(batch, 4))
        assert list(result) == ["y"]
        assert_array_equal(result["y"], models.dense_result(sample(batch, 4)), strict=True)
    assert shapes(interpreter) == [[6, 4], [6, 3]]
    assert list(runner.get_input_details()["x"]["shape"]) == [6, 4]
    assert runner.get_output_details()["y"]["index"] == Y


def test_misuse_of_runners(api):
    interpreter, x = api.Interpreter(model_content=models.accumulator()), np.float32([1, 2])
    for key, message in [(None, "model has 2 Signatures"), ("no", "Invalid signature_key"), ("", "None signature_key")]:
        with pytest.raises(ValueError, match=message):
            interpreter.get_signature_runner(key)
    runner = interpreter.get_signature_runner("peek")
    for arguments, error, message in [
        ({}, ValueError, "Invalid number of inputs provided for running a SignatureDef, expected 1 vs provided 0"),
        ({"z": x}, ValueError, r"Invalid Input name \(z\) for SignatureDef"),
        ({"x": [1.0, 2.0]}, AttributeError, "shape"),
        ({"x": x.astype(int)}, ValueError, "Got value of type INT64"),
    ]:
        with pytest.raises(error, match=message):
            runner(**arguments)
    with pytest.raises(TypeError):
        runner(x)
    assert_array_equal(runner(x=x)["total"], [10, 40])


def test_signatures_share_resource_variables(api):
    interpreter, x = api.Interpreter(model_content=models.accumulator()), np.float32([1, 1])
    add, peek = map(interpreter.get_signature_runner, ("add", "peek"))
    assert_array_equal(peek(x=x)["total"], [10, 20])
    for count in (1, 2, 3):
        assert_array_equal(add(x=x)["y"], [count - 10, count - 20])
        assert_array_equal(peek(x=x)["total"], [10 - count, 20 - count])


def test_variable_tensors(api, load):
    interpreter, x = load(models.recurrent(), api.Interpreter), np.float32([[1, 2]])
    for count in (1, 2, 3):
        assert_array_equal(run(interpreter, x), count * x)
    assert_array_equal(interpreter.get_tensor(1), 3 * x)
    interpreter.set_tensor(1, 10 * x)
    assert_array_equal(run(interpreter, x), 11 * x)
    assert interpreter.reset_all_variables() is None
    assert_array_equal(run(interpreter, x), x)
    interpreter.resize_tensor_input(1, [3, 2])
    assert_array_equal(run(interpreter, sample(3, 2)), sample(3, 2))


@pytest.mark.parametrize(
    "table, first",
    [
        (np.array([b"a\0", b"", b"c"]), b"a"),
        (np.array(["é", "", "c"]), "é".encode()),
        (np.array([b"a\0", "", "c"], object), b"a\0"),
    ],
)
def test_strings(api, table, first):
    interpreter = api.Interpreter(model_content=models.gather("string"))
    assert interpreter.get_output_details()[0]["dtype"] is np.bytes_
    interpreter.set_tensor(0, table)
    assert_array_equal(run(interpreter, table, np.int32([2, 0])), np.array([b"c", first], object), strict=True)


def test_bad_strings(api, load):
    interpreter = load(models.gather("string"), api.Interpreter)
    for value, message in [
        ([b"a", b"b", b"c"], "Passed in value type is not a numpy array"),
        (np.array([1, 2, 3], object), r"PyBytes_AsStringAndSize\(\) failed"),
        (np.array([b"a"]), "Dimension mismatch"),
    ]:
        with pytest.raises(ValueError, match=message):
            interpreter.set_tensor(0, value)


def test_a_scalar_string_keeps_its_trailing_nuls_and_stays_an_array(api, load):
    interpreter = load(models.gather("string"), api.Interpreter)
    interpreter.resize_tensor_input(0, [])
    interpreter.set_tensor(0, np.array(b"a\0"))
    assert_array_equal(interpreter.get_tensor(0), np.array(b"a\0", object), strict=True)
