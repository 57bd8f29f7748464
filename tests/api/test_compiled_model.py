"""`CompiledModel`. Tests that take `litert_api` run on LiteRT too."""

import importlib
import itertools
import mmap
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import sample
from tests.support.builder import ModelBuilder
from tflite_shim.compiled_model import (
    CompiledModel,
    CpuKernelMode,
    CpuOptions,
    HardwareAccelerator,
    Options,
    TensorBuffer,
)
from tflite_shim.export import compile_to_file
from tflite_shim.runtime.running import loans

KEY = "serving_default"
over = TensorBuffer.create_from_host_memory


@pytest.fixture(params=["tflite_shim", "ai_edge_litert"])
def litert_api(request):
    return importlib.import_module(f"{request.param}.compiled_model")


@pytest.fixture(autouse=True, params=["copied at first", "bound at once"])
def small_buffers(request, monkeypatch):
    if request.param == "bound at once":
        monkeypatch.setattr(loans, "_MOST_COPIED_BYTES", -1)


def read(buffer):
    details = buffer.get_tensor_details()
    return buffer.read(int(np.prod(details["shape"])), np.dtype(details["dtype"])).reshape(details["shape"])


def run(model, *values, signature=0):
    inputs, outputs = model.create_input_buffers(signature), model.create_output_buffers(signature)
    for buffer, value in zip(inputs, values, strict=True):
        buffer.write(value)
    model.run_by_index(signature, inputs, outputs)
    return [read(buffer) for buffer in outputs]


def three_negations(with_signature):
    b = ModelBuilder()
    inputs = [b.input((1,), name=name, signature=(-1,)) for name in "bca"]
    b.output(
        *[b.op("NEG", [x], b.tensor((1,), name=name, signature=(-1,))) for x, name in zip(inputs, "zxy", strict=True)]
    )
    if with_signature:
        b.signature(inputs=dict(zip("abc", (2, 0, 1), strict=True)))
    return b.build()


def cache_update(read_after=False):
    """Writes a row into a cache, and gives the new cache and the sum of the new one or, `read_after`, of the old."""
    b = ModelBuilder()
    cache, row, start = b.input((4, 3)), b.input((1, 3)), b.input((2,), "int32")
    updated = b.op("DYNAMIC_UPDATE_SLICE", [cache, row, start], b.tensor((4, 3)))
    b.output(updated, b.op("SUM", [cache if read_after else updated, b.constant([0])], b.tensor((3,))))
    return b.build()


@pytest.mark.parametrize("key", [KEY, "<placeholder signature>"])
def test_tensors_are_in_the_order_of_the_graph(litert_api, key):
    model = litert_api.CompiledModel.from_buffer(three_negations(key == KEY))
    names = {"inputs": ["b", "c", "a"], "outputs": ["z", "x", "y"]}
    assert (model.get_signature_list(), model.get_signature_by_index(0)) == ({key: names}, {"key": key, **names})
    assert (model.get_num_signatures(), model.get_signature_index(key), model.get_signature_index("?")) == (1, 0, -1)
    assert model.get_input_tensor_details(key)["a"] == {"name": "a", "index": 2, "dtype": "float32", "shape": [1]}
    assert model.get_output_buffer_requirements(2) == {"buffer_size": 4, "supported_types": [1]}
    assert_array_equal(run(model, *np.float32([[1], [2], [3]])), [[-1], [-2], [-3]])


def test_inputs_follow_their_buffers_along_dynamic_axes(litert_api):
    model, make = (
        litert_api.CompiledModel.from_buffer(three_negations(True)),
        litert_api.TensorBuffer.create_from_host_memory,
    )
    inputs, outputs = [make(sample(5)) for _ in range(3)], [make(np.zeros(5, np.float32)) for _ in range(3)]
    model.run_by_name(KEY, dict(zip("abcd", [*inputs, inputs[0]], strict=True)), dict(zip("xyz", outputs, strict=True)))
    assert_array_equal(read(outputs[1]), -sample(5))


def test_signatures_share_state(litert_api):
    model, x = litert_api.CompiledModel.from_buffer(models.accumulator()), np.float32([1, 1])
    run(model, x), run(model, x)
    assert_array_equal(run(model, x, signature=1), [[8, 18]])


def test_mistakes_raise_the_same_kinds_of_error(litert_api, tmp_path):
    model = litert_api.CompiledModel.from_buffer(models.dense())
    (x,), (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
    load, gpu = litert_api.CompiledModel.from_buffer, litert_api.HardwareAccelerator.GPU
    for kind, mistake in [
        (RuntimeError, lambda: litert_api.CompiledModel.from_file(str(tmp_path / "missing"))),
        (RuntimeError, lambda: load(b"no model at all")),
        (RuntimeError, lambda: load(models.dense(), litert_api.HardwareAccelerator.NPU)),
        (ValueError, lambda: load(models.dense(), gpu, options=litert_api.Options())),
        (RuntimeError, lambda: model.run_by_index(0, [x, x], [y])),
        (RuntimeError, lambda: model.run_by_name(KEY, {"x": x}, {})),
        (RuntimeError, lambda: model.run_by_name("other", {"x": x}, {"y": y})),
        (RuntimeError, lambda: model.create_input_buffer_by_name(KEY, "other")),
        (RuntimeError, lambda: model.get_input_buffer_requirements(3)),
        (RuntimeError, lambda: model.resize_input_tensor(0, [1, 5])),
        (RuntimeError, lambda: model.resize_input_tensor(0, [-1, 4])),
        (ValueError, lambda: model.resize_input_tensor_by_name(KEY, "other", [2, 4])),
        (RuntimeError, lambda: x.write(sample(5))),
        (RuntimeError, lambda: x.read(5, np.float32)),
        (ValueError, lambda: x.write(np.zeros(4))),
        (ValueError, lambda: x.write([1.0])),
    ]:
        with pytest.raises(kind):
            mistake()
    x.write(np.int32([1]))
    assert x.read(4, np.uint8).tolist() == [1, 0, 0, 0]
    x.destroy()
    with pytest.raises(ValueError, match="destroyed"):
        model.run_by_index(0, [x], [y])


def test_options_and_environments(litert_api):
    options = litert_api.Options.create()
    options.cpu_options.num_threads, options.gpu_options.enforce_f32 = 2, True
    options.qualcomm_options.log_level = options.qualcomm_options.LOG_LEVEL.WARN
    with litert_api.Environment.create(compiler_cache_dir="somewhere") as environment:
        assert environment.options.compiler_cache_dir == "somewhere"
        with litert_api.CompiledModel.from_buffer(models.dense(), environment=environment, options=options) as model:
            assert model.environment is environment
            assert_array_equal(run(model, sample(1, 4)), [models.dense_result(sample(1, 4))])
    with pytest.raises(ValueError, match="no longer valid"):
        litert_api.CompiledModel.from_buffer(models.dense(), environment=environment)


def test_buffers_made_after_a_resize_have_the_new_shape_and_small_ones_are_refused():
    model = CompiledModel.from_buffer(models.dense())
    old = model.create_input_buffers(0), model.create_output_buffers(0)
    model.resize_input_tensor_by_name(KEY, "x", [6, 4])
    assert model.get_output_tensor_details(KEY)["y"]["shape"] == [6, 3]
    assert_array_equal(run(model, sample(6, 4)), [models.dense_result(sample(6, 4))], strict=True)
    with pytest.raises(RuntimeError, match="too small"):
        model.run_by_index(0, model.create_input_buffers(0), old[1])


def test_host_memory_is_used_in_place_at_any_alignment():
    model, memory = CompiledModel.from_buffer(models.dense()), np.zeros(9, np.float32)
    x, y = memory[1:5].reshape(1, 4), memory[5:]
    buffers = [over(x)], [over(y)]
    for seed in range(3):
        x[...] = sample(1, 4, seed=seed)
        model.run_by_index(0, *buffers)
        assert_array_equal(y, [*models.dense_result(x)[0], 0])


def test_clear_errors():
    model = CompiledModel.from_buffer(models.dense(), HardwareAccelerator.GPU | HardwareAccelerator.CPU)
    (x,), (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
    frozen = np.zeros(3, np.float32)
    frozen.flags.writeable = False
    for problem, mistake in [
        ("CPU only", lambda: CompiledModel.from_buffer(models.dense(), HardwareAccelerator.GPU)),
        ("is float32, but its buffer holds int32", lambda: model.run_by_index(0, [over(np.zeros((1, 4), "i4"))], [y])),
        ("missing some input", lambda: model.run_by_name(KEY, {}, {"y": y})),
        ("read-only", lambda: model.run_by_index(0, [x], [over(frozen)])),
        ("STRING tensor", lambda: CompiledModel.from_buffer(models.gather("string")).create_input_buffers(0)),
        ("closed", lambda: (model.close(), model.run_by_index(0, [x], [y]))),
    ]:
        with pytest.raises(RuntimeError, match=problem):
            mistake()


@pytest.mark.parametrize("read_after", [False, True])
def test_a_cache_may_be_updated_in_place(read_after):
    model, cache, total = CompiledModel.from_buffer(cache_update(read_after)), sample(4, 3), np.zeros(3, np.float32)
    row, start = np.zeros((1, 3), np.float32), np.zeros(2, np.int32)
    both, expected = over(cache), cache.copy()
    inputs, outputs = [both, over(row), over(start)], [both, over(total)]
    for position in (2, 0, 3, 2):
        before = expected.copy()
        expected[position] = row[0] = sample(3, seed=position) + total
        start[0] = position
        model.run_by_index(0, inputs, outputs)
        assert_array_equal(cache, expected)
        assert_array_equal(total, (before if read_after else expected).sum(axis=0))
    *_, call = model._by_index(0).calls._calls.values()
    assert bool(call.late) == read_after, "only an unsafe alias is staged"


def test_any_overlap_of_inputs_and_outputs_gives_the_right_answer():
    b = ModelBuilder()
    x, y = b.input((8, 8)), b.input((8, 8))
    updated = b.op("DYNAMIC_UPDATE_SLICE", [x, b.constant(sample(1, 8)), b.constant([3, 0])], b.tensor((8, 8)))
    b.output(updated, b.op("BATCH_MATMUL", [y, y], b.tensor((8, 8))))
    model = CompiledModel.from_buffer(b.build())
    for starts in itertools.product([0, 8, 64, 128], repeat=4):
        memory = sample(192)
        arrays = [memory[start : start + 64].reshape(8, 8) for start in starts]
        wanted = [np.vstack([arrays[0][:3], sample(1, 8), arrays[0][4:]]), arrays[1] @ arrays[1]]
        model.run_by_index(0, [*map(over, arrays[:2])], [*map(over, arrays[2:])])
        assert_array_equal(arrays[3], wanted[1])
        assert abs(starts[2] - starts[3]) < 64 or np.array_equal(arrays[2], wanted[0])


def test_new_and_kept_buffers_mix_and_overlap_in_any_way():
    model, rng = CompiledModel.from_buffer(three_negations(with_signature=False)), np.random.default_rng(0)
    memory = np.zeros(24, np.float32)
    kept = [over(memory[start : start + 4]) for start in range(0, 21, 2)]
    for _ in range(400):
        memory[:] = rng.integers(1, 99, len(memory))
        starts, expected = (2 * rng.integers(len(kept), size=6)).tolist(), memory.copy()
        for source, target in zip(starts[:3], starts[3:], strict=True):
            expected[target : target + 4] = -memory[source : source + 4]
        chance = rng.choice([0, 0.5, 1])
        buffers = [kept[start // 2] if rng.random() < chance else over(memory[start : start + 4]) for start in starts]
        model.run_by_index(0, buffers[:3], buffers[3:])
        assert_array_equal(memory, expected)


def test_an_output_whose_size_data_decides():
    model = CompiledModel.from_buffer(models.where())
    (flags,), (found,) = model.create_input_buffers(0), model.create_output_buffers(0)
    for pattern in ([1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]):
        flags.write(np.array(pattern, bool))
        model.run_by_index(0, [flags], [found])
        assert_array_equal(read(found), np.argwhere(pattern), strict=True)
    with pytest.raises(RuntimeError, match="too small"):
        model.run_by_index(0, [over(np.ones(4, bool))], [over(np.zeros(2, np.int64))])


def test_a_baked_batch_a_module_file_and_the_reference_kernels(tmp_path):
    batched = CompiledModel.from_buffer(models.reshaped((1, 4)))
    batched.resize_input_tensor(0, [3, 2, 2], strict=False)
    assert_array_equal(run(batched, sample(3, 2, 2)), [sample(3, 2, 2).reshape(3, 4) ** 2])
    (tmp_path / "m.tflite").write_bytes(models.dense())
    compile_to_file(tmp_path / "m.tflite", tmp_path / "m.tfsm")
    reference = Options(cpu_options=CpuOptions(kernel_mode=CpuKernelMode.REFERENCE))
    compiled, on_numpy = (
        CompiledModel.from_file(tmp_path / "m.tfsm"),
        CompiledModel.from_buffer(models.dense(), options=reference),
    )
    assert (compiled.is_fully_accelerated(), on_numpy.is_fully_accelerated()) == (True, False)
    for model in (compiled, on_numpy):
        model.resize_input_tensor(0, [5, 4])
        assert_array_equal(run(model, sample(5, 4)), [models.dense_result(sample(5, 4))])


@pytest.mark.parametrize("destroys", [False, True])
@pytest.mark.parametrize("kind", ["AUTO", "REFERENCE", "baked batch", "unaligned"])
def test_a_model_lets_go_of_a_buffer_that_is_destroyed_or_dropped(kind, destroys):
    options = Options(cpu_options=CpuOptions(kernel_mode=CpuKernelMode.REFERENCE if kind == "REFERENCE" else None))
    content = models.reshaped((1, 4), (1, 4)) if kind == "baked batch" else models.dense()
    model, buffers, parents = CompiledModel.from_buffer(content, options=options), [], []
    model.resize_input_tensor(0, [2, 4], strict=False)
    for _ in range(3):
        parents.append(weakref.ref(parent := mmap.mmap(-1, 4096)))
        x, y = (np.frombuffer(parent, np.float32, 8, start + (kind == "unaligned")) for start in (0, 64))
        buffers.append(
            ([over(x.reshape(2, 4))], [over(np.frombuffer(parent, np.float32, 16, 256)) if destroys else over(y)])
        )
    del parent, x, y
    for pair in buffers * 3:
        model.run_by_index(0, *pair)
    for inputs, outputs in buffers:
        for side in (inputs, outputs):
            side[0].destroy() if destroys else side.clear()
    assert [parent() for parent in parents] == [None] * 3
    assert run(model, sample(2, 4))[0].any()


def image_sum():
    b = ModelBuilder()
    image = b.input((1, 1, 1, 3), signature=(1, -1, -1, 3), name="image")
    b.output(b.op("SUM", [image, b.constant([0, 1, 2, 3])], b.tensor(())))
    return b.build()


@pytest.mark.parametrize("shape", [(8, 8, 3), (1, 8, 8, 4), (2, 8, 8, 3), (192,), (1, 3, 4, 2), (6, 4), ()])
def test_a_buffer_of_another_shape_is_refused(shape):
    model = CompiledModel.from_buffer(image_sum())
    for present in ([1, 1, 1, 3], [1, 4, 2, 3]):
        model.resize_input_tensor(0, present)
        with pytest.raises(RuntimeError, match=r"shape mismatch.*follows buffers of the shape \[1, -1, -1, 3\]"):
            model.run_by_index(0, [over(np.ones(shape, np.float32))], model.create_output_buffers(0))


@pytest.mark.parametrize("shape", [(1, 4, 2, 3), (4, 2, 3), (24,), (1, 8, 8, 3), (1, 1, 1, 3)])
def test_a_buffer_is_used_whole_whatever_was_resized_before(shape):
    model, image = CompiledModel.from_buffer(image_sum()), sample(*shape) + 5
    model.resize_input_tensor(0, [1, 4, 2, 3])
    (total,) = model.create_output_buffers(0)
    model.run_by_index(0, [over(image)], [total])
    assert total.read((), np.float32) == image.sum()


def test_a_tensor_with_two_names_beside_an_output_that_overlaps_one():
    b = ModelBuilder()
    x = b.input((4,), name="x")
    negated, squared = b.op("NEG", [x], b.tensor((4,))), b.op("SQUARE", [x], b.tensor((4,)))
    b.output(negated, squared)
    b.signature(outputs={"a": negated, "b": negated, "c": squared})
    model = CompiledModel.from_buffer(b.build())
    for starts in itertools.product([0, 2, 4, 8], repeat=4):
        memory = sample(12) + 5
        x, *arrays = (memory[start : start + 4] for start in starts)
        expected = memory.copy()
        for start, value in zip(starts[1:], [-x, -x, x * x], strict=True):
            expected[start : start + 4] = value
        model.run_by_name(KEY, {"x": over(x)}, dict(zip("abc", map(over, arrays), strict=True)))
        assert_array_equal(memory, expected)


def test_unaligned_memory_sees_later_writes_both_ways():
    model, raw = CompiledModel.from_buffer(models.dense()), bytearray(64)
    x, y = np.frombuffer(raw, np.float32, 4, 1).reshape(1, 4), np.frombuffer(raw, np.float32, 3, 34)
    buffers = [over(x)], [over(y)]
    for seed in range(3):
        x[...] = sample(1, 4, seed=seed)
        model.run_by_index(0, *buffers)
        assert_array_equal(y, models.dense_result(x)[0])
        assert_array_equal(buffers[0][0].read([1, 4], np.float32), x)


def test_the_forms_that_calls_may_take(litert_api):
    model = litert_api.CompiledModel.from_buffer(models.dense())
    (x,), (y,) = model.create_input_buffers(np.int64(0)), model.create_output_buffers(0)
    x.write(np.asfortranarray(sample(2, 2)))
    model.run_by_index(model.get_signature_index(""), iter([x]), {"y": y}.values())
    expected = models.dense_result(sample(2, 2).reshape(1, 4))
    for count in (3, np.int32(3), (1, 3), [3, 1], np.array([1, 3])):
        assert_array_equal(y.read(count, "float32"), expected.reshape(count), strict=True)


def test_new_shapes_restart_variable_tensors_as_they_do_in_an_interpreter():
    b, identity = ModelBuilder(), np.eye(2, dtype=np.float32)
    x = b.input((1, 1, 2), signature=(1, -1, 2))
    operands = [x, b.constant(identity), b.constant(identity), b.constant([0.0, 0.0]), b.variable((1, 2))]
    b.output(b.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, b.tensor((1, 1, 2))))
    model, last_steps = CompiledModel.from_buffer(b.build()), []
    for length in (1, 1, 3, 3, 1):
        model.resize_input_tensor(0, [1, length, 2])
        last_steps.append(run(model, np.ones((1, length, 2), np.float32))[0][0, -1, 0])
    assert last_steps == [1, 2, 3, 6, 1]


def test_install_covers_it(python):
    source = """
        import tflite_shim; tflite_shim.install()
        from ai_edge_litert.compiled_model import CompiledModel
        from ai_edge_litert import gpu_options, options, tensor_buffer
        classes = CompiledModel, options.Options, gpu_options.GpuOptions, tensor_buffer.TensorBuffer
        print({each.__module__.split(".")[0] for each in classes})
    """
    assert python(source) == "{'tflite_shim'}"
