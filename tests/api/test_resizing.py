"""Variants, plans, and batches through a baked RESHAPE."""

import copy
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from iree_core.compiler.ir import dims
from iree_core.errors import NeedsStaticShapes
from tests.support import api_models as models
from tests.support.api_models import HIDDEN, X, Y, run, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.compiled_model import CompiledModel, TensorBuffer
from tflite_shim.export import compile_to_file
from tflite_shim.runtime.loading import compilation
from tflite_shim.runtime.running import executor, variants


def test_only_the_first_real_resize_compiles(compiled):
    interpreter = Interpreter(model_content=models.dense())
    for batch, compilations in [(2, 1), (2, 1), (3, 2), (1, 2), (0, 2), (40, 2), (2, 2)]:
        assert_array_equal(run(interpreter, sample(batch, 4)), models.dense_result(sample(batch, 4)), strict=True)
        assert len(compiled) == compilations


@pytest.mark.parametrize("signature", [(-1,), (1, -1), (-1, -1, -1, 2)])
def test_an_open_length_is_symbolic_from_the_start(compiled, load, signature):
    b, stand_in = ModelBuilder(), [abs(dim) for dim in signature]
    b.output(b.op("SQUARE", [b.input(stand_in, signature=signature)], b.tensor(stand_in)))
    interpreter = load(b.build())
    for extent in (12, 7, 1, 0):
        x = sample(*(extent if dim == -1 else dim for dim in signature))
        assert_array_equal(run(interpreter, x), x * x, strict=True)
    assert len(compiled) == 1


def test_a_newly_changed_dim_or_rank_compiles_once(compiled, load):
    interpreter = load(models.binary())
    for shape, compilations in [((4, 3), 2), ((5, 3), 2), ((5, 6), 3), ((7, 8), 3), ((9,), 4), ((8,), 5), ((7,), 5)]:
        assert_array_equal(run(interpreter, sample(*shape), sample(*shape)), 2 * sample(*shape))
        assert len(compiled) == compilations


def test_a_broken_guard_compiles_a_variant_that_fits(load):
    interpreter = load(models.binary())
    for left, right in [(4, 4), (1, 5), (6, 1), (7, 7), (1, 3)]:
        a, b = sample(left, 3), sample(right, 3, seed=1)
        assert_array_equal(run(interpreter, a, b), a + b, strict=True)


@pytest.mark.parametrize("kept, compilations", [(5, 6), (3, 15)])
def test_variants_outlast_their_arenas_up_to_a_limit(compiled, load, monkeypatch, kept, compilations):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "0")
    monkeypatch.setattr(variants, "MAX_VARIANTS", kept)
    monkeypatch.setattr(executor, "MAX_ARENAS", 2)
    monkeypatch.setattr(executor, "MAX_PLANS", 3)
    interpreter = load(models.binary())
    for seed, rank in enumerate([3, 4, 5, 6, 7] * 2 + [3, 4, 5, 6]):
        x = sample(*[1] * (rank - 1), 2, seed=seed)
        assert_array_equal(run(interpreter, x, x), 2 * x, strict=True)
    assert len(compiled) == compilations
    assert len(interpreter._interpreter.main.executor._with_arenas) == 2


def test_a_failed_resize_names_the_operator_and_both_shapes(load):
    interpreter = load(models.binary())
    for good in (2, 4, 6):  # The first failure comes from the compiler, and later ones from the module.
        with pytest.raises(RuntimeError, match=r"\[5, 3\], \[7, 3\].*Node number 0 \(ADD\) failed to prepare"):
            run(interpreter, sample(5, 3), sample(7, 3))
        with pytest.raises(RuntimeError, match="not ready"):
            interpreter.invoke()
        assert_array_equal(run(interpreter, sample(good, 3), sample(good, 3)), 2 * sample(good, 3))


def test_stored_shapes_that_cannot_be_allocated_can_be_resized_first():
    b = ModelBuilder()
    b.output(b.op("ADD", [b.input((2,)), b.constant([1.0, 2.0, 3.0])], b.tensor((3,))))
    interpreter = Interpreter(model_content=b.build())
    with pytest.raises(RuntimeError, match="ADD"):
        interpreter.allocate_tensors()
    assert_array_equal(run(interpreter, sample(3)), sample(3) + np.float32([1, 2, 3]))


def test_an_input_that_is_not_resized_keeps_its_value(load):
    interpreter = load(models.binary())
    for step, rows in enumerate([2, 4, 2, 4, 5000, 4, 2, 7]):
        interpreter.resize_tensor_input(1, [1, 3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(1, sample(1, 3, seed=step))
        interpreter.resize_tensor_input(0, [rows, 3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, sample(rows, 3))
        interpreter.invoke()
        assert_array_equal(interpreter.get_tensor(2), sample(rows, 3) + sample(1, 3, seed=step))


def test_a_large_input_that_nothing_reads(load):
    b = ModelBuilder()
    b.input((1,))
    b.output(b.op("SQUARE", [b.op("NEG", [b.input((2,))], b.tensor((2,)))], b.tensor((2,))))
    interpreter = load(b.build())
    for size in (70_000, 70_000, 3, 70_000, 70_000):
        assert_array_equal(run(interpreter, sample(size), sample(2, seed=size)), sample(2, seed=size) ** 2)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, 17, 20_000]), st.sampled_from("-rpcs")), max_size=12))
def test_any_sequence_of_calls_gives_right_answers(steps):
    interpreter = Interpreter(model_content=models.dense())
    for seed, (batch, action) in enumerate(steps):
        x = sample(batch, 4, seed=seed)
        run(interpreter, x)
        if action == "r":
            interpreter.reset_all_variables()
            interpreter.invoke()
        elif action == "p":
            interpreter.profile()
        elif action == "c":
            interpreter = copy.deepcopy(interpreter)
        elif action == "s":
            interpreter.set_tensor(X, x + 1)
        assert_array_equal(interpreter.get_tensor(Y), models.dense_result(x), strict=True)
        assert_array_equal(interpreter.get_tensor(HIDDEN), x @ models.WEIGHTS.T, strict=True)


@pytest.mark.parametrize("target, tail", [((1, 4), (4,)), ((4,), (4,)), ((2, 2), (2, 2))])
def test_a_baked_batch_gives_the_stacked_single_results(compiled, load, target, tail):
    interpreter = load(models.reshaped(target))
    for batch in (3, 5, 0, 2):
        x = sample(batch, 2, 2)
        assert_array_equal(run(interpreter, x), x.reshape(batch, *tail) ** 2, strict=True)
    assert len(compiled) == 1
    assert list(interpreter.get_tensor_details()[1]["shape"]) == [2, 2, 2]
    assert_array_equal(interpreter.get_tensor(1), -x, strict=True)
    assert run(interpreter, sample(1, 2, 2)).shape == target
    assert list(interpreter.get_tensor_details()[1]["shape"]) == [1, 2, 2]


def test_samples_stay_apart_even_where_the_model_sums_over_its_batch_axis(load):
    b = ModelBuilder()
    summed = b.op("CUMSUM", [b.input((1, 4)), b.constant(0)], b.tensor((1, 4)))
    square = b.op("RESHAPE", [summed, b.constant([1, 2, 2])], b.tensor((1, 2, 2)))
    b.output(b.op("ADD", [square, b.input((1, 2, 2))], b.tensor((1, 2, 2))))
    x, shared = sample(3, 4), sample(1, 2, 2)
    assert_array_equal(run(load(b.build()), x, shared), x.reshape(3, 2, 2) + shared, strict=True)


def test_a_batch_folded_by_a_wildcard_is_split_if_a_later_operator_fails(load):
    b = ModelBuilder()
    flat = b.op("RESHAPE", [b.input((1, 2, 2)), b.constant([1, -1])], b.tensor((1, 4)))
    b.output(b.op("ADD", [flat, b.constant(sample(4))], b.tensor((1, 4))))
    assert_array_equal(run(load(b.build()), sample(3, 2, 2)), sample(3, 2, 2).reshape(3, 4) + sample(4), strict=True)


@pytest.mark.parametrize(("failing", "rows"), [("ADD", 16), ("RESHAPE", 16), ("ADD", 2)])
def test_tokens_past_a_table_of_positions_are_no_batch(load, failing, rows):
    b, table = ModelBuilder(), sample(rows, 4)
    x = b.input((1, 4), signature=(-1, 4) if rows == 2 else None)
    shape = b.op("SHAPE", [x], b.tensor((2,), "int32"), out_type="INT32")
    bounds = [b.constant([0, 0]), shape, b.constant([1, 1])]
    positions = b.op("STRIDED_SLICE", [b.constant(table), *bounds], b.tensor((1, 4)))
    target = shape if failing == "RESHAPE" else b.constant([-1, 4])
    b.output(b.op("ADD", [x, b.op("RESHAPE", [positions, target], b.tensor((1, 4)))], b.tensor((1, 4))))
    interpreter = load(b.build())
    for tokens in (rows, 1 + rows // 4):
        with pytest.raises(RuntimeError, match=rf"\({failing}\) failed to prepare"):
            run(interpreter, sample(20, 4))
        assert_array_equal(run(interpreter, sample(tokens, 4)), sample(tokens, 4) + table[:tokens], strict=True)


def test_a_stateful_model_is_not_batched(load):
    b, identity = ModelBuilder(), np.eye(2, dtype=np.float32)
    x = b.op("RESHAPE", [b.input((1, 2, 1)), b.constant([1, 2])], b.tensor((1, 2)))
    operands = [x, b.constant(identity), b.constant(identity), b.constant([0.0, 0.0]), b.variable((1, 2))]
    b.output(b.op("RNN", operands, b.tensor((1, 2))))
    with pytest.raises(RuntimeError, match=r"\(RESHAPE\) failed to prepare"):
        run(load(b.build()), sample(3, 2, 1))


def test_only_the_need_for_static_shapes_is_answered_by_compiling_for_them(cache_folder, monkeypatch, load):
    interpreter, import_variant = load(models.dense()), compilation.import_variant

    def failing_if_symbolic(model, entry, shapes, dynamic, survey):
        if any(dynamic):
            raise error
        return import_variant(model, entry, shapes, dynamic)

    monkeypatch.setattr(compilation, "import_variant", failing_if_symbolic)
    error = RuntimeError("a fault of the compiler")
    with pytest.raises(RuntimeError, match="a fault of the compiler"):
        run(interpreter, sample(2, 4))
    error = NeedsStaticShapes()
    np.testing.assert_array_equal(run(interpreter, sample(2, 4)), models.dense_result(sample(2, 4)))


def test_many_inputs_share_a_symbol_only_while_they_agree(compiled, load):
    b = ModelBuilder()
    doubled = [b.op("ADD", [x, x], b.tensor((1,))) for x in [b.input((1,)) for _ in range(60)]]
    b.output(b.op("CONCATENATION", doubled, b.tensor((60,)), axis=0))
    interpreter = load(b.build())
    for lengths in ([3] * 60, [5] * 60, range(2, 62), range(61, 1, -1), [4] * 60):
        values = [sample(length, seed=seed) for seed, length in enumerate(lengths)]
        assert_array_equal(run(interpreter, *values), 2 * np.concatenate(values))
    assert [len(dims.symbols_of(entry.graph.outputs[0].shape)) for entry in compiled] == [0, 1, 60]


def needing_three(name):
    """A model of open length that does not fit the stand-in 1, and what it gives."""
    b = ModelBuilder()
    x = b.input((1,), signature=(-1,), name="x")
    y = b.tensor((3,), name="y")
    if name == "TOPK_V2":
        b.op(name, [x, b.constant(3)], [y, b.tensor((3,), "int32")])
    else:
        b.op(name, [b.op("NEG", [x], b.tensor((1,))), b.constant([0]), b.constant([3])], y)
    b.output(y)
    b.signature()
    return b.build(), (lambda x: np.sort(x)[:-4:-1]) if name == "TOPK_V2" else (lambda x: -x[:3])


@pytest.mark.parametrize("name", ["TOPK_V2", "SLICE"])
def test_a_refusal_of_the_stand_in_sizes_waits_for_an_invoke(cache_folder, load, name):
    content, expected = needing_three(name)
    for _ in range(2):  # From the compiler, and then from the cache.
        interpreter = load(content)
        interpreter.set_tensor(X, sample(1))
        assert all(details["shape"].size <= 1 for details in interpreter.get_tensor_details())
        for each in (interpreter, copy.deepcopy(interpreter)):
            with pytest.raises(RuntimeError, match=rf"\({name}\) failed to prepare"):
                each.invoke()
            assert_array_equal(run(each, sample(5)), expected(sample(5)))
        for length in (2, 1):
            interpreter.resize_tensor_input(X, [length])
            with pytest.raises(RuntimeError, match=name):
                interpreter.allocate_tensors()
        model = CompiledModel.from_buffer(content)
        (y,) = model.create_output_buffers(0)
        with pytest.raises(RuntimeError, match=name):
            model.run_by_index(0, model.create_input_buffers(0), [y])
        model.run_by_index(0, [TensorBuffer.create_from_host_memory(sample(5))], [y])
        assert_array_equal(y.read(3, np.float32), expected(sample(5)))


def test_inputs_may_get_their_real_sizes_one_at_a_time(load):
    b = ModelBuilder()
    pair = [b.input((1, 1), signature=(-1, -1)) for _ in range(2)]
    b.output(b.op("CONCATENATION", pair, b.tensor((2, 1)), axis=0))
    interpreter = load(b.build())
    for index in range(2):
        interpreter.resize_tensor_input(index, [2, 3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(index, sample(2, 3, seed=index))
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(2), np.vstack([sample(2, 3), sample(2, 3, seed=1)]))


def test_what_no_size_would_mend_is_refused_at_once(load):
    b = ModelBuilder()
    b.output(b.op("ADD", [b.input((1, 2), signature=(-1, 2)), b.constant(sample(3))], b.tensor((1, 3))))
    with pytest.raises(RuntimeError, match="not broadcastable"):
        load(b.build())


def test_setting_one_input_s_shape_costs_the_same_among_any_number(compiled, load):
    """A call of a VM function takes time for each of its registers."""
    counts = []
    for inputs in (8, 128):
        b = ModelBuilder()
        b.output(*[b.op("NEG", [b.input((1,), signature=(-1,))], b.tensor((1,))) for _ in range(inputs)])
        module = load(b.build())._interpreter.main.plan.variant.code.module
        counts.append(sum(len(each.registers) for each in module.functions if each.name.endswith("put_shape")))
    assert counts[1] < 2 * counts[0]


def test_a_module_file_need_not_have_code_for_the_stand_in_sizes(tmp_path):
    b, window = ModelBuilder(), dict.fromkeys(["stride_h", "stride_w", "filter_height", "filter_width"], 2)
    x = b.input((1, 1, 1, 1), signature=(1, -1, -1, 1))
    pooled = b.op("MAX_POOL_2D", [x], b.tensor((1, 1, 1, 1)), padding="VALID", **window)
    flat = b.op("RESHAPE", [pooled, b.constant([-1])], b.tensor((1,)))
    b.output(b.op("SLICE", [flat, b.constant([0]), b.constant([2])], b.tensor((2,))))
    (tmp_path / "m.tflite").write_bytes(b.build())
    compile_to_file(tmp_path / "m.tflite", tmp_path / "m.tfsm")
    interpreter = Interpreter(tmp_path / "m.tfsm")
    interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match="cannot serve"):
        interpreter.invoke()
    assert_array_equal(run(interpreter, np.arange(8, dtype=np.float32).reshape(1, 2, 4, 1)), [5, 7])


def test_plans_for_large_shapes_go_with_their_memory_once_small_ones_come(load):
    interpreter, large = load(models.binary()), sample(1 << 20, 3)
    for x in (large, large[1:], large, large[1:], large):
        run(interpreter, x, x)
    memory = weakref.ref(interpreter._interpreter.main.outputs[0].ref.memory)
    run(interpreter, sample(5, 3), sample(5, 3))
    assert memory() is None


def test_a_refusal_that_follows_from_a_guard_is_cached_too(cache_folder, monkeypatch, load):
    b = ModelBuilder()
    squeezed = b.op("SQUEEZE", [b.input((1, 1, 2), signature=(1, -1, 2))], b.tensor((1, 2)))
    b.output(b.op("TRANSPOSE", [squeezed, b.constant([1, 0])], b.tensor((2, 1))))
    for _ in range(2):
        interpreter = load(b.build())
        with pytest.raises(RuntimeError, match="TRANSPOSE"):
            interpreter.invoke()
        assert_array_equal(run(interpreter, sample(1, 5, 2)), sample(1, 5, 2)[0].T)
        monkeypatch.setattr(compilation, "import_variant", None)
