"""What the converter of a Flex operator works with, and how it is registered."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.numpy_call import NumPyCall, NumPyCallWithEffects
from iree_core.dtypes import BF16, BOOL, F16, F32, I32, I64, RESOURCE, STRING, DType, dtype_name, dtype_named
from iree_core.protobuf import TENSORFLOW_TYPES
from tflite_shim.file.flex_attributes import NodeDef, read_node_def
from tflite_shim.file.records import Operator, Options, StoredTensor
from tflite_shim.importer import layout
from tflite_shim.importer.branches import choose
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.conversion import Conversion, Converter
from tflite_shim.importer.flex import MEDIAPIPE_OPERATORS
from tflite_shim.importer.flex.inert_attributes import is_inert
from tflite_shim.importer.notation import Tensor, iota
from tflite_shim.importer.registry import FLEX_CONVERTERS, converter_of
from tflite_shim.importer.tensors import element_of

Result: TypeAlias = "Tensor | Bundle"
Results: TypeAlias = "Result | Sequence[Result]"
Promise: TypeAlias = "tuple[DType, Iterable[Dim | str]]"
"""The type and shape of a NumPy kernel's result. A string names an extent that the kernel decides."""

_F = TypeVar("_F", bound=Callable[..., "Results"])
_REQUIRED: Any = object()
_HALVES = (F16, BF16)
_LARGEST_INTEGER = 2**31 - 1
_LARGEST_FLOATS = {"BFLOAT16": 255 * 2.0**120} | {f"FLOAT{8 * n}": float(np.finfo(f"f{n}").max) for n in (2, 4, 8)}
_ROLES: dict[str, Callable[[DType], bool]] = {
    "any": lambda dtype: dtype != RESOURCE,
    "bool": lambda dtype: dtype == BOOL,
    "complex": lambda dtype: dtype.kind == "c",
    "float": lambda dtype: dtype.kind == "f",
    "index": lambda dtype: dtype in (I32, I64),
    "inexact": lambda dtype: dtype.kind in "fc",
    "integer": lambda dtype: dtype.kind in "iu",
    "number": lambda dtype: dtype.kind in "iufc",
    "real": lambda dtype: dtype.kind in "iuf",
    "resource": lambda dtype: dtype == RESOURCE,
    "string": lambda dtype: dtype == STRING,
    "summand": lambda dtype: dtype.kind in "iufc" or dtype == STRING,
}
_BUNDLE_OR_TENSOR = {"either": "list", "item": "row", "value": "bundle"}


def converts(names: str, operands: str, *, widens: bool = True, prefix: str = "Flex") -> Callable[[_F], _F]:
    """Registers `function(op, *operands)` for the named operators. It gives a tensor or a list for each output.

    `operands` has a word for each: a key of `_ROLES` with any rank after a colon, the kind of a bundle, "bundle"
    for any kind, or a key of `_BUNDLE_OR_TENSOR`. One word may end in `*`, and stands for any number of them. If it
    `widens`, 16-bit floats are computed in float32.
    """

    def register(function: _F) -> _F:
        convert = functools.partial(_convert, function, operands.split(), widens)
        FLEX_CONVERTERS.update({prefix + name: Converter(convert) for name in names.split()})
        return function

    return register


class _Undecided(Exception):
    """Data decides something that a converter must know, such as an axis. It is one of `count` numbers."""

    def __init__(self, number: Dim, count: int) -> None:
        self.number, self.count = number, count


def _convert(
    function: Callable[..., Results], roles: list[str], widens: bool, c: Conversion, decisions: Sequence[int] = ()
) -> list[Value]:
    """Where the converter needs a number that data decides, it runs again for each, as the branches of a switch."""
    try:
        return _convert_once(function, roles, FlexOp(Conversion(c.scope, c.operator), widens, decisions))
    except _Undecided as open_choice:
        again = functools.partial(_convert, function, roles, widens, c)
        branches = [functools.partial(again, [*decisions, number]) for number in range(open_choice.count)]
        return choose(c.scope.entry_scope.ranks, c.builder.from_dims([open_choice.number], shape=()), branches)


def _convert_once(function: Callable[..., Results], roles: list[str], op: FlexOp) -> list[Value]:
    count = len(op.operator.inputs)
    repeated = next((position for position, role in enumerate(roles) if role.endswith("*")), None)
    if repeated is not None:
        op.require(count >= len(roles) - 1, "expected at least {} inputs, got {}", len(roles) - 1, count)
        roles = [*roles[:repeated], *[roles[repeated][:-1]] * (count - len(roles) + 1), *roles[repeated + 1 :]]
    op.expect(len(roles), outputs=None)
    returned = function(op, *(op.operand(position, role) for position, role in enumerate(roles)))
    results = returned if isinstance(returned, Sequence) else [returned]
    op.expect(count, outputs=len(results))
    if op.operator.name not in MEDIAPIPE_OPERATORS:
        op.refuse_unread_attributes()
    return [op.as_output(result, position) for position, result in enumerate(results)]


class FlexOp(Conversion):
    """One operator with its typed attributes. One that is missing is an error, unless a default is given."""

    def __init__(self, c: Conversion, widens: bool, decisions: Sequence[int] = ()) -> None:
        super().__init__(c.scope, c.operator)
        self.name, self._widens = c.name.removeprefix("Flex"), widens
        self._read: set[str] = set()
        self._decisions = iter(decisions)

    def operand(self, position: int, role: str) -> Tensor | Bundle:
        self.input_tensor(position)
        value = self.scope.value(self.operator.inputs[position])
        if isinstance(value, Bundle) and _BUNDLE_OR_TENSOR.get(role, role) in (value.kind, "bundle"):
            return value
        self.require(role not in ("bundle", "list", "optional"), "input {} is no {}", position, role)
        return self.tensor(position, "any" if role in _BUNDLE_OR_TENSOR else role)

    def tensor(self, position: int, role: str) -> Tensor:
        value, (kind, _, rank) = self.input(position), role.partition(":")
        tensor = Tensor(self.builder, value)
        if value.type.quant:
            tensor = tensor.view(value.dtype, value.shape)
        if self._widens and value.dtype in _HALVES:
            tensor = tensor.astype(F32)
        if kind == "index" and value.dtype.kind in "iu" and value.dtype.itemsize < I32.itemsize:
            tensor = tensor.astype(I32)
        self.require(_ROLES[kind](tensor.dtype), "input {} is {}, expected the kind {}", position, value.type, kind)
        self.require(
            not rank or value.rank == int(rank), "input {} is {}, expected rank {}", position, value.type, rank
        )
        return tensor

    def as_output(self, result: Result, position: int) -> Value:
        if isinstance(result, Bundle):
            return result
        declared = element_of(self.output_tensor(position)).dtype
        return (result.astype(declared) if declared in _HALVES and result.dtype == F32 else result).value

    def output_dtype(self, position: int = 0, role: str = "any") -> DType:
        declared = element_of(self.output_tensor(position)).dtype
        dtype = F32 if self._widens and declared in _HALVES else declared
        self.require(_ROLES[role](dtype), "output {} is {}, expected the kind {}", position, dtype_name(dtype), role)
        return dtype

    @property
    def largest_float(self) -> float:
        """Of the first output's type in the file, or infinity for integers. TensorFlow starts some searches there."""
        return _LARGEST_FLOATS.get(self.output_tensor().type, np.inf)

    # Attributes

    @functools.cached_property
    def node(self) -> NodeDef:
        try:
            return read_node_def(self.operator.custom_options)
        except ValueError as error:
            self.reject("its attributes cannot be read: {}", error)

    def attribute(self, name: str, kind: str, default: Any = _REQUIRED, *, is_list: bool = False) -> Any:
        self._read.add(name)
        found = self.node.attributes.get(name)
        if found is None:
            return self.reject("the attribute {} is missing", name) if default is _REQUIRED else default
        if found.is_list != is_list or found.kind not in (kind, *[""] * is_list):
            self.reject("the attribute {} is no {}", name, f"list of {kind}s" if is_list else kind)
        return found.value

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        return self._small(name, [self.attribute(name, "integer", default)])[0]

    def integers(self, name: str, length: int | None = None, default: Sequence[int] = _REQUIRED) -> list[int]:
        values = self._small(name, self.attribute(name, "integer", default, is_list=True))
        self.require(length in (None, len(values)), "the attribute {} is {}, expected {} numbers", name, values, length)
        return values

    def real(self, name: str, default: float = _REQUIRED) -> float:
        return float(self.attribute(name, "float", default))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.attribute(name, "bool", default))

    def text(self, name: str, default: bytes = _REQUIRED) -> bytes:
        return bytes(self.attribute(name, "string", default))

    def choice(self, name: str, *allowed: str) -> str:
        """The first is the default."""
        chosen = self.text(name, allowed[0].encode()).decode(errors="replace")
        self.require(chosen in allowed, "the attribute {} is {}, expected one of {}", name, repr(chosen), allowed)
        return chosen

    def dtype(self, name: str) -> DType:
        found = TENSORFLOW_TYPES.get(number := self.attribute(name, "type"))
        if found is None or found in ("resource", "variant"):
            self.reject("the attribute {} names the type {}, which is not supported here", name, found or number)
        return dtype_named(found)

    def refuse_unread_attributes(self) -> None:
        """One that a converter does not know may change the answer."""
        for name, found in self.node.attributes.items():
            if name not in self._read and not is_inert(self.name, name, found):
                self.reject("the attribute {}, which is {}, is not supported", repr(name), repr(found.value)[:80])

    def _small(self, name: str, values: Sequence[int]) -> list[int]:
        self.require(all(abs(n) <= _LARGEST_INTEGER for n in values), "the attribute {} is out of range", name)
        return list(values)

    # Operands that describe shapes

    def number(self, operand: Tensor) -> Dim:
        return layout.integer(self, operand.value, "operand")

    def extents(self, operand: Tensor, length: int | None = None) -> list[Dim]:
        return list(layout.extents(self, operand.value, "list of extents", length))

    def axis_of(self, operand: Tensor, rank: int) -> int:
        return self.decided(layout.checked_axis(self, self.number(operand), rank), rank)

    def axes_of(self, operand: Tensor, rank: int) -> list[int]:
        return [self.decided(layout.checked_axis(self, axis, rank), rank) for axis in operand.dims()]

    def decided(self, number: Dim, count: int) -> int:
        """The value of a number in [0, count), even if data decides it."""
        if dims.hint(number) is not None:
            return self.static(number)
        self.require(count > 0, "a scalar has no axes")
        if (decision := next(self._decisions, None)) is None:
            raise _Undecided(number, count)
        return decision

    def alike(self, *tensors: Tensor) -> list[Tensor]:
        """Requires one shape, and gives them the extents that are known best."""
        shape = tensors[0].shape
        for other in tensors[1:]:
            shape = self.same_shape(shape, other.shape, "{} and {} differ in shape", tensors[0].type, other.type)
        return [tensor.reshape(*shape) for tensor in tensors]

    # Making tensors

    def constant(self, contents: Any, dtype: DType) -> Tensor:
        return Tensor.of(self.builder, contents, dtype)

    def iota(self, count: Dim, start: Dim = 0, step: Dim = 1) -> Tensor:
        return iota(self.builder, count, start, step)

    def on_numpy(
        self, kernel: str, operands: Sequence[Tensor], *results: Promise, effects: bool = False, **keywords: Any
    ) -> list[Tensor]:
        shapes = tuple(tuple(shape) for _, shape in results)
        call = (NumPyCallWithEffects if effects else NumPyCall)(kernel, tuple(keywords.items()), shapes)
        elements = [Element(dtype) for dtype, _ in results]
        made = self.builder.add_many(call, *(operand.value for operand in operands), elements=elements)
        return [Tensor(self.builder, value) for value in made]

    def builtin(
        self, name: str, /, *operands: Tensor, results: Sequence[DType] | None = None, **options: Any
    ) -> list[Tensor]:
        """Applies a builtin's converter. Unless `results` says otherwise, the outputs are this operator's."""
        converted = converter_of(name).convert(self.as_builtin(name, *operands, results=results, **options))
        return [Tensor(self.builder, value) for value in ([converted] if isinstance(converted, Value) else converted)]

    def as_builtin(
        self, name: str, /, *operands: Tensor, results: Sequence[DType] | None = None, **options: Any
    ) -> Conversion:
        outputs = list(self._stand_in_outputs(results))
        return _StandIn(self, name, [operand.value for operand in operands], outputs, Options(present=True, **options))

    def _stand_in_outputs(self, results: Sequence[DType] | None) -> Iterator[StoredTensor]:
        if results is not None:
            yield from (_stored(dtype, ()) for dtype in results)
            return
        for position in range(len(self.operator.outputs)):
            yield _stored(self.output_dtype(position), self.output_tensor(position).shape)


def _stored(dtype: DType, shape: tuple[int, ...]) -> StoredTensor:
    return StoredTensor("", dtype_name(dtype).upper(), shape, None, None, None, False, None)


class _StandIn(Conversion):
    """A builtin operator that is not in the file."""

    def __init__(
        self, op: FlexOp, name: str, operands: Sequence[Value], outputs: Sequence[StoredTensor], options: Options
    ) -> None:
        inputs, results = tuple(range(len(operands))), tuple(range(len(outputs)))
        super().__init__(op.scope, Operator(name, False, 1, inputs, results, (), options, b""))
        self._operands, self._outputs = operands, outputs

    def optional(self, position: int) -> Value | None:
        return self._operands[position] if position < len(self._operands) else None

    def input_tensor(self, position: int) -> StoredTensor:
        value = self.input(position)
        return _stored(value.dtype, tuple(map(dims.estimate, value.shape)))

    def output_tensor(self, position: int = 0) -> StoredTensor:
        self.require(position < len(self._outputs), "output {} is missing", position)
        return self._outputs[position]
