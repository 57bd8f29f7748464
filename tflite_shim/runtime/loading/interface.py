"""What a caller must know to feed a model. A module carries it, so that no .tflite file has to be parsed."""

from __future__ import annotations

import itertools
import json
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

from iree_core.tuples import NamedTuple
from tflite_shim.file.composites import place_of
from tflite_shim.file.constants import packed_values
from tflite_shim.file.dependencies import inputs_behind_intermediates, intermediates, stateful
from tflite_shim.file.state import variable_tensors

if TYPE_CHECKING:
    from tflite_shim.file.records import Model, Subgraph

ATTRIBUTE = "tfl.interface"
TARGET_ATTRIBUTE = "tfl.target"
PRECISION_ATTRIBUTE = "tfl.precision"
_VERSION = 1

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
Axes = tuple[tuple[int, ...], ...]


class TensorInfo(NamedTuple):
    number: int  # Its index in the file.
    name: str
    type: str
    shape: Shape
    shape_signature: Shape | None
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    quantized_dimension: int
    block_size: int
    is_constant: bool
    is_variable: bool = False
    has_data: bool = False  # It is a constant, or an input that holds this data until it is set.

    @property
    def dynamic_axes(self) -> set[int]:
        return {axis for axis, dim in enumerate(self.shape_signature or ()) if dim == -1}

    @property
    def has_stand_in(self) -> bool:
        """Whether the file's shape has an extent, usually 1, that only holds the place of an open one."""
        return bool(self.dynamic_axes)


class Entry(NamedTuple):
    """A subgraph that can be invoked. The module's functions for it start with `_tflite_<name>`."""

    name: str
    subgraph: int
    tensor_count: int
    has_intermediates: bool
    inputs: tuple[TensorInfo, ...]
    variables: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    is_stateless: bool = False  # With the next, it decides whether a refused batch may be run sample by sample.
    has_reshape: bool = False
    kept_inputs: tuple[int, ...] = ()  # The indices of those that are needed to work intermediates out.

    @property
    def resizable(self) -> tuple[TensorInfo, ...]:
        """The tensors whose shapes a caller gives, in the module's order."""
        return self.inputs + self.variables


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Interface(NamedTuple):
    subgraph_count: int
    entries: dict[int, Entry]  # By subgraph: the first, and those that signatures name.
    signatures: dict[str, Signature]
    custom_operators: tuple[str, ...]


def describe_model(model: Model) -> Interface:
    signatures = {
        each.key: Signature(each.subgraph, dict(sorted(each.inputs.items())), dict(sorted(each.outputs.items())))
        for each in model.signatures
    }
    invoked = sorted({0, *(signature.subgraph for signature in signatures.values())})
    with_state = stateful(model, invoked)
    entries = {index: _describe_entry(model, index, is_stateless=index not in with_state) for index in invoked}
    return Interface(len(model.subgraphs), entries, signatures, custom_operators(model))


def custom_operators(model: Model) -> tuple[str, ...]:
    return tuple(sorted({each.name for subgraph in model.subgraphs for each in subgraph.operators if each.is_custom}))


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


def variant_name(entry: Entry, number: int) -> str:
    """A module compiled ahead of time may hold several variants of an entry, for different families of shapes."""
    return f"{entry.name}_variant{number}" if number else entry.name


def variant_names(entry: Entry, exports: Container[str]) -> list[str]:
    names = (variant_name(entry, number) for number in itertools.count())
    return list(itertools.takewhile(lambda name: f"_tflite_{name}" in exports, names))


def encode(interface: Interface) -> str:
    count, entries, signatures, custom_operators = interface
    return json.dumps([_VERSION, count, list(entries.values()), signatures, custom_operators])


def decode(text: str) -> Interface:
    try:
        version, *fields = json.loads(text)
        if version != _VERSION:
            raise ValueError(f"its version is {version}, not {_VERSION}")
        subgraph_count, entries, signatures, custom_operators = fields
        return Interface(
            subgraph_count,
            {entry.subgraph: entry for entry in map(_decode_entry, entries)},
            {key: Signature(*signature) for key, signature in signatures.items()},
            tuple(custom_operators),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"The module's description of its inputs and outputs cannot be read: {error}") from None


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


def _decode_entry(fields: list[Any]) -> Entry:
    entry = Entry(*fields)
    return entry._replace(
        inputs=_decode_tensors(entry.inputs),
        variables=_decode_tensors(entry.variables),
        outputs=_decode_tensors(entry.outputs),
        kept_inputs=tuple(entry.kept_inputs),
    )


def _decode_tensors(tensors: Iterable[Iterable[Any]]) -> tuple[TensorInfo, ...]:
    return tuple([TensorInfo(*map(_frozen, fields)) for fields in tensors])


def _frozen(field: Any) -> Any:
    return tuple(field) if isinstance(field, list) else field
