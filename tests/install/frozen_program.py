"""A program for .ci/check-wheel to freeze with PyInstaller. Its argument is the folder of the digits model."""

import sys

import numpy as np
from tflite_runtime.interpreter import Interpreter, OpResolverType

samples = np.load(f"{sys.argv[1]}/digits_samples.npz")
for resolver in (OpResolverType.AUTO, OpResolverType.BUILTIN_REF):
    interpreter = Interpreter(f"{sys.argv[1]}/digits.tflite", experimental_op_resolver_type=resolver)
    (scores,) = interpreter.get_signature_runner()(image=samples["images"]).values()
    assert np.mean(scores.argmax(axis=1) == samples["labels"]) >= 0.9
print("Compiled." if "llvmlite" in sys.modules else "Started from the cache.")
