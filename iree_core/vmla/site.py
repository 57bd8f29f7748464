"""The description of one kernel call, which a module stores as JSON.

Dims that are known only at run time are numbered; the caller passes their values with each call.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from iree_core.dtypes import Array, dtype_name, dtype_named
from iree_core.errors import Origin
from iree_core.tuples import NamedTuple
from iree_core.vmla.call import Call
from iree_core.vmla.types import OMITTED, ArrayType, Quantization


class RunTimeDim(NamedTuple):
    number: int


class ResolvedCall(NamedTuple):
    call: Call
    offsets: list[int]  # Of the operands, in bytes.
    attributes: dict[str, Any]


class CallSite:
    """The ref type `vmla.site`.

    Each operand is None or (dtype, shape, quantisation, byte offset) and each result (dtype, shape, quantisation).
    `reveals` lists the (result, axis) of the dims that the kernel decides, `failure` ends its error messages, and
    `label` names it in a profile.
    """

    def __init__(self, encoded: bytes) -> None:
        fields = json.loads(encoded)
        self.failure: str = fields["failure"]
        self.label: str = fields.get("label", "NumPy")  # The first modules have none.
        self.reveals: list[list[int]] = fields["reveals"]
        self._encoded = fields["operands"], fields["results"], fields["attributes"]
        self._last: tuple[Sequence[int], ResolvedCall] | None = None
        self.constant: Array | None = None
        """The strings that it unpacks, once it has."""

    def resolve(self, dims: Sequence[int]) -> ResolvedCall:
        """For these values of the run-time dims."""
        if self._last is None or self._last[0] != dims:
            operands, results, attributes = (_decode(list(part), dims) for part in self._encoded)
            types = [ArrayType(*each[:3]) if each else OMITTED for each in operands]
            call = Call(types, [ArrayType(*each) for each in results])
            call.require_moderate_results()
            self._last = dims, ResolvedCall(call, [each[3] if each else 0 for each in operands], dict(attributes))
        return self._last[1]


def encode_site(
    operands: Sequence[object],
    results: Sequence[object],
    attributes: Mapping[str, object],
    reveals: Sequence[tuple[int, int]],
    origin: Origin | None,
) -> bytes:
    fields = {"operands": operands, "results": results, "attributes": list(attributes.items()), "reveals": reveals}
    encoded = {name: _encode(value) for name, value in fields.items()}
    failure, label = (origin.failed_to("invoke"), f"{origin.name} {origin.node}") if origin else ("", "copy")
    return json.dumps({**encoded, "failure": failure, "label": label}, separators=(",", ":")).encode()


def _encode(value: object) -> object:
    match value:
        case RunTimeDim():
            return {"dim": value.number}
        case Quantization():
            return {"quant": value}
        case np.dtype():
            return {"dtype": dtype_name(value)}
        case bytes():
            return {"bytes": value.hex()}
        case tuple() | list():
            return [_encode(item) for item in value]
        case np.generic():
            return value.item()
    return value


def _decode(value: object, dims: Sequence[int]) -> Any:
    match value:
        case list():
            return tuple(_decode(item, dims) for item in value)
        case {"dim": number}:
            return dims[number]
        case {"quant": [scales, zero_points, axis]}:
            return Quantization(tuple(scales), tuple(zero_points), axis)
        case {"dtype": name}:
            return dtype_named(name)
        case {"bytes": text}:
            return bytes.fromhex(text)
    return value
