"""StableHLO's padding, window reduction, gather and scatter, and the builtins that are special cases of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.elementwise import Unary
from iree_core.compiler.ops.movement import Pad, Slice, Transpose
from iree_core.compiler.ops.stablehlo import GatherWindows, ReduceWindow, ScatterWindows
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output, scalar, vector
from tflite_shim.importer.registry import converter

_WINDOW_TYPES = "float32 float64 int8 uint8 int16 int32 int64 bool"
_SCATTER_TYPES = "float16 float32 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
_FUNCTIONS = {
    "ADD": "add",
    "MUL": "mul",
    "MINIMUM": "minimum",
    "MAXIMUM": "maximum",
    "ALL": "logical_and",
    "ANY": "logical_or",
}
_ARITHMETIC_BODIES = {
    "STABLEHLO_ADD": "add",
    "STABLEHLO_MULTIPLY": "mul",
    "STABLEHLO_MINIMUM": "minimum",
    "STABLEHLO_MAXIMUM": "maximum",
    **{name: name.lower() for name in ("ADD", "MUL", "MINIMUM", "MAXIMUM")},
}
_SCATTER_BODIES = {**_ARITHMETIC_BODIES, "": "replace", "SUB": "sub", "LOGICAL_AND": "minimum", "LOGICAL_OR": "maximum"}
_WINDOW_BODIES = {
    **_ARITHMETIC_BODIES,
    "LOGICAL_AND": "logical_and",
    "LOGICAL_OR": "logical_or",
    "STABLEHLO_AND": "logical_and",
}


@converter("DILATE")
def dilate(c: Conversion) -> Value:
    x, factors, value = c.inputs(3)
    return as_output(c, _dilated(c, x, scalar(c, value, "padding value"), vector(c, factors, "dilations")))


@converter("STABLEHLO_PAD")
def pad(c: Conversion) -> Value:
    (x, value), options = c.inputs(2), c.options
    factors = [gap + 1 for gap in options.interior_padding]
    value = scalar(c, value, "padding value")
    return as_output(c, _spread(c, x, value, factors, options.edge_padding_low, options.edge_padding_high))


@converter("REDUCE_WINDOW", types=_WINDOW_TYPES)
def reduce_window(c: Conversion) -> Sequence[Value]:
    x, initial, *window = c.inputs(5)
    function = c.options.reduce_function
    c.require(function in _FUNCTIONS, "the reduction function is {}", function)
    sizes, strides, dilations = (tuple(map(c.static, vector(c, operand, "window"))) for operand in window)
    op = ReduceWindow(_FUNCTIONS[function], sizes, strides, dilations)
    return c.finish(op, x, scalar(c, initial, "initial value"))


@converter("STABLEHLO_REDUCE_WINDOW", types=_WINDOW_TYPES)
def stablehlo_reduce_window(c: Conversion) -> Sequence[Value]:
    (x, initial), options = c.inputs(2), c.options
    initial, ones, padding = scalar(c, initial, "initial value"), (1,) * x.rank, options.padding or (0, 0) * x.rank
    padded = _spread(c, x, initial, options.base_dilations or ones, padding[::2], padding[1::2])
    combine = _body(c, options.body_subgraph_index, _WINDOW_BODIES)
    op = ReduceWindow(
        combine, options.window_dimensions, options.window_strides or ones, options.window_dilations or ones
    )
    return c.finish(op, padded, initial)


@converter("STABLEHLO_GATHER")
def gather(c: Conversion) -> Value:
    (x, indices), options = c.inputs(2), c.options
    indices = _starts_last(c, indices)
    windows = c.builder.add(GatherWindows(options.start_index_map, options.slice_sizes), x, indices)
    kept = [size for axis, size in enumerate(options.slice_sizes) if axis not in options.collapsed_slice_dims]
    collapsed = c.builder.reshape(windows, (*indices.shape[:-1], *kept))
    axes = range(collapsed.rank)
    offset_axes = [axis for axis in axes if axis in options.offset_dims]
    c.require(len(offset_axes) == len(kept), "the offset axes {} do not match slices of {}", options.offset_dims, kept)
    targets = [axis for axis in axes if axis not in offset_axes] + offset_axes
    return as_output(c, c.builder.add(Transpose(tuple(map(targets.index, axes))), collapsed))


@converter("STABLEHLO_SCATTER", types=_SCATTER_TYPES)
def scatter(c: Conversion) -> Sequence[Value]:
    (x, indices, updates), options = c.inputs(3), c.options
    combine = _body(c, options.update_computation_subgraph_index, _SCATTER_BODIES)
    if combine == "sub":
        c.require(updates.dtype.kind in "fi", "cannot subtract {}", updates.type)
        combine, updates = "add", c.builder.add(Unary("neg"), updates)
    op = ScatterWindows(
        combine=combine,
        indexed_axes=options.scatter_dims_to_operand_dims,
        window_axes=options.update_window_dims,
        inserted_axes=options.inserted_window_dims,
    )
    return c.finish(op, x, _starts_last(c, indices), updates)


def _dilated(c: Conversion, x: Value, value: Value, factors: Sequence[Dim]) -> Value:
    """Along each axis, pads every element on its own, and drops the padding after the last."""
    is_valid = len(factors) == x.rank and dims.all_of(*(dims.at_most(1, factor) for factor in factors))
    c.require(is_valid, "the dilations are {}, expected a positive one for each axis of {}", factors, x.type)
    for axis, factor in enumerate(factors):
        if factor == 1 or x.shape[axis] == 1:
            continue
        outer, extent, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        rows = c.builder.reshape(x, (dims.product(outer) * extent, 1, dims.product(inner)))
        padded = c.builder.add(Pad(((0, 0), (0, factor - 1), (0, 0))), rows, value)
        crop = Slice.box([0] * x.rank, (*outer, dims.maximum((extent - 1) * factor + 1, 0), *inner))
        x = c.builder.add(crop, c.builder.reshape(padded, (*outer, extent * factor, *inner)))
    return x


def _spread(
    c: Conversion, x: Value, value: Value, factors: Sequence[int], before: Sequence[int], after: Sequence[int]
) -> Value:
    """Dilates, and then pads the edges, or crops them by negative amounts."""
    c.require(len(before) == len(after) == x.rank, "the paddings {} and {} do not match {}", before, after, x.type)
    x = _dilated(c, x, value, factors)
    edges = list(zip(before, after, strict=True))
    sizes = [extent + low + high for extent, (low, high) in zip(x.shape, edges, strict=True)]
    x = c.builder.add(Pad(tuple((max(low, 0), max(high, 0)) for low, high in edges)), x, value)
    return c.builder.add(Slice.box([max(-low, 0) for low in before], sizes), x)


def _starts_last(c: Conversion, indices: Value) -> Value:
    """The indices with the axis that holds each vector of starts moved to the end."""
    axis = c.options.index_vector_dim
    c.require(0 <= axis <= indices.rank, "the index vector axis {} is out of range for {}", axis, indices.type)
    if axis == indices.rank:
        return c.builder.reshape(indices, (*indices.shape, 1))
    return c.builder.add(Transpose((*range(axis), *range(axis + 1, indices.rank), axis)), indices)


def _body(c: Conversion, index: int, known: Mapping[str, str]) -> str:
    """What a subgraph of at most one operator computes."""
    subgraphs = c.scope.entry_scope.model.subgraphs
    c.require(0 <= index < len(subgraphs), "there is no subgraph {}", index)
    names = " ".join(operator.name for operator in subgraphs[index].operators)
    c.require(names in known, "the body is [{}], expected one of {}", names, list(known))
    for operator in subgraphs[index].operators:
        given, taken = subgraphs[index].inputs, operator.inputs
        is_plain = getattr(operator.options, "fused_activation_function", "NONE") == "NONE"
        combines = taken == given or (taken == given[::-1] and operator.name != "SUB")
        c.require(is_plain and combines, "the body does more than combine its two arguments")
    return known[names]
