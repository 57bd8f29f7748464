"""Exported libraries against the Python interpreter: on this CPU under sanitizers, and on AArch64 under QEMU."""

import ctypes
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import xxhash
from numpy.testing import assert_allclose, assert_array_equal

from iree_core.compiler.machine.target import Target
from iree_core.hal.cpu import host_features
from tests.api import test_precision
from tests.support import api_models, export_models
from tests.support.c_client import SANITIZERS, SOURCES, CClient, build_program, succeed
from tests.support.export_models import DIGITS, run
from tests.support.samples import sample
from tflite_shim import Interpreter
from tflite_shim.export import export_library

CROSS_COMPILER = "aarch64-linux-gnu-gcc"


def floats(*shapes):
    return [sample(shape, "float32", seed) for seed, shape in enumerate(shapes)]


# Each model, and the feeds of consecutive invokes.
CASES = {
    export_models.digits: [floats((batch, 8, 8, 1)) for batch in (1, 40, 0, 3)],
    export_models.int8_cnn: [[sample((1, 8, 8, 3), "int8", seed)] for seed in range(2)],
    export_models.any_image: [floats(shape) for shape in [(1, 3, 3, 2), (2, 70, 41, 2), (1, 5, 9, 2)]],
    export_models.broadcast_sum: [floats((4, 5), other) for other in [(4, 5), (1, 5), (4, 1), (1, 1), (4, 5)]],
    api_models.counting_loop: [[np.int32([start]), np.int32([step])] for start, step in [(0, 3), (11, 1), (-900, 7)]],
    export_models.growing_loop: [[np.array(trips, np.int32), *floats(3)] for trips in (2, 0, 9, 1)],
    api_models.recurrent: [floats((1, 2))] * 3,
    api_models.accumulator: [floats(2)] * 3,
    api_models.gather: [[*floats(3), np.int32([2, 0])]],
    export_models.shared_tensors: [floats(3)],
    export_models.noise_and_lookups: [[*floats((5, 2)), np.int32(ids)] for ids in ([0, 0, 1, 2, 2], [0, 1, 1, 1, 1])],
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for model in CASES:
        (folder / f"{model.__name__}.tflite").write_bytes(model())
    return {model: folder / f"{model.__name__}.tflite" for model in CASES}


@pytest.fixture(scope="module")
def host_folder(paths, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    export_library(paths.values(), folder)
    return folder


@pytest.fixture(scope="module", params=["host", "aarch64"])
def driver(request, paths, tmp_path_factory):
    if request.param == "host":
        return [build_program(request.getfixturevalue("host_folder"), "driver", SANITIZERS)]
    if not (shutil.which(CROSS_COMPILER) and shutil.which("qemu-aarch64")):
        pytest.skip("needs an AArch64 cross compiler and qemu-user")
    folder = tmp_path_factory.mktemp("aarch64")
    export_library(paths.values(), folder, target="aarch64")
    return ["qemu-aarch64", build_program(folder, "driver", "-static", CROSS_COMPILER)]


@pytest.fixture
def client(driver):
    with CClient(*driver) as running:
        yield running


@pytest.fixture(scope="module")
def plain_folder(tmp_path_factory):
    """The digits model, built as a user would."""
    folder = tmp_path_factory.mktemp("plain") / "a folder"
    export_library([DIGITS], folder)
    succeed("make", "-C", folder)
    return folder


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("model", CASES, ids=lambda model: model.__name__)
def test_results_equal_the_interpreters(client, paths, model):
    interpreter = Interpreter(paths[model])
    client.open(paths[model], threads=2)
    for _ in range(2):
        for feeds in CASES[model]:
            assert_same(client.run(*feeds), run(interpreter, *feeds))
        assert client.quantization == [details["quantization"] for details in interpreter.get_output_details()]
        client.send("reset")
        interpreter.reset_all_variables()


def test_signatures_share_state_that_each_interpreter_has_anew(client, paths):
    for _ in range(2):
        client.open(paths[api_models.accumulator])
        for key, expected in [("peek", [10, 40]), ("add", [-9, -18]), ("add", [-8, -16]), ("peek", [8, 32])]:
            client.send("signature", key)
            assert_array_equal(client.run(np.float32([1, 2])), [expected])


def test_a_failed_invoke_names_the_operator_and_the_next_one_works(client, paths):
    client.open(paths[api_models.gather])
    table = np.float32([5, 6, 7])
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"Node number 0 \(GATHER\) failed to invoke"):
            client.run(table, np.int32([0, 3]))
        assert_array_equal(client.run(table, np.int32([2, 0])), [[7, 5]])


@pytest.mark.parametrize(
    "shape, cause",
    [
        ((1, 1, 1, 2), r"\(CONV_2D\) failed to prepare"),
        ((1, 4, 4, 3), "cannot serve these input shapes.* 2 in axis 3, not 3"),
        ((4, 4, 2), "rank 4, not 3"),
        ((1, 2**20, 2**20, 2), "limit"),
    ],
)
def test_a_failed_allocation_leaves_no_data_and_the_next_one_works(client, paths, shape, cause):
    (feed,) = floats((1, 4, 4, 2))
    client.open(paths[export_models.any_image])
    before = client.run(feed)
    client.resize(0, shape)
    for command, message in [("allocate", cause), ("invoke", "not ready"), ("get", "error")]:
        with pytest.raises(RuntimeError, match=message):
            client.send(command)
    assert_same(client.run(feed), before)


def test_the_rules_of_the_api_hold(host_folder):
    assert succeed(build_program(host_folder, "contract", SANITIZERS), DIGITS, cwd=host_folder) == ""


def test_xnnpack_sets_the_threads_and_other_delegates_are_refused(host_folder):
    program = build_program(host_folder, "delegates", SANITIZERS)
    done = subprocess.run([program, DIGITS], capture_output=True, text=True, timeout=60)
    two = min(2, len(os.sched_getaffinity(0)))
    assert (done.returncode, done.stdout) == (0, f"{two} 1 {two} "), done.stderr
    assert done.stderr.startswith("ERROR: The delegate 'libedgetpu.so.1' is not supported")


def test_a_program_with_an_older_xnnpack_header_keeps_its_stack(host_folder):
    assert succeed(build_program(host_folder, "older_header", SANITIZERS)) == ""


@pytest.mark.parametrize("name", ["XNNPACK", "tensorflowlite-delegate_xnnpack", "tensorflowlite-delegate_external"])
def test_the_delegates_libraries_lead_to_ours(plain_folder, tmp_path, name):
    program, search = tmp_path / "program", [f"-I{plain_folder}/include", f"-L{plain_folder}"]
    succeed("cc", SOURCES / "older_header.c", *search, f"-l{name}", "-o", program)
    assert succeed(program, env={"LD_LIBRARY_PATH": str(plain_folder)}) == ""


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++"]], ids=["C99", "C++"])
def test_each_header_compiles_alone(plain_folder, language):
    if "-xc++" in language and not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    assert succeed("cc", *language, "-Wall", "-Werror", "-fsyntax-only", *(plain_folder / "include").rglob("*.h")) == ""


def test_names_stay_data(host_folder):
    sources = "".join(path.read_text() for path in (host_folder / "models").glob("*.[ch]"))
    assert r'"in \042put\042 */ %s \134 \077\077/ \303\251\012"' in sources
    assert 'in "put"' not in sources


def test_the_example_runs_on_the_shared_library(plain_folder):
    printed = succeed(plain_folder / "example", DIGITS).splitlines()[-1]
    assert printed.startswith("output probabilities [1, 10], 40 bytes:")
    (expected,) = run(Interpreter(DIGITS), np.zeros((1, 8, 8, 1), np.float32))
    assert_allclose([np.float32(printed.partition(":")[2].split())], expected, rtol=1e-4)


def test_the_shared_library_exports_just_what_its_headers_declare(plain_folder):
    headers = "".join(path.read_text() for path in (plain_folder / "include").rglob("*.h"))
    declared = set(re.findall(r"^(?:TFL_CAPI_EXPORT|static inline) [^(]*?(\w+)\(", headers, re.MULTILINE))
    symbols = succeed("nm", "-D", "--defined-only", plain_folder / "libtensorflowlite_c.so")
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared
    assert "TfLiteInterpreterInvoke" in declared


def test_another_library_in_the_process_cannot_capture_internal_calls(plain_folder):
    relocations = succeed("objdump", "-R", plain_folder / "libtensorflowlite_c.so")
    assert "malloc" in relocations
    assert "TfLite" not in relocations


def test_the_digest_is_xxh64(plain_folder, tmp_path):
    succeed("cc", "-shared", "-fPIC", plain_folder / "runtime/digest.c", "-o", tmp_path / "digest.so")
    digest = ctypes.CDLL(tmp_path / "digest.so").shim_digest
    digest.restype, digest.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    for size in range(100):
        content = sample(size, "uint8", size).tobytes()
        assert digest(content, size) == xxhash.xxh64_intdigest(content)


@pytest.mark.skipif("avx2" not in host_features() or not shutil.which("qemu-x86_64"), reason="needs AVX2 and qemu-user")
def test_a_cpu_that_lacks_features_is_refused_at_model_creation(plain_folder):
    command = ["qemu-x86_64", "-cpu", "Nehalem", plain_folder / "example", DIGITS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "avx, avx2" in done.stderr.partition("features that this machine lacks: ")[2]


@pytest.mark.parametrize(
    "model, cause",
    [
        (export_models.sign_on_numpy, "run only in Python: SIGN"),
        (lambda: api_models.gather("string"), "run only in Python: GATHER"),
    ],
)
def test_what_needs_python_is_refused_and_nothing_is_written(tmp_path, model, cause):
    (tmp_path / "bad.tflite").write_bytes(model())
    with pytest.raises(ValueError, match=f"bad.tflite.*{cause}"):
        export_library([DIGITS, tmp_path / "bad.tflite"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_an_earlier_export_is_replaced(paths, tmp_path):
    (tmp_path / "Makefile").write_text("mine")
    with pytest.raises(ValueError, match="its Makefile would be replaced"):
        export_library([DIGITS], tmp_path)
    for model in (export_models.shared_tensors, api_models.gather):
        export_library([paths[model]], tmp_path / "out")
    assert "shared_tensors" not in (tmp_path / "out/models/models.mk").read_text()


@test_precision.needs_half
def test_half_precision_gives_the_interpreters_bits(tmp_path):
    (path := tmp_path / "dense.tflite").write_bytes(test_precision.dense())
    export_library([path], tmp_path / "library", target=Target.host().name, precision="half")
    with CClient(build_program(tmp_path / "library", "driver", "-O0")) as client:
        client.open(path, threads=2)
        assert_array_equal(client.run(test_precision.X)[0], test_precision.answer_at("half"))
