"""Imports the operators of one subgraph."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from iree_core.compiler import limits
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.checks import Origin
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.core import AssignVariable, ReadVariable, Reshape, Variable
from iree_core.dtypes import RESOURCE, dtype_name
from tflite_shim.file.records import Model, Operator
from tflite_shim.file.state import state_tensors
from tflite_shim.file.tensor_types import first_value
from tflite_shim.importer.branches import choose
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.compact import CompactMatrix, compact_matrix, dequantized_matrix
from tflite_shim.importer.conversion import CALLERS, Conversion, Converter
from tflite_shim.importer.ranks import Ranks
from tflite_shim.importer.resources import Resources
from tflite_shim.importer.tensors import constant_of, element_of

_BLOCKWISE_INPUTS = {"DEQUANTIZE": (0,), "EMBEDDING_LOOKUP": (1,), "FULLY_CONNECTED": (1,), "moe": (3, 5, 7)}
# They pass stored values on, whatever those mean.
_MOVERS = {"CAST", "GATHER", "RESHAPE", "SHAPE", "SLICE", "TRANSPOSE", *CALLERS}


@dataclass(eq=False, repr=False)
class EntryScope:
    """What the subgraphs of one entry point share while they are imported."""

    model: Model
    converters: Mapping[str, Converter]
    resources: Resources
    resized_variables: Container[str] = ()
    builder: GraphBuilder = field(default_factory=GraphBuilder)
    constants: dict[tuple[int, int], Value | None] = field(default_factory=dict)
    variables: dict[tuple[int, int], Variable] = field(default_factory=dict)
    resource_keys: dict[Value, str] = field(default_factory=dict)
    given_inputs: set[Value] = field(default_factory=set)  # Those that hold nothing but what the caller sets.
    shows_composites: bool = False  # Whether tensors inside them are wanted, and so `last_calls` is kept.
    last_calls: dict[int, Scope] = field(default_factory=dict)  # By subgraph, but for those in loops and branches.
    _state_tensors: dict[int, set[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ranks = Ranks(self.builder)

    def state_tensors(self, subgraph: int) -> set[int]:
        if subgraph not in self._state_tensors:
            self._state_tensors[subgraph] = state_tensors(self.model.subgraphs[subgraph])
        return self._state_tensors[subgraph]

    def variable(self, subgraph: int, index: int, shape: Shape | None = None, input: int | None = None) -> Variable:
        """The state behind a tensor. The first call may give it another shape, and an input to live in."""
        if (subgraph, index) not in self.variables:
            tensor = self.model.subgraphs[subgraph].tensors[index]
            dtype, quant = element_of(tensor)
            held = TensorType(dtype, tensor.shape if shape is None else shape, quant)
            self.builder.checker.require(not held.on_host, "variable tensor {} is {}", index, held)
            self.builder.check_size(held)
            fill = first_value(tensor.type, [held.zero_point]) & 0xFF
            self.variables[subgraph, index] = Variable(f"tensor:{subgraph}:{index}", held, fill, input)
        return self.variables[subgraph, index]


class Scope:
    """The values of one subgraph's tensors, for one call of it."""

    def __init__(self, entry_scope: EntryScope, index: int, callers: tuple[int, ...] = ()) -> None:
        self.entry_scope, self.builder, self.index = entry_scope, entry_scope.builder, index
        self.subgraph = entry_scope.model.subgraphs[index]
        self._callers = callers
        self._values: dict[int, Value] = {}
        self.early_results: dict[int, Value] = {}
        """By tensor: what a converter has made ahead of its operator's turn."""
        self._postponed: dict[int, tuple[CompactMatrix, Operator, Origin]] = {}  # Dequantisations, by their results.

    def run(self, arguments: Sequence[Value]) -> None:
        caller, wanted = self.builder.origin, len(self.subgraph.inputs)
        problem = "subgraph {} takes {} inputs, got {}"
        self.builder.checker.require(len(arguments) == wanted, problem, self.index, wanted, len(arguments))
        for index, value in zip(self.subgraph.inputs, arguments, strict=True):
            if self._callers or not self._is_state(index):
                self._values[index] = self._with_usual_shape(index, self._as_declared(index, value))
        for number, operator in enumerate(self.subgraph.operators):
            self.builder.origin = Origin(operator.name, number, self.index)
            matrix = dequantized_matrix(self.subgraph, operator)
            if matrix is None or operator.outputs[0] in self._values:
                self._convert(operator)
            else:
                self._postponed[operator.outputs[0]] = matrix, operator, self.builder.origin
        self.builder.origin = caller

    def call(self, index: int, arguments: Sequence[Value]) -> list[Value]:
        """Imports another subgraph into the current graph, and gives its outputs."""
        checker, active = self.builder.checker, (*self._callers, self.index)
        if not 0 <= index < len(self.entry_scope.model.subgraphs):
            checker.reject("there is no subgraph {}", index)
        if index in active:
            checker.reject("subgraph {} calls itself", index)
        if len(active) > limits.MAX_NESTING:
            checker.reject("subgraphs nest deeper than {}", limits.MAX_NESTING)
        callee = Scope(self.entry_scope, index, active)
        callee.run(arguments)
        if self.entry_scope.shows_composites and not self.builder.assumptions.is_conditional:
            self.entry_scope.last_calls[index] = callee
        return [callee.output(tensor) for tensor in callee.subgraph.outputs]

    def value(self, index: int) -> Value:
        found = self._find(index)
        if found is None and 0 not in self.subgraph.tensors[index].shape:
            self.builder.checker.fail("Input tensor {} lacks data: it is no constant, and nothing writes it", index)
        return found or self._zeros(index)

    def undequantized(self, index: int) -> CompactMatrix | None:
        """The integers behind a float tensor, if they have not had to be dequantised."""
        return self._postponed[index][0] if index in self._postponed and index not in self._values else None

    def output(self, index: int) -> Value:
        """Like `value`, but a tensor that nothing writes reads as zeros: published signatures name such tensors."""
        return self._find(index) or self._zeros(index)

    def _with_usual_shape(self, index: int, value: Value) -> Value:
        tensor = self.subgraph.tensors[index]
        if not value.usual_shape:
            value.usual_shape = tuple(max(extent, 0) for extent in tensor.shape_signature or tensor.shape)
        return value

    def assign(self, index: int, value: Value) -> None:
        value = self._with_usual_shape(index, self._as_declared(index, value))
        if self._is_state(index):
            self.builder.add_many(AssignVariable(self.entry_scope.variable(self.index, index)), value)
        else:
            self._values[index] = value

    def compact_constant(self, index: int) -> CompactMatrix | None:
        return None if index in self._values else compact_matrix(self.subgraph, index)

    def retype(self, index: int, type_name: str) -> None:
        """Corrects the declared type of an intermediate. Callers rely on the types of inputs, outputs and state."""
        tensors = list(self.subgraph.tensors)
        if not tensors[index].is_variable and index not in (*self.subgraph.inputs, *self.subgraph.outputs):
            tensors[index] = tensors[index]._replace(type=type_name)
            self.subgraph = self.subgraph._replace(tensors=tuple(tensors))

    def _convert(self, operator: Operator) -> None:
        for index, value in zip(operator.outputs, self._results(operator), strict=True):
            self.assign(index, value)

    def _results(self, operator: Operator) -> Sequence[Value]:
        for index in () if operator.name in CALLERS else operator.inputs:
            if index in self._values and (found := self.entry_scope.ranks.alternatives(self._values[index])):
                selector, makers = found
                for operand in sorted(self._postponed.keys() & operator.inputs):
                    self._find(operand)  # Here, since what one branch computes is hidden from the others.
                branches = [functools.partial(self._results_for, operator, index, make) for make in makers]
                return choose(self.entry_scope.ranks, selector, branches)
        self.builder.count_node()
        converter, c = self.entry_scope.converters[operator.name], Conversion(self, operator)
        if converter.types:
            _accept_type(c, converter)
        self._refuse_stray_blocks(c)
        converted = converter.convert(c)
        results = [converted] if isinstance(converted, Value) else converted
        c.require(
            len(results) == len(operator.outputs), "expected {} outputs, got {}", len(results), len(operator.outputs)
        )
        return [c.stored(value, position) for position, value in enumerate(results)]

    def _results_for(self, operator: Operator, index: int, make: Callable[[], Value]) -> Sequence[Value]:
        """With what `make` gives in place of one of its inputs."""
        value = self._values[index]
        self._values[index] = make()
        try:
            return self._results(operator)
        finally:
            self._values[index] = value

    def _refuse_stray_blocks(self, c: Conversion) -> None:
        """The IR's types do not hold blockwise parameters, so other operators would compute with the bare integers."""
        for position, index in enumerate(c.operator.inputs):
            stored = self.subgraph.tensors[index].quantization if index >= 0 else None
            if (
                stored
                and stored.blockwise
                and c.name not in _MOVERS
                and position not in _BLOCKWISE_INPUTS.get(c.name, ())
            ):
                c.fail("input {} is quantized in blocks, which this operator does not support", position)

    def _is_state(self, index: int) -> bool:
        return index in self.entry_scope.state_tensors(self.index) and index not in self._values

    def _find(self, index: int) -> Value | None:
        tensor = self.subgraph.tensors[index]
        if index in self._postponed and index not in self._values:
            _, operator, origin = self._postponed.pop(index)
            user, self.builder.origin = self.builder.origin, origin
            self._convert(operator)
            self.builder.origin = user
        if index in self._values:
            return self._values[index]
        if self._is_state(index):
            return self.builder.add(ReadVariable(self.entry_scope.variable(self.index, index)))
        if (self.index, index) not in self.entry_scope.constants:
            self.entry_scope.constants[self.index, index] = constant_of(tensor)
        return self.entry_scope.constants[self.index, index]

    def _zeros(self, index: int) -> Value:
        tensor = self.subgraph.tensors[index]
        dtype, quant = element_of(tensor)
        small = math.prod(tensor.shape) * dtype.itemsize <= limits.MAX_FOLDED_GROWTH_BYTES
        self.builder.checker.require(small and dtype != RESOURCE, "nothing writes tensor {}", index)
        self.builder.check_size(TensorType(dtype, tensor.shape))
        return Value.of(np.full(tensor.shape, b"", dtype) if dtype.hasobject else np.zeros(tensor.shape, dtype), quant)

    def _as_declared(self, index: int, value: Value) -> Value:
        """`value` with the quantisation that the file gives the tensor."""
        if value.dtype == RESOURCE:  # Older files declare table handles as int32.
            return value
        if isinstance(value, Bundle):
            is_variant = self.subgraph.tensors[index].type == "VARIANT" and not self._is_state(index)
            self.builder.checker.require(is_variant, "tensor {} is computed as a list, but not declared so", index)
            return value
        declared = element_of(self.subgraph.tensors[index])
        problem = "tensor {} is declared as {} but computed as {}"
        self.builder.checker.require(
            value.dtype == declared.dtype, problem, index, dtype_name(declared.dtype), value.type
        )
        if value.type.quant == declared.quant:
            return value
        retyped, varying = (
            self.builder.add(Reshape(value.shape), value, element=declared),
            self.entry_scope.ranks.varying,
        )
        if value in varying:
            varying[retyped] = varying[value]
        return retyped


def _accept_type(c: Conversion, converter: Converter) -> None:
    tensor = c.input_tensor(converter.typed_input)
    found = tensor.type.lower()
    if found in converter.types:
        return
    if "float32" in converter.types and found == "float16":
        c.is_widened = True
    elif "float32" in converter.types and found in ("int8", "uint8", "int16") and element_of(tensor).quant:
        c.dequantized_type = element_of(tensor).dtype
    else:
        c.fail("input {} has type {}, expected one of {}", converter.typed_input, found, ", ".join(converter.types))
