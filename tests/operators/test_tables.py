import numpy as np
import pytest

from iree_core.vm.errors import VmError
from tests.support.builder import Const, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.emulation import check_on_neon
from tests.support.modules import Compiled

NUMPY_ONLY = {"compiled": False, "reference_oracle": BUILTIN}


def strings(*texts):
    return np.array([text.encode() for text in texts], object)


def table_model(key_type, value_type, default, *, imports=True):
    b = ModelBuilder()
    table = b.op("HASHTABLE", [], b.tensor((1,), "RESOURCE"), table_id=3, key_dtype=key_type, value_dtype=value_type)
    keys, values, wanted = b.input((4,), key_type), b.input((4,), value_type), b.input((2, 2), key_type)
    b.output(b.op("HASHTABLE_SIZE", [table], b.tensor((1,), "int64")))
    if imports:
        b.op("HASHTABLE_IMPORT", [table, keys, values], [])
    b.output(b.op("HASHTABLE_FIND", [table, wanted, b.constant(default)], b.tensor((2, 2), value_type)))
    return b.build()


def test_a_table_keeps_its_first_contents():
    words, ids = strings("a", "b", "", "a"), np.int64([1, 2**40, -3, 1])
    wanted_words, wanted_ids = strings("", "a", "z", "b").reshape(2, 2), np.int64([[1, 9], [-3, 2**40]])
    to_ids = table_model("STRING", "INT64", np.int64(-1))
    check(to_ids, [words, np.arange(4), wanted_words], [words, ids, wanted_words], **NUMPY_ONLY)
    to_words = table_model("INT64", "STRING", strings("?"))
    check(to_words, [ids, strings(*"wxyz"), wanted_ids], [ids, words, wanted_ids], **NUMPY_ONLY)


def test_a_table_must_be_filled_before_it_is_searched():
    data = table_model("INT64", "STRING", strings("?"), imports=False)
    with pytest.raises(VmError, match=r"needs to be initialized.*HASHTABLE_FIND"):
        Compiled(data).run([np.arange(4), strings(*"wxyz"), np.ones((2, 2), np.int64)])


@pytest.mark.parametrize("values", [np.float32([[1, 2], [3, 4], [5, 6]]), np.int8([7, 8, 9]), strings("x", "yy", "z")])
def test_hashtable_lookup(values):
    inputs = [np.int32([12, -11, 0, 99, -50, 3]), np.int32([-11, 0, 12]), values]
    check(*single_op("HASHTABLE_LOOKUP", inputs, [values.dtype, "uint8"]), compiled=not values.dtype.hasobject)


@pytest.mark.parametrize("combiner", ["SUM", "MEAN", "SQRTN"])
@pytest.mark.parametrize("indices", [[[0, 0], [2, 0], [2, 1], [0, 1]], [[0, 1, 0], [0, 1, 1], [1, 0, 0], [2, 1, 1]]])
def test_sparse_embedding(combiner, indices):
    table = np.random.default_rng(0).standard_normal((5, 3, 2)).astype(np.float32)
    shape = np.int32([3, 2, 2][: len(indices[0])])
    inputs = [np.int32([1, 3, 0, 4]), np.int32(indices), shape, np.float32([1, 2, 4, 0.5]), table]
    data, feeds = single_op("EMBEDDING_LOOKUP_SPARSE", inputs, "float32", combiner=combiner)
    ours = check(data, feeds, reference_oracle=BUILTIN)
    with pytest.raises(VmError, match=r"out of bounds"):
        ours.run([np.int32([1, 5, 0, 4]), *feeds[1:]])


@pytest.mark.parametrize("kind", ["SPARSE", "DENSE"])
@pytest.mark.parametrize("bits", [5, 32])
@pytest.mark.parametrize("weighted", [False, True])
def test_hash_projection_of_items_of_any_length(kind, bits, weighted):
    rng = np.random.default_rng(bits)
    weights = [rng.standard_normal(3).astype(np.float32)] * weighted
    rounds = [
        [rng.integers(0, 256, (3, length)).astype(np.uint8), *weights]
        for length in (1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 200)
    ]
    seeds = Const(rng.random((4, bits)).astype(np.float32))
    check(single_op("LSH_PROJECTION", [seeds, *rounds[0]], "int32", type=kind)[0], *rounds, **NUMPY_ONLY)


def test_hash_projection_of_strings():
    inputs = [Const(np.arange(24, dtype=np.float32).reshape(3, 8)), strings("one", "three", "")]
    check(*single_op("LSH_PROJECTION", inputs, "int32", type="DENSE"), **NUMPY_ONLY)


@pytest.mark.parametrize("includes_shorter", [False, True])
@pytest.mark.parametrize(("size", "skip"), [(1, 0), (2, 0), (2, 1), (3, 2), (9, 1)])
def test_skip_grams(size, skip, includes_shorter):
    options = {"ngram_size": size, "max_skip_size": skip, "include_all_ngrams": includes_shorter}
    data, feeds = single_op("SKIP_GRAM", [strings("the quick  brown\tfox jumps ")], Out("string", shape=()), **options)
    check(data, feeds, [strings(" a b c d")], [strings(" a")], [strings("")], **NUMPY_ONLY)


@pytest.mark.parametrize("rows, width, count", [(1, 1, 3), (2, 3, 8), (37, 19, 41), (1000, 64, 5000)])
def test_lookups_and_bags_of_many_sizes(rows, width, count):
    rng = np.random.default_rng(rows)
    table, ids = rng.standard_normal((rows, width), np.float32), rng.integers(rows, size=count, dtype=np.int32)
    keys, wanted = np.arange(rows, dtype=np.int32) * 3, rng.integers(-2, 3 * rows + 2, count, np.int32)
    check(*single_op("HASHTABLE_LOOKUP", [wanted, Const(keys), table], ["float32", "uint8"]))
    places = np.stack([np.sort(rng.integers(9, size=count)), np.arange(count)], 1).astype(np.int32)
    operands = [ids, places, Const([9, count]), rng.uniform(0.5, 1, count).astype(np.float32), table]
    check(*single_op("EMBEDDING_LOOKUP_SPARSE", operands, "float32", combiner="MEAN"), reference_oracle=BUILTIN)


def test_lookups_and_bags_on_neon():
    rng = np.random.default_rng(0)
    table, ids = rng.standard_normal((37, 19), np.float32), rng.integers(37, size=41, dtype=np.int32)
    check_on_neon(
        *single_op("HASHTABLE_LOOKUP", [ids, Const(np.arange(0, 74, 2, dtype=np.int32)), table], ["float32", "uint8"])
    )
    places = np.stack([np.sort(ids % 9), np.arange(41)], 1).astype(np.int32)
    operands = [ids, places, Const([9, 41]), rng.uniform(0.5, 1, 41).astype(np.float32), table]
    check_on_neon(*single_op("EMBEDDING_LOOKUP_SPARSE", operands, "float32", combiner="SQRTN"))
