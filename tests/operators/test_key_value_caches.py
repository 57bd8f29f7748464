"""`odml.update_external_kv_cache` and `odml.update_kv_cache`."""

import pickle

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import pywrap_genai_ops as litert_genai
from hypothesis import given, settings
from hypothesis import strategies as st

import tflite_shim
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.commands import Copy
from iree_core.compiler.schedule.in_place import outputs_in_place
from iree_core.compiler.schedule.steps import accesses
from iree_core.vm.errors import VmError
from tests.support.builder import ModelBuilder, Out, single_op
from tests.support.differential import assert_outputs, check
from tests.support.modules import Compiled
from tflite_shim.api import pywrap_genai_ops
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

CAPACITY, ENTRY = 8, (3, 7)
CACHE = (1, CAPACITY, *ENTRY)
both_paths = pytest.mark.parametrize("reference", [False, True])


def pair(count, seed=0):
    return list(np.random.default_rng(seed).normal(size=(2, 1, count, *ENTRY)).astype(np.float32))


def external_feeds(positions):
    return [*pair(CAPACITY, seed=1), np.int32(positions), *pair(len(positions))]


def external(feeds):
    return single_op("odml.update_external_kv_cache", feeds, [Out("float32", None, feeds[0].shape)] * 2)[0]


def internal_feeds(start, count):
    return [np.arange(start, start + count, dtype=np.int64), *pair(count, seed=start % 100)]


def internal(feeds, shape=CACHE, **options):
    options = {"kv_cache_max": CAPACITY} | options
    return single_op("odml.update_kv_cache", feeds, [Out("float32", None, shape)] * 2, **options)[0]


def schedule_of(data):
    return plan(import_entry(read_model(data), Request()), Target.host())


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, CAPACITY - 1), min_size=1, max_size=5), min_size=1, max_size=4))
def test_external_entries_go_to_their_positions_until_one_falls(rounds):
    feeds = list(map(external_feeds, rounds))
    check(external(feeds[0]), *feeds, rtol=0, atol=0)


def test_external_padding_is_not_checked():
    rounds = [[1, 4, 4, 7], [6, 7, 0, 99], [2, -1, -1, -1], [-2, 3, 4, 99]]
    feeds = list(map(external_feeds, rounds))
    check(external(feeds[0]), *feeds, rtol=0, atol=0)


@both_paths
@pytest.mark.parametrize("positions", [[7, 8], [-1, 0], [0, 2**31 - 1]])
def test_an_external_position_outside_the_cache_fails(positions, reference):
    feeds = external_feeds(positions)
    with pytest.raises(VmError, match=r"outside the cache.*odml\.update_external_kv_cache"):
        Compiled(external(feeds), reference=reference).run(feeds)


def test_external_caches_can_be_updated_in_place():
    assert sorted(outputs_in_place(schedule_of(external(external_feeds([0]))).steps)) == [(0, 0), (1, 1)]


@pytest.mark.parametrize(
    "calls",
    [
        [(0, 1), (1, 1), (5, 1), (2, 1), (7, 1), (8, 1), (9, 1), (4, 1), (12, 1)],
        [(0, 3), (3, 3), (6, 3), (9, 3), (17, 3), (13, 3)],
        [(0, 5), (5, 1), (6, 8), (14, 2)],
    ],
)
def test_an_internal_cache_slides_once_it_is_full(calls):
    feeds = [internal_feeds(*call) for call in calls]
    check(internal(feeds[0], num_layers=3, layer_index=2), *feeds, rtol=0, atol=0)


def test_the_capacity_has_a_default():
    feeds = internal_feeds(2040, 2)
    check(internal(feeds, (1, 2048, *ENTRY), kv_cache_max=0, num_layers=1), feeds, rtol=0, atol=0)


@both_paths
def test_a_position_that_has_left_the_window_fails_and_changes_nothing(reference):
    far = internal_feeds(2**40, 2)
    ours = Compiled(internal(far), reference=reference)
    caches = ours.run(far)
    assert_outputs([cache[:, -2:] for cache in caches], far[1:], rtol=0, atol=0)
    for start in (2**40 - CAPACITY + 1, -(2**63)):
        with pytest.raises(VmError, match="before the cache's first slot"):
            ours.run(internal_feeds(start, 2))
    assert_outputs(ours.run(far), caches, rtol=0, atol=0)


def two_layers():
    """The signatures `prefill` and `decode`. Each layer's attention reads its own internal cache."""
    b = ModelBuilder()
    for g, key, count in ((b, "prefill", 3), (b.subgraph(), "decode", 1)):
        positions, x = g.input((count,), "int64", name="positions"), g.input((1, count, *ENTRY), name="x")
        for layer in range(2):
            options = {"kv_cache_max": CAPACITY, "num_layers": 2, "layer_index": layer}
            caches = g.custom_op("odml.update_kv_cache", [positions, x, x], [g.tensor(CACHE), g.tensor(CACHE)], options)
            operands = [x, *caches, g.constant(np.zeros((1, 1, count, CAPACITY), np.float32))]
            x = g.custom_op("odml.scaled_dot_product_attention", operands, g.tensor((1, count, *ENTRY)), {"scale": 0.5})
        g.output(x)
        g.signature(key, outputs={"y": x})
    return b.build()


def step(interpreter, start, count):
    positions, x, _ = internal_feeds(start, count)
    return interpreter.get_signature_runner("decode" if count == 1 else "prefill")(positions=positions, x=x)["y"]


def test_signatures_share_the_cache_of_a_layer():
    ours = tflite_shim.Interpreter(model_content=two_layers())
    theirs = litert.InterpreterWithCustomOps([litert_genai.GenAIOpsRegisterer], model_content=two_layers())
    for call in [(0, 3), (3, 3), *((position, 1) for position in range(6, 11))]:
        np.testing.assert_allclose(step(ours, *call), step(theirs, *call), atol=1e-5)


def test_the_window_is_state_like_any_other():
    """In LiteRT each signature counts for itself how far the window has moved, and so moves it again."""
    ours, fresh = (tflite_shim.Interpreter(model_content=two_layers()) for _ in range(2))
    first = step(ours, 0, 3)
    step(ours, 9, 3)
    step(ours, 4, 1)
    with pytest.raises(RuntimeError, match="before the cache's first slot"):
        step(ours, 3, 1)
    copy = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(step(copy, 12, 1), step(ours, 12, 1))
    ours.reset_all_variables()
    np.testing.assert_array_equal(step(ours, 0, 3), first)
    np.testing.assert_array_equal(step(fresh, 0, 3), first)


def test_an_internal_cache_is_never_copied():
    (segment,) = schedule_of(two_layers()).steps
    copies = [accesses(command)[0][0].length for command in segment.commands if isinstance(command, Copy)]
    assert max(copies, default=0) < 4 * np.prod(CACHE)


@pytest.mark.parametrize(
    "data, message",
    [
        (external([*pair(CAPACITY), np.int64([0]), *pair(1)]), "positions .*int64"),
        (external([*pair(CAPACITY), np.int32([0, 1]), *pair(1)]), "positions .* do not fit"),
        (external([*pair(CAPACITY), np.int32([0]), *(x[..., :2] for x in pair(1))]), "do not fit the cache"),
        (external([*pair(CAPACITY), np.int32([0]), *(x[0] for x in pair(1))]), "expected rank 4"),
        (internal(internal_feeds(0, 9)), "takes 1 to 8 entries at a time, got 9"),
        (internal([np.int32([0]), *pair(1)]), "positions .*int32"),
        (internal([np.int64([0]), pair(1)[0], pair(2)[0]]), "differ in shape"),
        (internal(internal_feeds(0, 1), layer_index=2, num_layers=2), "layer_index is 2, but there are 2 layers"),
        (internal(internal_feeds(0, 1), kv_cache_max=9), "the options make a cache of"),
        (internal(internal_feeds(0, 1), kv_cache_max=2**30), "more than .* elements"),
        (internal(internal_feeds(0, 1), kv_cache_max="8"), "kv_cache_max is no number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_operators_are_refused(data, message):
    with pytest.raises(CompileError, match=message):
        Compiled(data)


@pytest.mark.parametrize(
    "registerer", [litert_genai.GenAIOpsRegisterer, pywrap_genai_ops.GenAIOpsRegisterer, "GenAIOpsRegisterer"]
)
def test_the_genai_registerer_is_accepted_and_no_other(registerer):
    ours = tflite_shim.InterpreterWithCustomOps([registerer], model_content=two_layers())
    assert step(ours, 0, 1).shape == (1, 1, *ENTRY)
    with pytest.raises(ValueError, match="operators written in C\\+\\+ are not supported"):
        tflite_shim.InterpreterWithCustomOps([registerer, lambda resolver: None], model_content=two_layers())
