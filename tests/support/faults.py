"""A model, and a fault to plant in the way that it is compiled."""

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.elementwise import Binary
from tests.support.builder import ModelBuilder
from tflite_shim.importer.registry import converters

HOSTILE_NAME = "<script>alert(1)</script>[bold]\x1b[31m"


def three_layers(path):
    """FULLY_CONNECTED, TANH, FULLY_CONNECTED with float16 weights and a dynamic batch."""
    rng, b = np.random.default_rng(0), ModelBuilder()

    def dense(x, name=None):
        weights = b.op("DEQUANTIZE", [b.constant(rng.standard_normal((6, 6)), "float16")], b.tensor((6, 6)))
        return b.op("FULLY_CONNECTED", [x, weights, None], b.tensor((1, 6), name=name))

    x = b.input((1, 6), signature=(-1, 6), name="x:0")
    y = dense(b.op("TANH", [dense(x)], b.tensor((1, 6), name="squashed")), HOSTILE_NAME)
    b.output(y)
    b.signature("predict", {"features": x}, {"scores": y})
    path.write_bytes(b.build())
    return path


def plant_fault(monkeypatch, cache, operator="TANH"):
    """Makes the operator's result 1% too large. `cache` keeps the faulty modules from other tests."""
    honest = converters()[operator]

    def convert(c):
        result = honest.convert(c)
        result = result if isinstance(result, Value) else result[0]
        return c.builder.add(Binary("mul"), result, Value.of(np.array(1.01, np.float32)))

    monkeypatch.setitem(converters(), operator, honest._replace(convert=convert))
    monkeypatch.setenv("TFLITE_SHIM_CACHE", str(cache))
