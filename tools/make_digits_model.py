"""Train the example digit classifier and write it, with some held-out images, to models/.

Needs scikit-learn for its copy of the data. Run from the repository's root: python -m tools.make_digits_model
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from tests.support.builder import ModelBuilder

MODELS = Path(__file__).resolve().parents[1] / "models"
SEED = 0
HELD_OUT = 360
SIDE, WINDOW, CLASSES = 8, 3, 10
FIRST_CHANNELS, SECOND_CHANNELS = 8, 16
FEATURES = (SIDE // 2) ** 2 * SECOND_CHANNELS
EPOCHS, BATCH = 30, 32
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.05, 0.9, 1e-4


class Layer(NamedTuple):
    """An affine map of the last axis. A convolution is one applied to `patches`."""

    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights.T + self.bias

    def gradient(self, x: np.ndarray, error: np.ndarray) -> "Layer":
        error = error.reshape(-1, len(self.bias))
        return Layer(error.T @ x.reshape(len(error), -1), error.sum(axis=0))


def random_layer(rng: np.random.Generator, inputs: int, outputs: int) -> Layer:
    weights = rng.normal(0, np.sqrt(2 / inputs), (outputs, inputs))
    return Layer(weights.astype(np.float32), np.zeros(outputs, np.float32))


def patches(images: np.ndarray) -> np.ndarray:
    """Each pixel's zero-padded window, flattened as rows, columns, channels."""
    margin = (WINDOW // 2, WINDOW // 2)
    padded = np.pad(images, [(0, 0), margin, margin, (0, 0)])
    windows = sliding_window_view(padded, (WINDOW, WINDOW), axis=(1, 2))
    return np.moveaxis(windows, 3, -1).reshape(*images.shape[:3], -1)


def convolution_input_error(layer: Layer, error: np.ndarray) -> np.ndarray:
    """A convolution's transpose is a convolution with the window mirrored and the channels swapped."""
    filters = layer.weights.reshape(len(layer.bias), WINDOW, WINDOW, -1)
    mirrored = filters[:, ::-1, ::-1].transpose(1, 2, 0, 3)
    return patches(error) @ mirrored.reshape(-1, filters.shape[-1])


def gradients(layers: list[Layer], images: np.ndarray, labels: np.ndarray) -> list[Layer]:
    """The gradient of the mean cross-entropy for convolution, convolution, max pooling, dense layer."""
    first, second, dense = layers
    image_patches = patches(images)
    hidden = np.maximum(first(image_patches), 0)
    hidden_patches = patches(hidden)
    cells = np.maximum(second(hidden_patches), 0).reshape(-1, SIDE // 2, 2, SIDE // 2, 2, SECOND_CHANNELS)
    pooled = cells.max(axis=(2, 4), keepdims=True)
    features = pooled.reshape(-1, FEATURES)
    logits = dense(features)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))

    logit_error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(CLASSES, dtype=np.float32)[labels]) / len(labels)
    cell_error = (logit_error @ dense.weights).reshape(pooled.shape) * ((cells == pooled) & (cells > 0))
    second_error = cell_error.reshape(-1, SIDE, SIDE, SECOND_CHANNELS)
    first_error = convolution_input_error(second, second_error) * (hidden > 0)
    return [
        first.gradient(image_patches, first_error),
        second.gradient(hidden_patches, second_error),
        dense.gradient(features, logit_error),
    ]


def train(rng: np.random.Generator, images: np.ndarray, labels: np.ndarray) -> list[Layer]:
    """Stochastic gradient descent with momentum and a linearly falling rate."""
    layers = [
        random_layer(rng, WINDOW * WINDOW, FIRST_CHANNELS),
        random_layer(rng, WINDOW * WINDOW * FIRST_CHANNELS, SECOND_CHANNELS),
        random_layer(rng, FEATURES, CLASSES),
    ]
    parameters = [array for layer in layers for array in layer]
    velocities = [np.zeros_like(array) for array in parameters]
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            slopes = [array for layer in gradients(layers, images[batch], labels[batch]) for array in layer]
            for parameter, velocity, slope in zip(parameters, velocities, slopes, strict=True):
                velocity[...] = MOMENTUM * velocity + slope + WEIGHT_DECAY * parameter
                parameter -= rate * velocity
    return layers


def write_model(layers: list[Layer]) -> bytes:
    b = ModelBuilder("Classifies 8x8 images of handwritten digits")

    def batched(name: str, *shape: int) -> int:
        return b.tensor((1, *shape), signature=(-1, *shape), name=name)

    def parameters(name: str, layer: Layer, *window: int) -> list[int]:
        weights = layer.weights.reshape(len(layer.bias), *window, -1)
        return [b.constant(weights, name=f"{name}/weights"), b.constant(layer.bias, name=f"{name}/bias")]

    *convolutions, dense = layers
    x = b.input((1, SIDE, SIDE, 1), signature=(-1, SIDE, SIDE, 1), name="image")
    for name, layer in zip(["conv1", "conv2"], convolutions, strict=True):
        operands = [x, *parameters(name, layer, WINDOW, WINDOW)]
        x = batched(name, SIDE, SIDE, len(layer.bias))
        b.op("CONV_2D", operands, x, padding="SAME", stride_h=1, stride_w=1, fused_activation_function="RELU")
    pooled = batched("pool", SIDE // 2, SIDE // 2, SECOND_CHANNELS)
    b.op("MAX_POOL_2D", [x], pooled, padding="VALID", stride_h=2, stride_w=2, filter_height=2, filter_width=2)
    flat_shape = b.constant([-1, FEATURES], name="features/shape")
    features = b.op("RESHAPE", [pooled, flat_shape], batched("features", FEATURES), present=False)
    logits = b.op("FULLY_CONNECTED", [features, *parameters("dense", dense)], batched("logits", CLASSES))
    b.output(b.op("SOFTMAX", [logits], batched("probabilities", CLASSES), beta=1.0))
    b.signature()
    return b.build()


def main() -> None:
    digits = load_digits()
    images = (digits.images[..., np.newaxis] / 16).astype(np.float32)
    labels = digits.target
    rng = np.random.default_rng(SEED)
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])
    model = write_model(train(rng, images[training], labels[training]))

    MODELS.mkdir(exist_ok=True)
    (MODELS / "digits.tflite").write_bytes(model)
    samples = held_out[np.unique(labels[held_out], return_index=True)[1]]  # The first of each digit.
    np.savez_compressed(MODELS / "digits_samples.npz", images=images[samples], labels=labels[samples])

    classify = Interpreter(model_content=model).get_signature_runner()
    correct = np.sum(classify(image=images[held_out])["probabilities"].argmax(axis=1) == labels[held_out])
    print(f"LiteRT classifies {correct} of {HELD_OUT} held-out images correctly ({correct / HELD_OUT:.1%})")


if __name__ == "__main__":
    main()
