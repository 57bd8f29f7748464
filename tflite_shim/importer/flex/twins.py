"""Operators that a builtin computes from the same operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from iree_core.tuples import NamedTuple
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor


class _Twin(NamedTuple):
    builtin: str
    operands: str
    options: Callable[[FlexOp], Mapping[str, Any]] = lambda op: {}


def slice_masks(op: FlexOp) -> dict[str, Any]:
    masks = {f"{name}_mask": op.integer(f"{name}_mask", 0) for name in ("begin", "end", "ellipsis", "new_axis")}
    shrunk = op.integer("shrink_axis_mask", 0)
    return {**masks, "begin_mask": masks["begin_mask"] & ~shrunk, "shrink_axis_mask": shrunk, "offset": False}


_TWINS = {
    "Bitcast": _Twin("BITCAST", "any"),
    "BroadcastArgs": _Twin("BROADCAST_ARGS", "index:1 index:1"),
    "BroadcastTo": _Twin("BROADCAST_TO", "any index:1"),
    "ExpandDims": _Twin("EXPAND_DIMS", "any index"),
    "Fill": _Twin("FILL", "index:1 any:0"),
    "MirrorPad": _Twin("MIRROR_PAD", "any index:2", lambda op: {"mode": op.choice("mode", "REFLECT", "SYMMETRIC")}),
    "Pack": _Twin("PACK", "any*", lambda op: {"values_count": op.integer("N"), "axis": op.integer("axis", 0)}),
    "PadV2": _Twin("PADV2", "any index:2 any:0"),
    "Rank": _Twin("RANK", "any"),
    "ReverseSequence": _Twin(
        "REVERSE_SEQUENCE",
        "any index:1",
        lambda op: {"seq_dim": op.integer("seq_dim"), "batch_dim": op.integer("batch_dim", 0)},
    ),
    "ReverseV2": _Twin("REVERSE_V2", "any index:1"),
    "Shape": _Twin("SHAPE", "any"),
    "Slice": _Twin("SLICE", "any index:1 index:1"),
    "Split": _Twin("SPLIT", "index any", lambda op: {"num_splits": len(op.operator.outputs)}),
    "SplitV": _Twin("SPLIT_V", "any index:1 index", lambda op: {"num_splits": len(op.operator.outputs)}),
    "Squeeze": _Twin("SQUEEZE", "any", lambda op: {"squeeze_dims": op.integers("squeeze_dims", default=())}),
    "StridedSlice": _Twin("STRIDED_SLICE", "any index:1 index:1 index:1", slice_masks),
    "Tile": _Twin("TILE", "any index:1"),
    "Transpose": _Twin("TRANSPOSE", "any index:1"),
    "Unpack": _Twin("UNPACK", "any", lambda op: {"num": len(op.operator.outputs), "axis": op.integer("axis", 0)}),
    "XlaDynamicUpdateSlice": _Twin("DYNAMIC_UPDATE_SLICE", "any any index:1"),
}


def twin(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    builtin, _, options = _TWINS[op.name]
    if op.name == "ReverseSequence":
        (operands[1] >= 0).require_all("a sequence length is negative")
    return op.builtin(builtin, *operands, **options(op))


for _name, _twin in _TWINS.items():
    converts(_name, _twin.operands, widens=False)(twin)
