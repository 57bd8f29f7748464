from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

MODELS = Path(__file__).resolve().parents[1] / "models"


def test_the_example_model_classifies_its_samples_in_one_batch():
    interpreter = Interpreter(str(MODELS / "digits.tflite"))
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [-1, 8, 8, 1]
    with np.load(MODELS / "digits_samples.npz") as samples:
        probabilities = interpreter.get_signature_runner()(image=samples["images"])["probabilities"]
        assert np.sum(probabilities.argmax(axis=1) == samples["labels"]) >= 9
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
