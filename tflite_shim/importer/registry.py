"""The table of converters."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from iree_core.compiler.registry import load_package
from tflite_shim.file.custom_options import read_custom_options
from tflite_shim.file.records import Operator
from tflite_shim.importer import operators
from tflite_shim.importer.conversion import Convert, Converter

_C = TypeVar("_C", bound=Convert)
_CONVERTERS: dict[str, Converter] = {}
FLEX_CONVERTERS: dict[str, Converter] = {}
"""Those of the modules that have been imported, by custom code."""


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
    for each in used:
        if each.is_custom and each.name not in known and (found := _flex_converter(each)):
            known[each.name] = found
    return known


def _flex_converter(operator: Operator) -> Converter | None:
    from tflite_shim.importer import flex

    code, options = operator.name, operator.custom_options
    # The converter gives each of TensorFlow's operators a map. Without one, it is someone's own of the same name.
    if code not in flex.MODULES and options and isinstance(read_custom_options(code, options), dict):
        code = operator.flex_name
    if code not in flex.MODULES:
        return None
    importlib.import_module(f"{flex.__name__}.{flex.MODULES[code]}")
    return FLEX_CONVERTERS[code]
