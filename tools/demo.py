"""Classifies handwritten digits one at a time and as a batch, then checks the model against TFLite."""

import sys
from pathlib import Path

import numpy as np

from tflite_shim import Interpreter
from tflite_shim.commands.cli import main

MODELS = Path(__file__).resolve().parent.parent / "models"


def classify(interpreter: Interpreter, images: np.ndarray) -> np.ndarray:
    image, probabilities = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    interpreter.resize_tensor_input(image["index"], images.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(image["index"], images)
    interpreter.invoke()
    return interpreter.get_tensor(probabilities["index"])


def demo() -> int:
    samples, model = np.load(MODELS / "digits_samples.npz"), MODELS / "digits.tflite"
    images, labels = samples["images"], samples["labels"]
    interpreter = Interpreter(model)
    print(f"One image of a {labels[0]} is read as {classify(interpreter, images[:1]).argmax()}.")
    print(f"\nResized to a batch of {len(images)}:")
    for label, probabilities in zip(labels, classify(interpreter, images), strict=True):
        print(f"  {label} is read as {probabilities.argmax()} ({probabilities.max():.0%})")
    arguments = ["--shape", "32,8,8,1", "--shape", "1,8,8,1"]
    print(f"\n$ tflite-shim compare models/{model.name} {' '.join(arguments)}")
    return main(["compare", str(model), *arguments])


if __name__ == "__main__":
    sys.exit(demo())
