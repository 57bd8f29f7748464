"""The inputs and outputs of a main graph or a signature, and the values to feed them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.quantization import is_quantized, quantize
from tflite_shim.commands.inputs.seeded import with_seeded_inputs
from tflite_shim.file.dependencies import FILE_OPERATORS, uses_files
from tflite_shim.file.records import Subgraph
from tflite_shim.interpreter import Interpreter
from tflite_shim.runtime.details import Details

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE")
_T = TypeVar("_T")
PerInput: TypeAlias = Sequence[_T] | Mapping[Any, _T]
"""Values for some inputs: in order, or by name or position."""


class NamedValues(list[Any]):
    """Pairs of a name and a value, as a command line gives them: a name may be None, or come again."""


@dataclass(frozen=True)
class Ports:
    """A signature's details carry the signature's own names. `graph` is None for a compiled module."""

    signature: str | None
    inputs: list[Details]
    outputs: list[Details]
    aliases: Mapping[str, int]
    subgraph: int
    graph: Subgraph | None
    may_use_files: bool
    has_state: bool

    @staticmethod
    def of(interpreter: Interpreter, signature: str | None = None) -> Ports:
        program = interpreter._interpreter.program
        signatures = program.interface.signatures
        if signature is None:
            subgraph, inputs, outputs = 0, interpreter.get_input_details(), interpreter.get_output_details()
        else:
            runner, subgraph = interpreter.get_signature_runner(signature), signatures[signature].subgraph
            sides = runner.get_input_details(), runner.get_output_details()
            inputs, outputs = ([{**details, "name": name} for name, details in side.items()] for side in sides)
        positions = {details["index"]: position for position, details in enumerate(inputs)}
        named = (item for each in signatures.values() if each.subgraph == subgraph for item in each.inputs.items())
        aliases = {name: positions[index] for name, index in named if index in positions}
        aliases |= {details["name"]: position for position, details in enumerate(inputs)}
        graph = program.model.subgraphs[subgraph] if program.can_compile else None
        has_checkpoints = any(name.startswith(FILE_OPERATORS) for name in program.interface.custom_operators)
        may_use_files = has_checkpoints and (graph is None or uses_files(program.model, subgraph))
        has_state = not program.interface.entries[subgraph].is_stateless
        return Ports(signature, inputs, outputs, aliases, subgraph, graph, may_use_files, has_state)

    @functools.cached_property
    def makers(self) -> list[str | None]:
        """The operator that computes each output, behind those that only convert or reshape it."""
        names: dict[int, str | None] = {}
        for each in self.graph.operators if self.graph else ():
            name = names.get(each.inputs[0]) if each.name in _CONVERSIONS and each.inputs else each.name
            names.update(dict.fromkeys(each.outputs, name))
        return [names.get(details["index"]) for details in self.outputs]

    def has_input(self, name: str) -> bool:
        return name in self.aliases

    def assign(
        self,
        items: Iterable[tuple[str | int | None, _T]],
        what: str,
        suits: Callable[[_T, Details], bool] = lambda value, details: True,
    ) -> dict[int, _T]:
        """Values by input position. Each without a name takes the first input that is left, and that it `suits`."""
        assigned: dict[int, _T] = {}
        unnamed = []
        for name, value in items:
            if name is None:
                unnamed.append(value)
            elif (position := self._position(name)) in assigned:
                raise ValueError(f"input {name!r} is given twice")
            else:
                assigned[position] = value
        free = [position for position in range(len(self.inputs)) if position not in assigned]
        if len(unnamed) > len(free):
            raise ValueError(f"got {len(assigned) + len(unnamed)} {what} for a model with {len(self.inputs)} input(s)")
        for value in unnamed:
            position = next((each for each in free if suits(value, self.inputs[each])), free[0])
            assigned[position] = value
            free.remove(position)
        return assigned

    def shapes_by_position(self, shapes: PerInput[Sequence[int]]) -> dict[int, Sequence[int]]:
        return self.assign(named_values(shapes), "shapes")

    def resized(self, shapes: PerInput[Sequence[int]]) -> Ports:
        inputs = list(self.inputs)
        for position, shape in self.shapes_by_position(shapes).items():
            if any(not isinstance(extent, int | np.integer) or not 0 <= extent < 2**31 for extent in shape):
                raise ValueError(f"{list(shape)} is no shape")
            inputs[position] = {**inputs[position], "shape": np.array(shape, np.int32)}
        return dataclasses.replace(self, inputs=inputs)

    def feeds(self, rng: np.random.Generator, supplied: PerInput[Array] = ()) -> list[Array]:
        """A value for each input: the supplied one, in the input's type, or else a seeded one."""
        given = self.assign(named_values(supplied), "inputs")
        fitted = {position: self.fitted(position, value) for position, value in given.items()}
        for position, details in enumerate(self.inputs):
            if self.may_use_files and np.dtype(details["dtype"]).kind == "S":  # A seeded word could name a real file.
                fitted.setdefault(position, np.full(details["shape"], b"", object))
        return with_seeded_inputs(rng, self.inputs, fitted, self.graph)

    def fitted(self, position: int, value: Array) -> Array:
        return _fitted(np.asarray(value), self.inputs[position])

    def _position(self, name: str | int) -> int:
        if name in self.aliases:
            return self.aliases[str(name)]
        if str(name).isdecimal() and int(name) < len(self.inputs):
            return int(name)
        raise ValueError(f"the model has no input {name!r}; its inputs are {[each['name'] for each in self.inputs]}")


def one_set_of_shapes(shapes: Any) -> PerInput[Sequence[int]]:
    """A lone shape is that of the first input."""
    is_one_shape = not isinstance(shapes, Mapping) and any(isinstance(each, int | np.number | float) for each in shapes)
    return [shapes] if is_one_shape else shapes


def named_values(values: Iterable[_T] | Mapping[Any, _T]) -> Iterable[tuple[str | int | None, _T]]:
    if isinstance(values, NamedValues):
        return values
    return values.items() if isinstance(values, Mapping) else ((None, value) for value in values)


def _fitted(array: Array, details: Details) -> Array:
    """Adds a missing batch axis, quantises real values, and makes any other change of type that loses nothing."""
    dtype = np.dtype(details["dtype"])
    if array.ndim + 1 == len(details["shape"]) and details["shape"][0] == 1:
        array = array[np.newaxis]
    if array.dtype == dtype or (dtype.kind == "S" and array.dtype.kind in "SUO"):
        return array
    if array.dtype.kind == "f" and (dtype.kind == "f" or is_quantized(details)):
        return quantize(array, details)
    if dtype.kind != "S" and array.dtype.kind in "biufc" and (array.dtype.kind != "c" or dtype.kind == "c"):
        with np.errstate(invalid="ignore"):
            converted = array.astype(dtype)
        if dtype.kind == "c" or np.array_equal(converted, array):
            return converted
    raise ValueError(f"input {details['name']!r} is {dtype.name}, which cannot hold these {array.dtype.name} values")
