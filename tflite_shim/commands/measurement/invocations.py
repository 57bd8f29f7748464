"""Plans the invokes of a run."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.measurement.driver import Invocation


def invocation_for(ports: Ports, feeds: Sequence[Array]) -> Invocation:
    key = "index" if ports.signature is None else "name"
    inputs = {details[key]: feed for details, feed in zip(ports.inputs, feeds, strict=True)}
    return Invocation(ports.signature, inputs, tuple(details[key] for details in ports.outputs))
