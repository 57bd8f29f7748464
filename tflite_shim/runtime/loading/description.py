"""Works out a model's interface from its parsed file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tflite_shim.file.composites import place_of
from tflite_shim.file.constants import packed_values
from tflite_shim.file.dependencies import inputs_behind_intermediates, intermediates, stateful
from tflite_shim.file.records import Model, Subgraph
from tflite_shim.file.state import variable_tensors
from tflite_shim.runtime.loading.interface import Entry, Interface, Signature, TensorInfo


def describe_model(model: Model) -> Interface:
    signatures = {
        each.key: Signature(each.subgraph, dict(sorted(each.inputs.items())), dict(sorted(each.outputs.items())))
        for each in model.signatures
    }
    invoked = sorted({0, *(signature.subgraph for signature in signatures.values())})
    with_state = stateful(model, invoked)
    entries = {index: _describe_entry(model, index, is_stateless=index not in with_state) for index in invoked}
    return Interface(len(model.subgraphs), entries, signatures, _custom_operators(model))


def describe_tensor(subgraph: Subgraph, index: int) -> TensorInfo:
    tensor = subgraph.tensors[index]
    basics = index, tensor.name, tensor.type, tensor.shape, tensor.shape_signature
    has_data = tensor.data is not None
    kind = has_data and index not in subgraph.inputs, tensor.is_variable, has_data
    if (stored := tensor.quantization) is None:
        return TensorInfo(*basics, (), (), 0, 0, *kind)
    if stored.blockwise is None:
        scales, zero_points, block_size = tuple(stored.scales.tolist()), tuple(stored.zero_points.tolist()), 0
    else:
        *holders, block_size = stored.blockwise
        scales, zero_points = (_stored_values(subgraph, holder) for holder in holders)
    return TensorInfo(*basics, scales, zero_points, stored.dimension, block_size, *kind)


def describe_tensors(model: Model, subgraph: int, numbers: Iterable[int]) -> tuple[TensorInfo, ...]:
    """A tensor inside one of the subgraph's composites keeps its inner number."""
    places = ((number, *place_of(number, subgraph)) for number in numbers)
    return tuple(describe_tensor(model.subgraphs[each], index)._replace(number=n) for n, each, index in places)


def _stored_values(subgraph: Subgraph, index: int) -> tuple[Any, ...]:
    values = packed_values(subgraph.tensors[index]) if index >= 0 else None
    return () if values is None or values.dtype.kind not in "fiu" else tuple(values.tolist())


def _describe_entry(model: Model, index: int, *, is_stateless: bool) -> Entry:
    subgraph = model.subgraphs[index]
    return Entry(
        name=f"subgraph{index}" if index else "main",
        subgraph=index,
        tensor_count=len(subgraph.tensors),
        has_intermediates=bool(intermediates(model, index)),
        inputs=describe_tensors(model, index, subgraph.inputs),
        variables=describe_tensors(model, index, variable_tensors(subgraph)),
        outputs=describe_tensors(model, index, subgraph.outputs),
        is_stateless=is_stateless,
        has_reshape=any(operator.name == "RESHAPE" for operator in subgraph.operators),
        kept_inputs=tuple(sorted(inputs_behind_intermediates(model, index))),
    )


def _custom_operators(model: Model) -> tuple[str, ...]:
    return tuple(sorted({each.name for subgraph in model.subgraphs for each in subgraph.operators if each.is_custom}))
