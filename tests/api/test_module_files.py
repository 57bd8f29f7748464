"""An interpreter backed by a compiled module."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from iree_core.compiler.machine.target import Target
from iree_core.vm.module_format import write_module
from tests.support import api_models as models
from tests.support.api_models import CONSTANT, HIDDEN, run, sample
from tflite_shim import Interpreter, OpResolverType
from tflite_shim.export.standalone import compile_standalone
from tflite_shim.file.reader import read_model


def compiled_file(model, **options):
    stream = io.BytesIO()
    write_module(compile_standalone(read_model(model), Target.host(), **options), stream)
    return stream.getvalue()


@pytest.fixture(scope="module")
def dense():
    return compiled_file(models.dense())


def test_it_describes_itself_and_serves_any_batch(dense, tmp_path):
    (tmp_path / "model.tfsm").write_bytes(dense)
    original = Interpreter(model_content=models.dense())
    for interpreter in (Interpreter(tmp_path / "model.tfsm"), Interpreter(model_content=dense)):
        for getter in ("get_input_details", "get_output_details", "get_signature_list"):
            assert_equal(getattr(interpreter, getter)(), getattr(original, getter)())
        for batch in (1, 7, 0, 3):
            assert_array_equal(run(interpreter, sample(batch, 4)), models.dense_result(sample(batch, 4)), strict=True)


def test_it_runs_without_llvm(dense, tmp_path, python):
    (tmp_path / "model.tfsm").write_bytes(dense)
    source = """
        import sys, numpy as np
        sys.modules["llvmlite"] = sys.modules["iree_core.compiler"] = None
        from tflite_shim import Interpreter
        print(Interpreter("model.tfsm").get_signature_runner()(x=np.ones((2, 4), np.float32))["y"].sum())
    """
    assert float(python(source)) == models.dense_result(np.ones((2, 4))).sum()


def test_signatures_share_state_and_it_can_be_pickled():
    interpreter, x = Interpreter(model_content=compiled_file(models.accumulator())), np.float32([1, 1])
    interpreter.get_signature_runner("add")(x=x)
    assert_array_equal(pickle.loads(pickle.dumps(interpreter)).get_signature_runner("peek")(x=x)["total"], [9, 19])


def test_only_dynamic_axes_can_be_resized():
    interpreter = Interpreter(model_content=compiled_file(models.binary(), dynamic=[(0, 1), (1, 1)]))
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"cannot serve the input shapes \[\[4, 3\], \[4, 3\]\].*2 in axis 0"):
            run(interpreter, sample(4, 3), sample(4, 3))
        assert_array_equal(run(interpreter, sample(2, 9), sample(2, 9)), 2 * sample(2, 9))


def test_what_needs_the_model_says_so(dense, load):
    interpreter = load(dense)
    interpreter.invoke()
    for call in (
        lambda: interpreter.get_tensor(HIDDEN),
        lambda: interpreter.get_tensor(CONSTANT),
        interpreter.get_tensor_details,
        lambda: load(dense, experimental_preserve_all_tensors=True),
        lambda: load(dense, experimental_op_resolver_type=OpResolverType.BUILTIN_REF),
    ):
        with pytest.raises(ValueError, match=r"Load the \.tflite file"):
            call()


def test_a_damaged_file_is_refused(dense):
    with pytest.raises(ValueError, match="truncated"):
        Interpreter(model_content=dense[:-1])
