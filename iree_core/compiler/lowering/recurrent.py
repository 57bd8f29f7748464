"""LSTM, RNN and SVDF layers with constant weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.recurrent import cells
from iree_core.compiler.kernels.recurrent.cells import Cell, FloatLstmCell, IntegerLstmCell, PlainCell
from iree_core.compiler.kernels.recurrent.matrix import ROOM
from iree_core.compiler.kernels.recurrent.recurrence import Recurrence, Walk
from iree_core.compiler.kernels.recurrent.svdf import FilterMemory
from iree_core.compiler.lowering.recurrent_products import Part, constant, even_share, pack, project_inputs, rescaling
from iree_core.compiler.lowering.site import Site, lowering, named, numbered
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.recurrent import Lstm, Rnn, Sequential, Svdf
from iree_core.dtypes import F32, I8, I16, I32, Array, DType
from iree_core.vmla.recurrent import (
    GATE_FRACTION_BITS,
    Gate,
    binary_exponent,
    clip_range,
    gates_of,
    hidden_factor,
    least_variance,
    product_factor,
)
from iree_core.vmla.types import Quantization

_MOST_SEQUENCES = 4  # That share one walk through the weights.


@lowering(Rnn)
def lower_rnn(site: Site, node: Node, op: Rnn) -> bool:
    weights: Sequence[Any] = node.inputs[3:]
    gates: list[Gate[Value]] = gates_of(weights)
    if not _are_packable(weights) or gates[0].recurrent.rank == 1:
        return False
    cell = PlainCell(len(constant(gates[0].bias)), op.activation)
    _walk(site, node, op, cell, gates, passes=op.passes)
    return True


@lowering(Lstm)
def lower_lstm(site: Site, node: Node, op: Lstm) -> bool:
    operands: Sequence[Any] = node.inputs
    x, _, hidden, _, projection, projection_bias, *weights = operands
    gates: list[Gate[Value]] = gates_of(weights)
    has_narrow_gates = len(op.intermediates) > len(gates) + 1
    if not _are_packable(operands[4:]) or has_narrow_gates or any(gate.recurrent.rank == 1 for gate in gates):
        return False
    first = gates[0]
    structure = len(constant(first.bias)), len(gates) == 3, first.peephole is not None, first.norm is not None
    cell: Cell
    if x.dtype == F32:
        cell, unprojected = FloatLstmCell(*structure, op.activation, op.cell_clip, op.projection_clip), x.type
    else:
        # Before a projection, LiteRT negates the zero point.
        scale, zero_point = op.intermediates[-1].scale, op.intermediates[-1].zero_point * (-1 if projection else 1)
        unprojected = replace(x.type, quant=Quantization((scale,), (zero_point,)))
        cell = _integer_cell(node, op, gates, structure, unprojected)
    last = (unprojected, Part(projection, projection_bias, hidden.type.scale)) if projection else None
    _walk(site, node, op, cell, gates, scales=[quant.scale for quant in op.intermediates], projection=last)
    return True


def _integer_cell(
    node: Node, op: Lstm, gates: Sequence[Gate[Value]], structure: tuple[int, bool, bool, bool], unprojected: TensorType
) -> IntegerLstmCell:
    output, hidden, cell = (value.type for value in node.outputs)
    exponent = binary_exponent(cell.scale) or 0
    peepholes = [
        product_factor(2.0**exponent, gate.peephole.type.scale if gate.peephole else 0.0, quant.scale)
        for gate, quant in zip(gates, op.intermediates, strict=False)
    ]
    norms = [gate.norm.type.scale for gate in gates if gate.norm]
    return IntegerLstmCell(
        *structure,
        cell_integer_bits=15 + exponent,
        cell_range=_pushed_range(clip_range(op.cell_clip, cell.scale, 16)),
        peephole_factors=tuple(map(rescaling, peepholes)) if gates[0].peephole else (),
        norm_factors=tuple(rescaling(scale * 2**GATE_FRACTION_BITS) for scale in norms),
        least_variances=tuple(Pushed(least_variance(scale)) for scale in norms),
        output_factor=rescaling(hidden_factor(unprojected.scale)),
        output_zero_point=Pushed(unprojected.zero_point),
        projection_zero_point=Pushed(hidden.zero_point),
        projection_range=_pushed_range(clip_range(op.projection_clip, output.scale, 8)),
    )


@lowering(Svdf)
def lower_svdf(site: Site, node: Node, op: Svdf) -> bool:
    operands: Sequence[Any] = node.inputs
    x, memory, features, taps, bias = operands
    if not _are_packable(operands[2:]):
        return False
    (filters, length), result, is_integer = constant(taps).shape, node.output.type, x.dtype == I8
    units = filters // op.rank
    sums = project_inputs(site, [(x, [Part(features, None, memory.type.scale)])], op.asymmetric)
    factor = rescaling(product_factor(memory.type.scale, taps.type.scale, result.scale)) if is_integer else None
    kernel = FilterMemory(
        units=Pushed(units),
        rank=op.rank,
        taps=length,
        pitch=Pushed(sums.pitch),
        activation=op.activation,
        rescaling=factor,
        zero_point=Pushed(result.zero_point),
        memory_dtype=memory.dtype,
        memory_zero_point=memory.type.zero_point if memory.dtype == I8 else 0,
    )
    weights = constant(taps).astype(I16) if is_integer else _as_stored(taps)
    site.dispatch(
        kernel,
        (x.shape[0],),
        reads={
            "features": sums.view,
            "memory": memory,
            "taps": site.constant(weights),
            "bias": bias or site.constant(np.zeros(units, I32)),
        },
        writes=named("result new_memory", node.outputs),
        scratch=units * I32.itemsize + ROOM,
        multiply_adds=memory.size,
    )
    return True


def _are_packable(weights: Sequence[Value | None]) -> bool:
    return all(value.constant is not None and value.size != 0 for value in weights if value)


def _pushed_range(bounds: tuple[int, int]) -> tuple[Pushed, Pushed]:
    return Pushed(bounds[0]), Pushed(bounds[1])


def _as_stored(weights: Value) -> Array:
    """Weights that are applied element by element are never multiplied as int8."""
    return constant(weights) * np.float32(weights.type.scale) if weights.dtype == I8 else constant(weights)


def _walk(
    site: Site,
    node: Node,
    op: Sequential,
    cell: Cell,
    gates: Sequence[Gate[Value]],
    scales: Sequence[float] = (),
    projection: tuple[TensorType, Part] | None = None,
    passes: Dim = 1,
) -> None:
    """`scales` are those of the sums of an integer layer's gates."""
    operands: Sequence[Any] = node.inputs
    x, aux, *state = operands[: 1 + len(node.outputs)]
    steps, batch = op.steps_and_batch(x.shape)
    rows = even_share(batch, _MOST_SEQUENCES) if isinstance(batch, int) else 1
    scaled = list(zip(gates, scales or [1.0] * len(gates), strict=False))

    recurrent = pack(
        site, state[0].type, [Part(gate.recurrent, None, scale) for gate, scale in scaled], rows, op.asymmetric
    )
    last = projection and pack(site, projection[0], [projection[1]], rows, op.asymmetric)
    matrices = [recurrent, last] if last else [recurrent]
    terms = [(x, [Part(gate.input, None if gate.norm else gate.bias, scale) for gate, scale in scaled])]
    terms += [(aux, [Part(gate.aux) for gate in gates if gate.aux])] if aux else []
    sums = project_inputs(site, terms, op.asymmetric, recurrent.columns)

    step_stride, sequence_stride = (batch, 1) if op.time_major else (1, steps)
    first, step_stride = ((steps - 1) * step_stride, -step_stride) if op.reverse else (0, step_stride)
    kernel = Recurrence(
        cell,
        recurrent.matrix,
        last.matrix if last else None,
        width=recurrent.depth,
        columns=max(packed.columns for packed in matrices),
        pitch=Pushed(sums.pitch),
        walk=Walk(
            sequences=Pushed(batch),
            steps=Pushed(steps),
            first=Pushed(first),
            step_stride=Pushed(step_stride),
            sequence_stride=Pushed(sequence_stride),
            passes=passes,
        ),
    )
    products = passes * steps * batch
    site.dispatch(
        kernel,
        (dims.ceil_div(batch, rows),),
        reads={
            "input_sums": sums.view,
            "weights": recurrent.view,
            "projection": matrices[-1].view,
            "vectors": site.constant(_vectors(gates, recurrent.matrix.form.vectors)),
            **numbered("state", state),
        },
        writes={"result": node.outputs[0], **numbered("new_state", node.outputs[1:])},
        scratch=kernel.scratch_bytes + max(packed.staged_bytes for packed in matrices),
        multiply_adds=products * sum(packed.depth * packed.columns for packed in matrices),
        cost=Work(*map(dims.total, zip(*(packed.work_of(products) for packed in matrices), strict=True))),
    )


def _vectors(gates: Sequence[Gate[Value]], dtype: DType) -> Array:
    vectors = np.zeros((len(gates), cells.VECTORS_PER_GATE, len(constant(gates[0].bias))), dtype)
    for gate, rows in zip(gates, vectors, strict=True):
        if gate.peephole:
            rows[cells.PEEPHOLE] = _as_stored(gate.peephole)
        if gate.norm:
            rows[cells.NORM_SCALE], rows[cells.NORM_BIAS] = constant(gate.norm), constant(gate.bias)
    return vectors
