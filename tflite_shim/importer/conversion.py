"""What a converter works with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.elementwise import Cast, Dequantize, Quantize
from iree_core.dtypes import F16, F32, DType
from iree_core.tuples import NamedTuple
from tflite_shim.file.flexbuffer import read_flexbuffer
from tflite_shim.file.records import Operator, StoredTensor
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.tensors import element_of

if TYPE_CHECKING:
    from tflite_shim.importer.scope import Scope

CALLERS = ("IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "WHILE")
"""They hand their operands to a subgraph as they are."""

Convert = Callable[["Conversion"], "Value | Sequence[Value]"]


class Converter(NamedTuple):
    convert: Convert
    types: tuple[str, ...] = ()
    typed_input: int = 0
    is_custom: bool = True


class Conversion(Checker):
    """One operator of the file on its way into the graph. Errors name it and its node number."""

    def __init__(self, scope: Scope, operator: Operator) -> None:
        builder = scope.builder
        super().__init__(builder.assumptions, builder.graph.checks, builder.origin)
        self.scope, self.builder, self.operator = scope, builder, operator
        self.name, self.options = operator.name, operator.options
        self.is_widened = False
        """If set, float16 inputs and outputs appear as float32. The scope rounds the results."""
        self.dequantized_type: DType | None = None
        """Likewise for quantised inputs and outputs of this type."""

    def expect(self, inputs: int | Iterable[int], outputs: int | None = 1) -> None:
        """Checks the numbers of inputs, omitted ones included, and of outputs."""
        allowed = [inputs] if isinstance(inputs, int) else list(inputs)
        given, made = len(self.operator.inputs), len(self.operator.outputs)
        self.require(given in allowed, "expected {} inputs, got {}", " or ".join(map(str, allowed)), given)
        self.require(outputs in (None, made), "expected {} outputs, got {}", outputs, made)

    def optional(self, position: int) -> Value | None:
        indices = self.operator.inputs
        if position >= len(indices) or indices[position] < 0:
            return None
        value = self.scope.value(indices[position])
        if isinstance(value, Bundle) and (self.operator.is_custom or self.name not in CALLERS):
            self.fail("input {} is a {}, expected a tensor", position, value.kind)
        if self._is_dequantized(value.type.element):
            return self.builder.add(Dequantize(), value)
        return (
            self.builder.add(Cast(), value, element=Element(F32)) if self.is_widened and value.dtype == F16 else value
        )

    def input(self, position: int) -> Value:
        return self.optional(position) or self.fail("input {} is missing", position)

    def inputs(self, count: int | None = None, outputs: int | None = 1) -> list[Value]:
        """All inputs, none of them omitted, after checking their number and that of the outputs."""
        self.expect(len(self.operator.inputs) if count is None else count, outputs)
        return [self.input(position) for position in range(len(self.operator.inputs))]

    def input_tensor(self, position: int) -> StoredTensor:
        """The file's own record, for what the IR does not keep, such as a sub-byte type or block scales."""
        indices = self.operator.inputs
        self.require(position < len(indices) and indices[position] >= 0, "input {} is missing", position)
        return self.scope.subgraph.tensors[indices[position]]

    def output_tensor(self, position: int = 0) -> StoredTensor:
        self.require(position < len(self.operator.outputs), "output {} is missing", position)
        return self.scope.subgraph.tensors[self.operator.outputs[position]]

    def output_element(self, position: int = 0) -> Element:
        element = element_of(self.output_tensor(position))
        is_float = (self.is_widened and element.dtype == F16) or self._is_dequantized(element)
        return Element(F32) if is_float else element

    def stored(self, result: Value, position: int) -> Value:
        """Undoes what `output_element` has made of an output's type."""
        if result.dtype != F32:
            return result
        declared = element_of(self.output_tensor(position))
        if declared == self.output_element(position):
            return result
        return self.builder.add(Cast() if declared.dtype == F16 else Quantize(), result, element=declared)

    def _is_dequantized(self, element: Element) -> bool:
        return (
            element.quant is not None and self.dequantized_type is not None and element.dtype == self.dequantized_type
        )

    def inherit_output_type(self, position: int = 0) -> None:
        """Gives the output the type of that input, whatever the file declares, as some of LiteRT's kernels do."""
        wanted = self.input_tensor(position).type
        if self.output_tensor().type != wanted:
            self.scope.retype(self.operator.outputs[0], wanted)

    def custom_options(self) -> dict[str, Any]:
        return self.flexbuffer_map(self.operator.custom_options, "options")

    def flexbuffer_map(self, data: bytes, role: str) -> dict[str, Any]:
        try:
            found = read_flexbuffer(data) if data else {}
        except ValueError as error:
            self.fail("its {} cannot be read: {}", role, error)
        return found if isinstance(found, dict) else self.fail("its {} are no map", role)

    def finish(self, op: Op, *inputs: Value | None) -> tuple[Value, ...]:
        """Adds the node that makes the operator's outputs, with the element types that the file gives them."""
        elements = [self.output_element(position) for position in range(len(self.operator.outputs))]
        return self.builder.add_many(op, *inputs, elements=elements)

    def dims(self, operand: Value) -> list[Dim]:
        """The elements of a small integer operand, flattened: ints, or symbolic if it is no constant."""
        return self.builder.dims_of(operand)

    def ints(self, operand: Value) -> list[int] | None:
        """Like `dims`, for what decides a node's structure, such as an axis. None if tensor data decides it."""
        if operand.constant is None and operand.symbolic is None:
            return None
        return [self.static(dim) for dim in self.dims(operand)]

    def update_variable(self, position: int, value: Value) -> None:
        """Stores new contents in the variable tensor that is input number `position`."""
        self.require(self.input_tensor(position).is_variable, "input {} must be a variable tensor", position)
        self.scope.assign(self.operator.inputs[position], value)
