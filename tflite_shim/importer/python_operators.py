"""Converts the operators that the user has written in Python into calls of VM imports."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.entry import EntryPoint
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.dtypes import RESOURCE
from tflite_shim.api.python_operators import PythonOperator
from tflite_shim.file.custom_options import read_custom_options
from tflite_shim.importer.conversion import Conversion, Converter


@frozen
class PythonCall(Op):
    kernel = "python"
    name: str
    options: bytes
    shapes: tuple[tuple[Dim | None, ...], ...]

    def infer(self, s: Inference, *operands: TensorType | None) -> Sequence[TensorType]:
        shapes = ([s.data_dependent() if dim is None else dim for dim in shape] for shape in self.shapes)
        return [s.result(shape, index) for index, shape in enumerate(shapes)]

    @property
    def import_name(self) -> str:
        return f"python.{self.name}"

    def attributes(self) -> dict[str, Any]:
        return {"name": self.name, "options": self.options}


@frozen
class PythonCallOnResources(PythonCall):
    """It may change what a resource holds."""

    has_effects = True


def python_converters(operators: Mapping[str, PythonOperator]) -> dict[str, Converter]:
    return {name: Converter(functools.partial(_convert, each)) for name, each in operators.items()}


def shape_rule_results(entry: EntryPoint) -> str:
    """All that the user's shape rules have contributed to an entry point. It stands for them in the cache key."""
    calls = [node.op for graph in entry.graph.walk() for node in graph.nodes if isinstance(node.op, PythonCall)]
    return repr((calls, list(entry.assumptions.checks)))


def _convert(definition: PythonOperator, c: Conversion) -> Sequence[Value]:
    inputs = [c.optional(position) for position in range(len(c.operator.inputs))]
    given = [value and tuple(_Extent.of(dim, c) for dim in value.shape) for value in inputs]
    try:
        returned = definition.shapes(given, read_custom_options(c.name, c.operator.custom_options))
        shapes = tuple(tuple(None if dim is None else _dim(dim) for dim in shape) for shape in returned)
    except Exception as error:
        c.fail("its shape rule failed on {}: {}", [value and value.shape for value in inputs], repr(error))
    wanted = len(c.operator.outputs)
    c.require(len(shapes) == wanted, "its shape rule gave {} shapes for {} outputs", len(shapes), wanted)
    is_opaque = [c.output_tensor(position).type in ("RESOURCE", "VARIANT") for position in range(wanted)]
    elements = [Element(RESOURCE) if flag else c.output_element(position) for position, flag in enumerate(is_opaque)]
    has_effects = any(is_opaque) or any(value.dtype == RESOURCE for value in inputs if value)
    call = (PythonCallOnResources if has_effects else PythonCall)(c.name, c.operator.custom_options, shapes)
    return c.builder.add_many(call, *inputs, elements=elements)


def _dim(extent: Any) -> Dim:
    return extent.dim if isinstance(extent, _Extent) else operator.index(extent)


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[_Extent, Any], Any]:
    def method(self: _Extent, other: Any) -> Any:
        step = -1 if reflected else 1
        if not hasattr(other, "__index__"):
            return function(*(int(self), other)[::step])
        return _Extent.of(function(*(self.dim, _dim(other))[::step]), self.checker)

    return method


def _comparison(condition: Callable[[Dim, Dim], Dim]) -> Callable[[_Extent, Any], bool]:
    def method(self: _Extent, other: Any) -> Any:
        return self.checker.guard(condition(self.dim, _dim(other))) if hasattr(other, "__index__") else NotImplemented

    return method


class _Extent:
    """A symbolic dim that acts as an int, so that a shape rule need not know about symbols.

    Integer arithmetic stays symbolic. Whatever needs the value gets the present one, under a guard.
    """

    def __init__(self, dim: Expr, checker: Checker) -> None:
        self.dim, self.checker = dim, checker

    @staticmethod
    def of(dim: Dim, checker: Checker) -> _Extent | int:
        return _Extent(dim, checker) if isinstance(dim, Expr) else dim

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)
    __eq__ = _comparison(dims.equal)
    __lt__, __gt__ = _comparison(dims.less), _comparison(lambda a, b: dims.less(b, a))
    __le__, __ge__ = _comparison(dims.at_most), _comparison(lambda a, b: dims.at_most(b, a))

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return self.checker.static(self.dim)

    def __hash__(self) -> int:
        return hash(int(self))

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __pow__(self, other: Any) -> Any:
        return int(self) ** other

    def __repr__(self) -> str:
        return "?" if self.dim.hint is None else str(self.dim.hint)
