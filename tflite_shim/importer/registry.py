"""The table of converters."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.registry import load_package
from tflite_shim.importer import operators

if TYPE_CHECKING:
    from tflite_shim.file.records import Operator
    from tflite_shim.importer.conversion import Conversion

Convert = Callable[["Conversion"], "Value | Sequence[Value]"]
_C = TypeVar("_C", bound=Convert)


class Converter(NamedTuple):
    convert: Convert
    types: tuple[str, ...]
    typed_input: int
    is_custom: bool


_CONVERTERS: dict[str, Converter] = {}


def converter(*names: str, types: str = "", typed_input: int = 0, custom: bool = False) -> Callable[[_C], _C]:
    """Registers the converter of the named operators. It gives one value for each of the operator's outputs.

    `types` lists, in lower case and apart by spaces, the file types accepted for input number `typed_input`; none
    means any. If float32 is among them, float16 and quantised types that are not are computed in float32.
    """

    def register(convert: _C) -> _C:
        _CONVERTERS.update(dict.fromkeys(names, Converter(convert, tuple(types.split()), typed_input, custom)))
        return convert

    return register


def converter_of(name: str) -> Converter:
    importlib.import_module(f"{operators.__name__}.{operators.MODULES[name]}")
    return _CONVERTERS[name]


def converters() -> Mapping[str, Converter]:
    """All but those of Flex operators."""
    load_package(operators.__name__)
    return _CONVERTERS


def converters_for(used: Sequence[Operator], extra: Mapping[str, Converter] | None = None) -> dict[str, Converter]:
    """The `extra` ones win."""
    known = {each.name: converter_of(each.name) for each in used if each.name in operators.MODULES} | dict(extra or {})
    if missing := [each for each in used if each.is_custom and each.name not in known]:
        from tflite_shim.importer.flex import load_converters

        known |= load_converters(missing)
    return known
