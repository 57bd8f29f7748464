import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.builder import Const, ModelBuilder, single_op
from tflite_shim.file.constants import constant_array, packed_values
from tflite_shim.file.reader import read_model
from tflite_shim.file.records import SparseLevel, Sparsity
from tflite_shim.file.schema import ENUMS
from tflite_shim.file.tensor_types import NUMPY_TYPES, STORED_BITS


def stored(value, dtype=None, **details):
    b = ModelBuilder()
    b.constant(value, dtype, **details)
    return read_model(b.build()).subgraphs[0].tensors[0]


def run_litert(data):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_every_tensor_type_has_a_numpy_type():
    assert NUMPY_TYPES.keys() == set(ENUMS["TensorType"][1])


@pytest.mark.parametrize("type_name", STORED_BITS)
@pytest.mark.parametrize("shape", [(), (3, 7)])
def test_values_are_exact_aligned_and_read_only_wherever_they_are_stored(type_name, shape):
    low, high = {"INT2": (-2, 2), "INT4": (-8, 8), "UINT4": (0, 16), "BOOL": (0, 2)}.get(type_name, (-100, 100))
    value = np.random.default_rng(0).integers(low, high, shape).astype(NUMPY_TYPES[type_name])
    tensor = stored(value, type_name)
    for data in (tensor.data, memoryview(b"\0" + tensor.data + b"padding")[1:]):
        array = constant_array(tensor._replace(data=data))
        np.testing.assert_array_equal(array, value, strict=True)
        assert array.flags.aligned
        assert not array.flags.writeable


def test_a_tensor_without_data_has_no_value():
    assert constant_array(stored([1])._replace(data=None)) is None


def test_any_nonzero_byte_is_a_canonical_true():
    tensor = stored([True, True, True])._replace(data=memoryview(b"\0\2\xff"))
    assert constant_array(tensor).tobytes() == b"\0\1\1"


@pytest.mark.parametrize("type_name, limit", [("int4", 8), ("int2", 2)])
def test_narrow_integers_unpack_as_in_litert(type_name, limit):
    data, _ = single_op("DEQUANTIZE", [Const(np.arange(-limit, limit), (1.0, 0), type_name)], "float32")
    np.testing.assert_array_equal(constant_array(read_model(data).subgraphs[0].tensors[0]), run_litert(data))


def test_strings_read_as_in_litert():
    words = np.array([b"one", b"", b"nul\0", "é".encode()], object)
    data, _ = single_op("GATHER", [Const(words), Const([0, 1, 2, 3])], "string")
    assert constant_array(read_model(data).subgraphs[0].tensors[0]).tolist() == words.tolist()
    assert run_litert(data).tolist() == words.tolist()


@pytest.mark.parametrize("header", [[2**31 - 1, 12, 12], [1, 12, 99], [1, 12, 4], [1, 0, 12], [0, 8, 8]])
def test_damaged_string_tables_are_refused(header):
    with pytest.raises(ValueError, match="Invalid constant 't0'"):
        constant_array(stored(["a"])._replace(data=memoryview(np.array(header, "<i4").tobytes())))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("shape, block", [((5, 7), True), ((4, 8), (1, 4)), ((6, 8), (2, 4)), ((3, 1, 2, 4), True)])
def test_sparse_constants_densify_as_in_litert(dtype, shape, block):
    rng = np.random.default_rng(shape)
    dense = (rng.integers(1, 100, shape) * (rng.random(shape) < 0.2)).astype(dtype)
    data, _ = single_op("DENSIFY", [Const(dense, sparse=block)], dtype)
    tensor = read_model(data).subgraphs[0].tensors[0]
    np.testing.assert_array_equal(constant_array(tensor), dense, strict=True)
    np.testing.assert_array_equal(run_litert(data), dense, strict=True)
    np.testing.assert_array_equal(packed_values(tensor), Interpreter(model_content=data).get_tensor(0), strict=True)


def dense_level(size):
    return SparseLevel(size, None, None)


def compressed_level(segments, indices):
    return SparseLevel(0, np.array(segments, np.int32), np.array(indices, np.int32))


def test_sparse_columns_follow_the_traversal_order():
    sparsity = Sparsity((1, 0), (), (dense_level(3), compressed_level([0, 1, 1, 3], [1, 0, 1])))
    tensor = stored([7, 8, 9])._replace(shape=(2, 3), sparsity=sparsity)
    assert constant_array(tensor).tolist() == [[0, 0, 8], [7, 0, 9]]


@pytest.mark.parametrize(
    "shape, order, block_map, levels, message",
    [
        ((2**20, 2**20), (0, 1), (), [dense_level(2**20)] * 2, "above"),
        ((4,), (1,), (), [dense_level(4)], "traversal order"),
        ((4,), (0, 1), (1,), [dense_level(2)] * 2, "block map"),
        ((4,), (0, 1), (0,), [dense_level(1), dense_level(3)], "do not divide"),
        ((4,), (0,), (), [dense_level(5)], "dense level of size 5"),
        ((4,), (0,), (), [dense_level(4)], "describes 4 values, but 2 are stored"),
        ((4,), (0,), (), [compressed_level([0], [1, 2])], "do not match"),
        ((4,), (0,), (), [compressed_level([0, 3], [1, 2])], "do not match"),
        ((4,), (0,), (), [compressed_level([0, -1], [1, 2])], "negative length"),
        ((4,), (0,), (), [compressed_level([0, 2], [1, 4])], "outside its dimension"),
        ((4,), (0,), (), [compressed_level([0, 2], [-1, 2])], "outside its dimension"),
    ],
)
def test_inconsistent_sparsity_is_refused(shape, order, block_map, levels, message):
    with pytest.raises(ValueError, match=message):
        constant_array(stored([1, 2])._replace(shape=shape, sparsity=Sparsity(order, block_map, tuple(levels))))
