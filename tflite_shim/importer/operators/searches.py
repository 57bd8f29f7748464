"""Operators that search a tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.search import Bucketize, NonZero, Unique
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter


@converter("WHERE", types="float32 int8 uint8 int32 uint32 int64 bool")
def where(c: Conversion) -> Sequence[Value]:
    return c.finish(NonZero(), *c.inputs(1))


@converter("UNIQUE", types="float32 int8 uint8 int16 int32 int64")
def unique(c: Conversion) -> Sequence[Value]:
    return c.finish(Unique(), *c.inputs(1, outputs=2))[:2]


@converter("BUCKETIZE", types="float32 float64 int32 int64")
def bucketize(c: Conversion) -> Sequence[Value]:
    return c.finish(Bucketize(tuple(c.options.boundaries)), *c.inputs(1))
