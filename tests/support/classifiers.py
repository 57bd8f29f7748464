"""Small classifiers of colours, and pictures for them."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.builder import ModelBuilder

COLOURS = ("red", "lime", "blue")


def colour_model(path, *, squash=False, batch=1):
    """Scores each colour by its mean. `squash` adds a TANH, in which a fault can be planted."""
    b = ModelBuilder()
    x = b.input((1, 8, 8, 3), signature=(batch, 8, 8, 3), name="picture")
    means = b.op("MEAN", [x, b.constant([1, 2])], b.tensor((1, 3)))
    if batch == 1:
        means = b.op("RESHAPE", [means, b.constant([1, 3])], b.tensor((1, 3)))
    b.output(b.op("TANH", [means], b.tensor((1, 3))) if squash else means)
    Path(path).write_bytes(b.build())
    return str(path)


def colour_folder(folder):
    """Two pictures in each colour's subfolder, and a blue one that is filed under red."""
    for colour in COLOURS:
        Path(folder, colour).mkdir(parents=True)
        for name in (f"{colour} é.png", f"{colour}2.JPG"):
            Image.new("RGB", (12, 9), colour).save(Path(folder, colour, name))
    Image.new("RGB", (5, 5), "blue").save(Path(folder, "red", "misfiled.png"))
    return str(folder)


def dense_twin(path, *, quantized, spoil=None, names=True, separate_relu=False):
    """Four dense layers with RELU. Of layer `spoil[0]`, the "weights" lose half or the "range" is far too narrow."""
    rng, b = np.random.default_rng(0), ModelBuilder()
    dtype = "int8" if quantized else "float32"
    scale = 1 / 127
    x = b.input((1, 16), dtype, (scale, 0) if quantized else None)
    for layer in range(4):
        weights = rng.uniform(-0.4, 0.5, (16, 16))
        if spoil == (layer, "weights"):
            weights[:, ::2] = 0
        stored = b.constant(np.rint(weights * 250), "int8", (1 / 250, 0)) if quantized else b.constant(weights, dtype)
        scale = (0.1 if spoil == (layer, "range") else 1) * 3 * 1.3**layer / 127
        quant = (scale, 0) if quantized else None
        y = b.tensor((1, 16), dtype, quant, name=f"layer{layer}" if names else f"other{layer}")
        if separate_relu:
            x = b.op("RELU", [b.op("FULLY_CONNECTED", [x, stored, None], b.tensor((1, 16), dtype, quant))], y)
        else:
            x = b.op("FULLY_CONNECTED", [x, stored, None], y, fused_activation_function="RELU")
    b.output(x)
    Path(path).write_bytes(b.build())
    return str(path)
