"""The time and memory of a new process, from launch to its first result."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from tflite_shim.commands.measurement.driver import Invocation, model_source
from tflite_shim.commands.measurement.oracle import child_environment

_RUNS = 3

# It imports next to nothing of ours unless we are the module under test.
_FIRST_RESULT = """
import importlib, pickle, sys
module, source, threads, signature, inputs, needs_genai = pickle.load(sys.stdin.buffer)
api = importlib.import_module(module)
if needs_genai:
    registerer = importlib.import_module(api.__package__ + ".pywrap_genai_ops").GenAIOpsRegisterer
    interpreter = api.InterpreterWithCustomOps([registerer], **source, num_threads=threads)
else:
    interpreter = api.Interpreter(**source, num_threads=threads)
if signature:
    interpreter.get_signature_runner(signature)(**inputs)
else:
    for index, value in inputs.items():
        if value.ndim:  # On AArch64, LiteRT crashes when it resizes to a scalar.
            interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in inputs.items():
        interpreter.set_tensor(index, value)
    interpreter.invoke()
from iree_core.system.usage import peak_resident_bytes
print(peak_resident_bytes())
"""


@dataclass(frozen=True)
class Startup:
    """`first_ms` is a start with an empty cache, which includes compiling."""

    first_ms: float
    warm_ms: float
    peak_mib: float


def measure_startup(
    module: str, path: str, threads: int, invocation: Invocation, *, needs_genai: bool = False
) -> Startup:
    """The warm figures are the best of a few runs."""
    request = pickle.dumps(
        (module, model_source(module, path), threads, invocation.signature, invocation.inputs, needs_genai)
    )
    with tempfile.TemporaryDirectory() as cache:
        (first, _), *warm = [_launch(request, cache) for _ in range(1 + _RUNS)]
    return Startup(first, min(ms for ms, _ in warm), min(mib for _, mib in warm))


def _launch(request: bytes, cache: str) -> tuple[float, float]:
    start, environment = time.perf_counter(), child_environment(TFLITE_SHIM_CACHE=cache)
    done = subprocess.run([sys.executable, "-c", _FIRST_RESULT], input=request, capture_output=True, env=environment)
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"a new process could not run the model: {last_words or done.returncode}")
    return (time.perf_counter() - start) * 1e3, int(done.stdout.split()[-1]) / 2**20
