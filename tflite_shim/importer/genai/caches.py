"""Updates of the key and value caches, which either pass through the caller or are state of the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.core import AssignVariable, ReadVariable, Variable
from iree_core.compiler.ops.elementwise import Binary
from iree_core.compiler.ops.key_value_cache import AppendEntries, WriteEntries
from iree_core.compiler.ops.movement import Slice
from iree_core.dtypes import F32, I64
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions

# What LiteRT takes for an option that is missing or zero.
_DEFAULT_CAPACITY = 2048
_DEFAULT_LAYERS = 32


def update_external(c: Conversion) -> Sequence[Value]:
    key_cache, value_cache, positions, keys, values = c.inputs(5, outputs=2)
    pairs = (key_cache, keys), (value_cache, values)
    return [c.builder.add(WriteEntries(), cache, entries, positions) for cache, entries in pairs]


def update_internal(c: Conversion) -> Sequence[Value]:
    """A layer's caches serve all signatures. Once they are full, they slide over the latest positions."""
    (positions, keys, values), add = c.inputs(3, outputs=2), c.builder.add
    layer, capacity = _layer_and_capacity(c)
    c.require_rank(keys.type, 4, role="key")
    c.same_shape(keys.shape, values.shape, "the key {} and the value {} differ in shape", keys.type, values.type)
    held = TensorType(F32, (1, capacity, *map(c.static, keys.shape[2:])))
    c.builder.check_size(held)
    for position in range(2):
        declared = c.output_tensor(position).shape
        fits = math.prod(declared) in (0, 1, held.size)
        c.require(fits, "output {} has the shape {}, but the options make a cache of {}", position, declared, held)

    name = f"cache:{layer}:{held.static_shape}"
    origin_variable = Variable(f"{name}:origin", TensorType(I64, (1,)))
    origin, caches = add(ReadVariable(origin_variable)), []
    for role, entries in (("keys", keys), ("values", values)):
        variable = Variable(f"{name}:{role}", held)
        caches.append(add(AppendEntries(), add(ReadVariable(variable)), entries, positions, origin))
        c.builder.add_many(AssignVariable(variable), caches[-1])
    last_slot = c.builder.from_dims([capacity - keys.shape[1]], I64)
    least_origin = add(Binary("sub"), add(Slice.box([0], [1]), positions), last_slot)
    c.builder.add_many(AssignVariable(origin_variable), add(Binary("maximum"), origin, least_origin))
    return caches


def _layer_and_capacity(c: Conversion) -> tuple[int, int]:
    options = CustomOptions(c)
    layer, layers, capacity = (max(options.integer(name), 0) for name in ("layer_index", "num_layers", "kv_cache_max"))
    layers = layers or _DEFAULT_LAYERS
    c.require(layer < layers, "the option layer_index is {}, but there are {} layers", layer, layers)
    return layer, capacity or _DEFAULT_CAPACITY
