"""Finds the resource variables whose shape never changes, which can live in a plain buffer."""

from __future__ import annotations

import json
from collections import defaultdict

from iree_core.compiler.ir.types import TensorType
from tflite_shim.file.records import Model, Operator, Tensor
from tflite_shim.importer.tensors import element_of


def resource_key(handle: Operator) -> str:
    return "variable:" + json.dumps([handle.options.container or "", handle.options.shared_name or ""])


def fixed_resource_types(model: Model) -> dict[str, TensorType]:
    """Judged by the whole file, so that every signature and variant stores a variable alike."""
    seen: defaultdict[str, set[TensorType | None]] = defaultdict(set)
    for subgraph in model.subgraphs:
        keys: dict[int, str] = {}
        for operator in subgraph.operators:
            operands = (*operator.inputs, *operator.outputs)
            if operator.is_custom:
                continue
            if operator.name == "VAR_HANDLE":
                keys.update(dict.fromkeys(operator.outputs, resource_key(operator)))
            elif operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE") and len(operands) == 2 and operands[0] in keys:
                seen[keys[operands[0]]].add(_fixed_type(subgraph.tensors[operands[1]]))
    return {key: held for key, (held, *others) in seen.items() if held is not None and not others}


def _fixed_type(tensor: Tensor) -> TensorType | None:
    held = TensorType(element_of(tensor).dtype, tensor.shape)
    return None if held.on_host or -1 in (tensor.shape_signature or ()) else held
