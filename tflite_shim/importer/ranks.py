"""Values whose rank tensor data decides.

The IR knows every rank. So such a value has the highest that it can have, with extents of 1 appended, and a second
value holds its true rank. An operator that reads it is imported once for each rank, as the branches of a switch.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Slice
from iree_core.dtypes import I32, DType
from iree_core.tuples import NamedTuple
from tflite_shim.importer.bundles import Bundle, Packing

Forms: TypeAlias = "Mapping[int, tuple[Dim | None, ...]]"
"""For each rank that a value can have, its extents then. None stands for one that data decides."""


class Varying(NamedTuple):
    forms: Forms
    rank: Value


class Ranks:
    """What is known of the values of one entry point beyond their types."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.varying: dict[Value, Varying] = {}
        self.lengths: dict[Value, list[int]] = {}
        """The lengths that an integer vector can have, if it is such as the shape of a varying value."""
        self._axis_flags: dict[Value, Sequence[Dim]] = {}
        self.builder = builder

    def list_of_axes(self, flags: Sequence[Dim], dtype: DType) -> Value:
        """Those whose flag is 1. If data decides that, an operator that reads it is imported once for each list."""
        if dims.is_static(*flags):
            return self.builder.from_dims([axis for axis, flag in enumerate(flags) if flag], dtype)
        counts = list(itertools.accumulate(flags))
        listed = [dims.total(dims.at_most(count, place) for count in counts) for place in range(len(flags))]
        value = self.builder.add(Slice.box([0], counts[-1:]), self.builder.from_dims(listed, dtype))
        self._axis_flags[value] = flags
        return value

    def forms(self, value: Value) -> Forms | Packing:
        if isinstance(value, Bundle):
            return value.packing
        if value in self.varying:
            return self.varying[value].forms
        return {value.rank: tuple(None if dims.hint(dim) is None else dim for dim in value.shape)}

    def union(self, alternatives: Sequence[Forms | Packing], horizon: int) -> Forms | Packing:
        """`horizon` is the serial number of a symbol that was made before the branches or the loop."""
        packings = [each for each in alternatives if not isinstance(each, Mapping)]
        if not packings:
            return _union(each for each in alternatives if isinstance(each, Mapping))
        self.builder.checker.require(
            len(set(map(type, alternatives))) == 1, "one value is a list, and then something else"
        )
        return functools.reduce(lambda merged, each: merged.union(each, horizon), packings)

    def parts(self, value: Value, forms: Forms | Packing) -> list[Value]:
        """The values that carry `value` out of a branch or around a loop, where it may have any of `forms`."""
        if not isinstance(forms, Mapping):
            return forms.parts(value)
        if len(forms) == 1:
            return [value]
        padded = self.builder.reshape(value, (*value.shape, *[1] * (max(forms) - value.rank)))
        return [padded, self.varying[value].rank if value in self.varying else Value.of(np.array(value.rank, I32))]

    def joined(self, parts: Iterator[Value], forms: Forms | Packing) -> Value:
        """Undoes `parts`, taking as many as it gave. They must be new values."""
        if not isinstance(forms, Mapping):
            return forms.joined(parts)
        value = next(parts)
        if len(forms) > 1:
            self.varying[value] = Varying(forms, next(parts))
        return value

    def alternatives(self, value: Value) -> tuple[Value, list[Callable[[], Value]]] | None:
        """What can make a better known value in its place, and a number that says which. None if there is no choice."""
        if value in self._axis_flags:
            flags = self._axis_flags[value]
            undecided = [flag for flag in reversed(flags) if not dims.is_static(flag)]
            lists = itertools.product(*([flag] if dims.is_static(flag) else [0, 1] for flag in flags))
            number = dims.total(flag * 2**bit for bit, flag in enumerate(undecided))
            makers = [functools.partial(self.list_of_axes, each, value.dtype) for each in lists]
            return self.builder.from_dims([number], shape=()), [*makers]
        if value in self.varying:
            forms, rank = self.varying[value]
            (actual,), choices = self.builder.dims_of(rank), list(forms)
            pairs = (zip(form, value.shape, strict=False) for form in forms.values())
            shapes = [tuple(padded if known is None else known for known, padded in form) for form in pairs]
        elif value in self.lengths:
            (actual,), choices = value.shape, self.lengths[value]
            shapes = [(length,) for length in choices]
        else:
            return None
        number = dims.total(dims.equal(actual, choice) * index for index, choice in enumerate(choices))
        return self.builder.from_dims([number], shape=()), [
            functools.partial(self.builder.add, Reshape(shape), value) for shape in shapes
        ]


def _union(alternatives: Iterable[Forms]) -> Forms:
    merged: dict[int, tuple[Dim | None, ...]] = {}
    for forms in alternatives:
        for rank, form in forms.items():
            merged[rank] = tuple(a if a == b else None for a, b in zip(merged.get(rank, form), form, strict=True))
    return dict(sorted(merged.items()))
