"""What a caller must know to feed a model. A module carries it, so that no .tflite file has to be parsed."""

from __future__ import annotations

import itertools
import json
from collections.abc import Container, Iterable
from typing import Any

from iree_core.tuples import NamedTuple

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
