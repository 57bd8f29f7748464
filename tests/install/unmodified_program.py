"""A program that was written for TFLite, for .ci/check-wheel to run wherever it has installed us.

Its arguments are the modules to take `Interpreter` from, each of which must be ours. If numba is installed, it
compiles before and after we do, on the same LLVM.
"""

import importlib
import importlib.metadata
import importlib.util
import multiprocessing
import platform
import sys
from pathlib import Path

import numpy as np

MODELS = Path(__file__).parents[2] / "models"


def classify(module):
    interpreter_type = importlib.import_module(module).Interpreter
    assert interpreter_type.__module__ == "tflite_shim.interpreter", interpreter_type
    assert not Path(sys.modules["tflite_shim"].__file__).parent.samefile(MODELS.parent / "tflite_shim")
    samples = np.load(MODELS / "digits_samples.npz")
    runner = interpreter_type(str(MODELS / "digits.tflite"), num_threads=2).get_signature_runner()
    (scores,) = runner(image=samples["images"]).values()
    accuracy = np.mean(scores.argmax(axis=1) == samples["labels"])
    assert accuracy >= 0.9, accuracy


def use_numba():
    if importlib.util.find_spec("numba"):
        import numba

        assert numba.njit(lambda values: (values * values).sum())(np.arange(4.0)) == 14


if __name__ == "__main__":
    use_numba()
    classify(sys.argv[1])
    use_numba()
    for name in sys.argv[2:]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(classify, [name])
    print(f"Classified on {platform.machine()}, with llvmlite {importlib.metadata.version('llvmlite')}.")
