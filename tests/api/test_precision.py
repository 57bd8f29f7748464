import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.machine.instructions import choose_for_half
from iree_core.compiler.machine.target import Target
from iree_core.hal.cpu import host_features
from tests.support.api_models import run
from tests.support.builder import ModelBuilder
from tests.support.differential import LiteRT
from tests.support.half import normal, relative_error
from tests.support.networks import Network
from tflite_shim import Interpreter
from tflite_shim.compiled_model import CompiledModel, CpuKernelMode, CpuOptions, Options
from tflite_shim.export import compile_to_file, export_library
from tflite_shim.interpreter import OpResolverType

X = normal(0, 16, 128)
VARIABLE = "TFLITE_SHIM_PRECISION"
needs_half = pytest.mark.skipif(not choose_for_half(Target.host().with_half()), reason="this CPU gains nothing")


def dense(mark=None):
    b = ModelBuilder()
    b.output(b.op("FULLY_CONNECTED", [b.input(X.shape), b.constant(normal(1, 64, 128)), None], b.tensor((16, 64))))
    if mark is not None:
        b.metadata("reduced_precision_support", mark)
    return b.build()


def answer(interpreter):
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def answer_at(precision):
    return answer(Interpreter(model_content=dense(), precision=precision))


def precision_of(result):
    error = relative_error(result, X.astype(np.float64) @ normal(1, 64, 128).T)
    assert result.dtype == np.float32 and error < 2e-3
    return "half" if error > 1e-5 else "full"


@pytest.fixture
def model_file(tmp_path):
    (path := tmp_path / "dense.tflite").write_bytes(dense())
    return path


@needs_half
def test_the_cache_keeps_the_precisions_apart(compiled):
    asked = [None, "half", "full", "half", None]
    assert [precision_of(answer_at(each)) for each in asked] == ["full", "half", "full", "half", "full"]
    assert len(compiled) == 2


@needs_half
def test_the_argument_overrides_the_environment(monkeypatch):
    for setting, argument, expected in [("half", None, "half"), ("half", "full", "full"), ("", None, "full")]:
        monkeypatch.setenv(VARIABLE, setting)
        assert precision_of(answer_at(argument)) == expected


def test_the_reference_kernels_keep_full_precision():
    reference = OpResolverType.BUILTIN_REF
    result = answer(Interpreter(model_content=dense(), experimental_op_resolver_type=reference, precision="half"))
    assert precision_of(result) == "full"


@pytest.mark.parametrize("value", ["fp16", "HALF", "", 16, True, ["half"], np.float16])
def test_other_values_are_refused(value, model_file, tmp_path):
    for call in (
        lambda: Interpreter(model_file, precision=value),
        lambda: compile_to_file(model_file, tmp_path / "out", precision=value),
        lambda: export_library([model_file], tmp_path / "out", precision=value),
    ):
        with pytest.raises(ValueError, match="precision must be 'full' or 'half', not "):
            call()
    assert not (tmp_path / "out").exists()


def test_another_setting_is_refused_by_name(monkeypatch):
    monkeypatch.setenv(VARIABLE, "bf16")
    for load in (lambda data: Interpreter(model_content=data), CompiledModel.from_buffer):
        with pytest.raises(ValueError, match=f"{VARIABLE} must be 'full' or 'half', not 'bf16'"):
            load(dense())


@needs_half
@pytest.mark.parametrize(
    "options, setting, expected",
    [
        (CpuOptions(), "", "full"),
        (CpuOptions(), "half", "half"),
        (CpuOptions(xnnpack_flags=7), "", "half"),
        (CpuOptions(xnnpack_flags=3), "", "full"),
        (CpuOptions(xnnpack_flags=-1), "", "full"),
        (CpuOptions(xnnpack_flags=4, kernel_mode=CpuKernelMode.BUILTIN), "", "full"),
    ],
)
def test_compiled_model(options, setting, expected, monkeypatch):
    monkeypatch.setenv(VARIABLE, setting)
    model = CompiledModel.from_buffer(dense(), options=Options(cpu_options=options))
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(X)
    model.run_by_index(0, inputs, outputs)
    assert precision_of(outputs[0].read(16 * 64, np.float32).reshape(16, 64)) == expected


@needs_half
@pytest.mark.parametrize("precision, setting", [("half", "full"), ("full", "half")])
def test_a_pickle_keeps_its_precision(precision, setting, monkeypatch):
    stored, expected = pickle.dumps(Interpreter(model_content=dense(), precision=precision)), answer_at(precision)
    monkeypatch.setenv(VARIABLE, setting)
    assert_array_equal(answer(pickle.loads(stored)), expected)


@needs_half
def test_a_module_file_keeps_its_precision(model_file, tmp_path):
    for precision in ("half", "full"):
        compile_to_file(model_file, tmp_path / precision, precision=precision)
        interpreter = Interpreter(tmp_path / precision)
        assert precision_of(answer(pickle.loads(pickle.dumps(interpreter)))) == precision
    with pytest.raises(ValueError, match=r"compiled for half precision\. Compile it again with --precision full"):
        Interpreter(tmp_path / "half", precision="full")
    with pytest.warns(RuntimeWarning, match="compiled for full precision"):
        assert precision_of(answer(Interpreter(tmp_path / "full", precision="half"))) == "full"


MARKS = {
    b"fp16accfp16": True,
    b"bf16fp16bf16accfp16": True,
    b"fp16accfp32": False,
    b"bf16accfp16": False,
    b"fp16accfp16\n": False,
    b"accfp16": False,
}


@pytest.mark.parametrize("mark, allows", MARKS.items())
def test_the_mark_of_a_file_counts_where_it_does_for_litert(mark, allows):
    expected = "half" if allows and "fullfp16" in host_features() else "full"
    (theirs,) = LiteRT(dense(mark)).run([X])
    assert np.array_equal(theirs, LiteRT(dense()).run([X])[0]) == (expected == "full")
    assert precision_of(answer(Interpreter(model_content=dense(mark)))) == expected
    assert precision_of(answer(Interpreter(model_content=dense(mark), precision="full"))) == "full"


@pytest.mark.parametrize("mark, allows", MARKS.items())
def test_the_mark_counts_for_the_target_of_a_module_file(mark, allows, tmp_path):
    (path := tmp_path / "marked.tflite").write_bytes(dense(mark))
    for target, expected in {"aarch64+fullfp16": allows, "aarch64": False}.items():
        module = compile_to_file(path, tmp_path / "out.tfsm", target=target)
        assert module.attributes["tfl.precision"] == ("half" if expected else "full")


def test_at_half_precision_the_shapes_alone_pick_the_variant(compiled):
    n = Network((1, 6, 6, 8))
    interpreter = Interpreter(model_content=n.finish(n.conv(n.x, 32)), precision="half")
    tall, large, usual = (1, 9, 6, 8), (1, 9, 9, 8), (1, 6, 6, 8)
    for shape, compilations in [(large, 1), ((1, 3, 4, 8), 1), (usual, 2), (tall, 3), ((1, 2, 6, 8), 3), (large, 3)]:
        assert run(interpreter, n.normal(*shape)).shape == (*shape[:3], 32)
        assert len(compiled) == compilations
    later = Interpreter(model_content=n.b.build(), precision="half")
    for shape, compilations in [(large, 3), (tall, 3), ((1, 6, 9, 8), 4)]:
        run(later, n.normal(*shape))
        assert len(compiled) == compilations
