"""Tells what an input is for, by the operators that read it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.shape_operands import shape_operand
from tflite_shim.file.records import Operator, Subgraph
from tflite_shim.runtime.details import Details

_MOVES = frozenset(
    ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CAST", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE", "BROADCAST_TO")
)
_JOINS = frozenset(("CONCATENATION", "PACK"))
_PRODUCTS = frozenset(("MUL", "DIV", "BATCH_MATMUL", "FULLY_CONNECTED"))
_SELECTS = frozenset(("SELECT", "SELECT_V2"))  # As where PyTorch wraps a negative index around.
_ATTENTION, _MASK_OPERAND = "odml.scaled_dot_product_attention", 3
_CACHE_UPDATES = ("odml.update_kv_cache", "odml.update_external_kv_cache", "odml.cache_update")


class Use(NamedTuple):
    table_rows: int | None = None  # Of the smallest table that it indexes.
    is_sample_rate: bool = False
    is_position: bool = False  # Of the tokens in a sequence.
    cache_length: int | None = None
    is_mask: bool = False  # Added to the scores of an attention.
    fixed: Array | None = None  # The one value that suits a shape or the like.


def input_uses(graph: Subgraph, inputs: Sequence[Details]) -> list[Use]:
    tracer, uses = _Tracer(graph), []
    for details in inputs:
        dtype = np.dtype(details["dtype"])
        if dtype.kind in "iu" and dtype.itemsize >= 4:
            uses.append(tracer.integer_use(details["index"]))
        elif dtype == np.int16:
            uses.append(Use(fixed=tracer.shape_value(details["index"])))
        else:
            may_be_mask = dtype.kind == "f" and len(details["shape"]) > 1
            uses.append(Use(is_mask=may_be_mask and tracer.is_mask(details["index"])))
    return uses


class _Tracer:
    def __init__(self, graph: Subgraph) -> None:
        self._graph = graph
        self._readers: defaultdict[int, list[tuple[Operator, int]]] = defaultdict(list)
        self._makers = {index: operator for operator in graph.operators for index in operator.outputs}
        for operator in graph.operators:
            for operand, index in enumerate(operator.inputs):
                self._readers[index].append((operator, operand))

    def integer_use(self, index: int) -> Use:
        readers = list(self._reached(index, _MOVES | _SELECTS))
        rows = [count for operator, operand in readers if (count := self._table_rows(operator, operand))]
        # An input that is itself the whole of a slice's start is no position.
        updates = [pair for pair in self._reached(index, _MOVES | _JOINS) if pair[0].inputs[-1] != index]
        lengths = [length for operator, operand in updates if (length := self._cache_length(operator, operand))]
        updates_cache = any(_name(operator) in _CACHE_UPDATES for operator, _ in readers)
        angles = (operator for operator, _ in self._reached(index, _MOVES | _JOINS | _PRODUCTS))
        return Use(
            table_rows=min(rows, default=None),
            is_sample_rate=any(operator.name == "Mfcc" and operand == 1 for operator, operand in readers),
            is_position=bool(lengths) or updates_cache or any(each.name in ("SIN", "COS") for each in angles),
            cache_length=min(lengths, default=None),
            fixed=self.shape_value(index),
        )

    def shape_value(self, index: int, may_be_part: bool = True) -> Array | None:
        """For a shape operand, or for a part of one that is joined with others."""
        for operator, operand in self._reached(index, ("CAST",)):
            if (value := shape_operand(self._graph, operator, operand)) is not None:
                return value
            is_part = may_be_part and operator.name in _JOINS and operator.outputs
            if is_part and (whole := self.shape_value(operator.outputs[0], False)) is not None and whole.ndim == 1:
                *before, own = (self._graph.tensors[each].shape for each in operator.inputs[: operand + 1])
                return np.resize(whole[sum(map(math.prod, before)) :], own)
        return None

    def is_mask(self, index: int) -> bool:
        for operator, operand in self._reached(index, _MOVES | _JOINS):
            if _name(operator) == _ATTENTION and operand == _MASK_OPERAND:
                return True
            is_added_to_scores = operator.name == "ADD" and operator.inputs[operand - 1] in self._makers
            for weights in self._next(operator, "SOFTMAX") if is_added_to_scores else ():
                if any(self._next(weights, "BATCH_MATMUL")):
                    return True
        return False

    def _next(self, operator: Operator, name: str) -> Iterator[Operator]:
        """The operators of that name that read its results, however those are moved about."""
        for index in operator.outputs:
            yield from (reader for reader, _ in self._reached(index, _MOVES) if reader.name == name)

    def _reached(self, index: int, through: Collection[str]) -> Iterator[tuple[Operator, int]]:
        """Each operator that reads the tensor or what `through` makes of it, with the operand's position."""
        seen, pending = {index}, [index]
        while pending:
            for operator, operand in self._readers[pending.pop()]:
                yield operator, operand
                if operator.name in through and (operand == 0 or operator.name not in _MOVES):
                    pending += [output for output in operator.outputs if output not in seen]
                    seen.update(operator.outputs)

    def _table_rows(self, operator: Operator, operand: int) -> int | None:
        is_gather = operator.name == "GATHER_ND" or (operator.name == "GATHER" and operator.options.axis == 0)
        is_lookup = _name(operator) in ("EMBEDDING_LOOKUP", "odml.embedding_lookup")
        if len(operator.inputs) != 2 or not (is_gather if operand == 1 else is_lookup):
            return None
        table, indices = (self._graph.tensors[operator.inputs[each]] for each in (1 - operand, operand))
        if not table.shape or not self._is_weight(operator.inputs[1 - operand]):
            return None
        indexed_axes = indices.shape[-1] if operator.name == "GATHER_ND" and indices.shape else 1
        return min(table.shape[:indexed_axes], default=None)

    def _is_weight(self, index: int) -> bool:
        maker = self._makers.get(index)
        stored = maker.inputs[0] if maker and maker.name == "DEQUANTIZE" and maker.inputs else index
        return self._graph.tensors[stored].data is not None

    def _cache_length(self, operator: Operator, operand: int) -> int | None:
        if operator.name != "DYNAMIC_UPDATE_SLICE" or operand != 2:
            return None
        cache, update = (self._graph.tensors[index].shape for index in operator.inputs[:2])
        return max((whole for whole, part in zip(cache, update, strict=False) if whole > part), default=None)


def _name(operator: Operator) -> str:
    """A composite goes by its own name, as a custom operator does."""
    return str(operator.options.name) if operator.name == "STABLEHLO_COMPOSITE" else operator.name
