"""The attributes of a Flex operator, whose options are a FlexBuffer of its name and TensorFlow's `NodeDef`.

If the converter stored it as a plain custom operator, they are a FlexBuffer map, which lacks shapes and empty lists.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from iree_core.protobuf import TENSORFLOW_TYPES, Message, read_shape
from iree_core.tuples import NamedTuple
from tflite_shim.file.flexbuffer import read_flexbuffer
from tflite_shim.file.schema import ENUMS

_NODE_NAME, _NODE_ATTRIBUTE = 1, 5
_KEY, _VALUE = 1, 2
_LIST = 1
_NOT_IN_NUMPY = ("bfloat16", "resource", "variant")
_KINDS_IN_MAPS = {bytes: "string", str: "string", int: "integer", float: "float", bool: "bool"}
_TENSORFLOW_NUMBERS = {name.upper(): number for number, name in TENSORFLOW_TYPES.items()}

TYPE_ATTRIBUTE = re.compile(r"T(?!runcate)\w*|U|SrcT|DstT|Index|dt|out_idx|(\w+_)?d?types?")
"""The names of the attributes that state the types of operands and results."""


class Attribute(NamedTuple):
    kind: str  # That of a list's items, or "" if it has none.
    value: Any
    is_list: bool = False


class NodeDef(NamedTuple):
    name: bytes
    attributes: dict[str, Attribute]


class _Kind(NamedTuple):
    name: str
    field: int
    field_in_list: int
    read: Callable[[Message, int], list[Any]]


_KINDS = (
    _Kind("string", 2, 2, Message.strings),
    _Kind("integer", 3, 3, Message.integers),
    _Kind("float", 4, 4, lambda message, field: message.fixed(field, "<f4").tolist()),
    _Kind("bool", 5, 5, lambda message, field: list(map(bool, message.integers(field)))),
    _Kind("type", 6, 6, Message.integers),
    _Kind("shape", 7, 7, lambda message, field: list(map(read_shape, message.messages(field)))),
    _Kind("tensor", 8, 8, Message.strings),  # This and the next stay serialised.
    _Kind("function", 10, 9, Message.strings),
)


def read_node_def(options: bytes) -> NodeDef:
    """Raises ValueError if the options are damaged."""
    if not options:
        return NodeDef(b"", {})
    stored = read_flexbuffer(options, text=False)
    if isinstance(stored, dict):
        return NodeDef(b"", {name: _attribute_in_map(name, value) for name, value in stored.items()})
    if not isinstance(stored, list) or len(stored) != 2 or not isinstance(stored[1], bytes):
        raise ValueError("they are not a name and a NodeDef")
    node = Message(stored[1])
    entries = node.messages(_NODE_ATTRIBUTE)
    attributes = {entry.string(_KEY).decode(errors="replace"): _attribute(entry.message(_VALUE)) for entry in entries}
    return NodeDef(node.string(_NODE_NAME), attributes)


def plain_attributes(options: bytes) -> dict[str, Any]:
    """As an operator written in Python gets them."""
    return {name: _plain(attribute) for name, attribute in read_node_def(options).attributes.items()}


def _attribute(value: Message) -> Attribute:
    is_list = _LIST in value
    source = value.message(_LIST) if is_list else value
    for kind in _KINDS:
        if items := kind.read(source, kind.field_in_list if is_list else kind.field):
            return Attribute(kind.name, items if is_list else items[-1], is_list)
    return Attribute("", [] if is_list else None, is_list)


def _attribute_in_map(name: str, value: Any) -> Attribute:
    is_list = isinstance(value, list)
    items = value if is_list else [value]
    kinds = {_KINDS_IN_MAPS.get(type(item)) for item in items} or {""}
    if len(kinds) > 1 or (kind := kinds.pop()) is None:
        raise ValueError(f"{name!r} is no number, flag or string, nor a list of one of them")
    if kind == "integer" and TYPE_ATTRIBUTE.fullmatch(name):
        names = dict(enumerate(ENUMS["TensorType"][1]))
        kind, items = "type", [_TENSORFLOW_NUMBERS.get(names.get(item, ""), 0) for item in items]
    items = [item.encode() if isinstance(item, str) else item for item in items]
    return Attribute(kind, items if is_list else items[0], is_list)


def _plain(attribute: Attribute) -> Any:
    def item(value: Any) -> Any:
        if attribute.kind == "shape":
            return value or ()
        return _scalar_type(value) if attribute.kind == "type" else value

    return list(map(item, attribute.value)) if attribute.is_list else item(attribute.value)


def _scalar_type(number: int) -> Any:
    name = TENSORFLOW_TYPES.get(number)
    if name is None or name in _NOT_IN_NUMPY:
        return number
    return np.bytes_ if name == "string" else np.dtype(name).type
