"""A mixture of experts: each token passes through a few of many gated feed-forward blocks, whose results are mixed."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.elementwise import Binary, Compare, Select, Unary
from iree_core.compiler.ops.experts import ExpertProduct
from iree_core.compiler.ops.indexing import Gather
from iree_core.compiler.ops.reduction import Reduce
from iree_core.dtypes import BOOL, F32, I8, I32, NIBBLES, Array, unpack_nibbles
from iree_core.tuples import NamedTuple
from tflite_shim.file.constants import constant_array
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions

_ACTIVATIONS = ("gelu", "gelu_tanh", "silu")
_STORED_TYPES = {"fp32": ("FLOAT32",), "int8": ("INT8",), "int4": ("INT4", "INT8")}  # int4 in INT8 is two to a byte.
_FIRST_WEIGHTS = 3  # After the tokens, the weights of their routes and the routes' experts.


class _Layer(NamedTuple):
    experts: int
    routes: int  # Of each token.
    width: int
    hidden_width: int
    weight_type: str
    activation: str


def mixture(c: Conversion) -> Value:
    layer, add = _read_layer(c), c.builder.add
    per_matrix = 1 if layer.weight_type == "fp32" else 2  # Scales follow their weights.
    gate_input, up_input, down_input, last_input = (_FIRST_WEIGHTS + per_matrix * n for n in range(4))
    c.expect(last_input + 1)
    tokens, shares, chosen = _routes(c, layer)

    inward = ExpertProduct(layer.routes)
    up = add(inward, tokens, chosen, *_matrices(c, layer, up_input, layer.hidden_width, layer.width))
    gate = add(inward, tokens, chosen, *_matrices(c, layer, gate_input, layer.hidden_width, layer.width))
    if layer.activation == "silu":
        gate = add(Binary("mul"), gate, add(Unary("logistic"), gate))
    else:
        gate = add(Unary(layer.activation), gate)
    hidden = add(Binary("mul"), gate, up)
    results = add(ExpertProduct(1), hidden, chosen, *_matrices(c, layer, down_input, layer.width, layer.hidden_width))

    expert_scales = _constant(c, last_input, ("FLOAT32",), "scales of the experts")
    c.require(expert_scales.size == layer.experts, "{} experts have {} scales", layer.experts, expert_scales.size)
    shares = add(Binary("mul"), shares, add(Gather(0), Value.of(expert_scales), chosen))
    weighted = add(Binary("mul"), results, c.builder.reshape(shares, (shares.size, 1)))
    by_token = c.builder.reshape(weighted, (tokens.shape[0], layer.routes, layer.width))
    return c.builder.reshape(add(Reduce("sum", (1,)), by_token), c.input(0).shape)


def _read_layer(c: Conversion) -> _Layer:
    options = CustomOptions(c)
    sizes = map(options.positive, ("num_experts", "num_active_experts", "model_dim", "hidden_dim"))
    weight_type = options.choice("weight_type", tuple(_STORED_TYPES))
    activation = options.choice("activation", _ACTIVATIONS) if options.has("activation") else "gelu"
    layer = _Layer._make((*sizes, weight_type, activation))
    c.require(layer.routes <= layer.experts, "{} of {} experts cannot be active", layer.routes, layer.experts)
    return layer


def _routes(c: Conversion, layer: _Layer) -> tuple[Value, Value, Value]:
    """The tokens as rows, and the share and the expert of each route. A negative index counts from the end."""
    add, (x, shares, indices) = c.builder.add, map(c.input, range(_FIRST_WEIGHTS))
    c.require_dtype(shares.type, F32, role="tensor of top weights")
    c.require_dtype(indices.type, I32, role="tensor of top indices")
    c.require(dims.equal(x.size % layer.width, 0), "the input {} does not divide into rows of {}", x.type, layer.width)
    count = x.size // layer.width
    for value in (shares, indices):
        problem = "{} does not hold {} routes for each token of {}"
        c.require(dims.equal(value.size, count * layer.routes), problem, value.type, layer.routes, x.type)
    shares, indices = (c.builder.reshape(value, (count * layer.routes,)) for value in (shares, indices))
    is_negative = add(Compare("less"), indices, Value.of(np.zeros((), I32)), element=Element(BOOL))
    from_end = add(Binary("add"), indices, Value.of(np.array(layer.experts, I32)))
    chosen = add(Select(), is_negative, from_end, indices, element=Element(I32))
    return c.builder.reshape(x, (count, layer.width)), shares, chosen


def _matrices(c: Conversion, layer: _Layer, position: int, columns: int, depth: int) -> tuple[Value, Value | None]:
    """The weights of one product as the file stores them, and their scales. Only the sizes of the tensors count."""
    weights = _constant(c, position, _STORED_TYPES[layer.weight_type], "weights")
    rows, stored = columns * layer.experts, c.input_tensor(position)
    wanted = (rows * depth + 1) // 2 if (layer.weight_type, stored.type) == ("int4", "INT8") else rows * depth
    problem = "input {} has the shape {}, but the options call for {} elements"
    c.require(math.prod(stored.shape) == wanted, problem, position, stored.shape, wanted)
    if layer.weight_type == "int4":
        weights = weights.view(NIBBLES)
        if depth % 2:  # Rows do not start at whole bytes.
            weights = unpack_nibbles(weights)[: rows * depth]
    matrices = Value.of(weights.reshape(columns, layer.experts, -1))
    if layer.weight_type == "fp32":
        return matrices, None
    scales = _constant(c, position + 1, ("FLOAT32",), "scales")
    problem = "input {} has {} scales, expected a multiple of {}"
    c.require(scales.size > 0 and scales.size % rows == 0, problem, position + 1, scales.size, rows)
    return matrices, Value.of(_in_equal_blocks(scales.reshape(columns, layer.experts, -1), depth))


def _in_equal_blocks(scales: Array, depth: int) -> Array:
    """Where the blocks do not divide a row, the file's last one takes the rest."""
    blocks = scales.shape[-1]
    if depth % blocks == 0:
        return scales
    size = max(depth // blocks, 1)
    starts = np.arange(0, depth, math.gcd(size, depth))
    return np.asarray(scales[..., np.minimum(starts // size, blocks - 1)])


def _constant(c: Conversion, position: int, types: tuple[str, ...], role: str) -> Array:
    """Flat, without a copy, and whatever quantisation the tensor declares. int4 stays two to a byte."""
    tensor = c.input_tensor(position)
    problem = "input {}, the {}, has type {}, expected {}"
    c.require(tensor.type in types, problem, position, role, tensor.type.lower(), " or ".join(types).lower())
    if tensor.data is None or tensor.sparsity or c.operator.inputs[position] in c.scope.subgraph.inputs:
        c.fail("input {}, the {}, must be a dense constant", position, role)
    if tensor.type == "INT4":
        return np.frombuffer(tensor.data, I8, (math.prod(tensor.shape) + 1) // 2)
    return np.asarray(constant_array(tensor)).reshape(-1)
