"""Compiling to a .tfsm file, and what that file then serves."""

import itertools
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from iree_core.hal.cpu import host_architecture, host_features
from tests.support import api_models, export_models
from tests.support.builder import ModelBuilder
from tests.support.export_models import DIGITS, run
from tests.support.samples import sample
from tflite_shim import Interpreter
from tflite_shim.export import compile_to_file, module_file
from tflite_shim.runtime.loading import program

pytestmark = pytest.mark.filterwarnings("error")
IS_X86 = host_architecture() == "x86_64"


@pytest.fixture
def compiled(tmp_path):
    def compile_content(content, **options):
        (tmp_path / "model.tflite").write_bytes(content)
        compile_to_file(tmp_path / "model.tflite", tmp_path / "model.tfsm", **options)
        return tmp_path / "model.tfsm"

    return compile_content


@pytest.mark.parametrize("target", ["host", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"])
def test_each_target_runs_or_is_refused_on_loading(compiled, target):
    path = compiled(export_models.digits(), target=target)
    needed = {"x86-64-v2": "sse4.2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl", "aarch64": "neon"}.get(target)
    if needed is None or needed in host_features():
        images = sample((5, 8, 8, 1), "float32")
        assert_allclose(run(Interpreter(path), images), run(Interpreter(DIGITS), images), atol=1e-5)
    else:
        with pytest.raises(ValueError, match=f"compiled for {target}, but this CPU"):
            Interpreter(path)


@pytest.mark.skipif(not IS_X86, reason="names x86 features")
def test_missing_features_are_named(compiled, monkeypatch):
    monkeypatch.setattr(program, "host_features", lambda: {"sse4.2"})
    with pytest.raises(ValueError, match="x86-64-v2, but this CPU lacks popcnt"):
        Interpreter(compiled(api_models.binary(), target="x86-64-v2"))


def test_a_stored_shape_that_cannot_be_allocated_does_not_matter(compiled):
    stored, original = Interpreter(compiled(export_models.any_image())), Interpreter(None, export_models.any_image())
    assert stored.get_input_details()[0]["shape"].tolist() == [1, 1, 1, 2]
    stored.allocate_tensors()
    with pytest.raises(RuntimeError, match=r"\(CONV_2D\) failed to prepare"):
        stored.invoke()
    for shape in [(1, 3, 3, 2), (4, 61, 7, 2)]:
        image = sample(shape, "float32")
        assert_allclose(run(stored, image), run(original, image), atol=1e-5)


def test_either_side_of_a_broadcast_may_be_one(compiled):
    interpreter, shapes = Interpreter(compiled(export_models.broadcast_sum())), [(4, 7), (1, 7), (4, 1), (1, 1)]
    for left, right in itertools.product(shapes, shapes):
        x, y = sample(left, "float32", 1), sample(right, "float32", 2)
        assert_array_equal(run(interpreter, x, y)[0], x + y, strict=True)
    with pytest.raises(RuntimeError, match="not broadcastable"):
        run(interpreter, sample((4, 7), "float32"), sample((3, 7), "float32"))


def test_a_stored_one_does_not_hide_a_broadcast_with_a_constant(compiled):
    b, table = ModelBuilder(), sample((5, 2), "float32")
    b.output(b.op("MUL", [b.input((1, 2), signature=(-1, 2)), b.constant(table)], b.tensor((5, 2))))
    interpreter = Interpreter(compiled(b.build()))
    for rows in (1, 5):
        x = sample((rows, 2), "float32", 1)
        assert_array_equal(run(interpreter, x)[0], x * table)


def test_a_plain_model_has_one_variant(tmp_path):
    module = compile_to_file(DIGITS, tmp_path / "digits.tfsm")
    assert [name for name in module.exports if name.endswith("_allocate")] == ["_tflite_main_allocate"]


def test_an_axis_that_a_kernel_fixes_gives_a_warning_and_then_an_error(compiled):
    b = ModelBuilder()
    options = {"radius": 1, "bias": 1.0, "alpha": 1.0, "beta": 0.5}
    b.output(b.op("LOCAL_RESPONSE_NORMALIZATION", [b.input((1, 1, 1, 4))], b.tensor((1, 1, 1, 4)), **options))
    with pytest.warns(UserWarning, match="serves only some values"):
        interpreter = Interpreter(compiled(b.build(), dynamic=[(0, 3)]))
    interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match=r"cannot serve the input shapes \[\[1, 1, 1, 77\]\]"):
        run(interpreter, sample((1, 1, 1, 77), "float32"))


@pytest.mark.parametrize("name", [export_models.AWKWARD_NAME, 0, "0"])
def test_more_axes_can_be_made_dynamic(compiled, name):
    interpreter = Interpreter(compiled(export_models.int8_cnn(), dynamic=[(name, 1), (name, -2)]))
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [1, -1, -1, 3]
    image = sample((1, 14, 5, 3), "int8")
    assert_array_equal(run(interpreter, image), run(Interpreter(None, export_models.int8_cnn()), image))


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"dynamic": [("absent", 0)]}, r"no input 'absent'. Its inputs are \['image'\]"),
        ({"dynamic": [("image", 4)]}, "no axis 4"),
        ({"target": "riscv"}, "unknown target 'riscv'"),
    ],
)
def test_bad_options_are_named(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        compile_to_file(DIGITS, tmp_path / "out.tfsm", **options)


def test_bad_paths_are_named(compiled, tmp_path):
    module, model = compiled(api_models.binary()), tmp_path / "model.tflite"
    for source, output, cause in [
        (module, tmp_path / "out.tfsm", "already a compiled module"),
        (model, model, "it is the model"),
        (model, tmp_path, "not a regular file"),
        (model, tmp_path / "absent/out.tfsm", "there is no folder"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compile_to_file(source, output)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(compiled, monkeypatch):
    def run_out_of_space(module, stream, **options):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    path = compiled(api_models.binary())
    before = path.read_bytes()
    monkeypatch.setattr(module_file, "write_module", run_out_of_space)
    with pytest.raises(OSError, match=r"No space left.*model\.tfsm"):
        compiled(api_models.binary("MUL"))
    assert path.read_bytes() == before
    assert sorted(os.listdir(path.parent)) == ["model.tflite", "model.tfsm"]


def test_newer_and_damaged_files_are_refused(compiled):
    content = compiled(api_models.binary()).read_bytes()
    with pytest.raises(ValueError, match="format version 2, newer"):
        Interpreter(model_content=content[:8] + struct.pack("<I", 2) + content[12:])
    with pytest.raises(ValueError, match="checksum"):
        Interpreter(model_content=content[:-99] + bytes([content[-99] ^ 1]) + content[-98:])


def test_numpy_operators_need_only_the_documented_packages(compiled):
    source = """
import sys, numpy as np
sys.modules.update(dict.fromkeys(["llvmlite", "rich", "flatbuffers", "ai_edge_litert", "iree_core.compiler"]))
from tflite_shim import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.set_tensor(0, np.float64([-3]))
interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
"""
    command = [sys.executable, "-c", source, compiled(export_models.sign_on_numpy())]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).strip() == str(np.float64([-1]))
