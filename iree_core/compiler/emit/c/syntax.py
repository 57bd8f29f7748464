"""How VM types, constants and text are spelled in C."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from iree_core.vm.types import F32, I32, I64, INTEGER_RANGES, REF, Type, parse_convention

C_TYPES = {I32: "int32_t", I64: "int64_t", F32: "float", REF: "vm_ref_t*"}

_MAX_IDENTIFIER_LENGTH = 96


def identifier(name: str) -> str:
    """The letters and digits of `name`, joined by underscores: no other text from a model becomes C."""
    return "_".join(re.findall("[A-Za-z0-9]+", name))[:_MAX_IDENTIFIER_LENGTH]


def string_literal(text: str) -> str:
    """Quotes, backslashes, the `?` of trigraphs and all but printable ASCII are escaped."""
    content = text.encode("utf-8", "surrogatepass")
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], content).decode() + '"'


def literal(type_: Type, value: float | None) -> str:
    if value is None:
        return "NULL"
    if type_ is not F32:
        # C has no negative literals, and the magnitude of the lowest value does not fit its type.
        text = f"{type_.name.replace('I', 'INT')}_MIN" if value == INTEGER_RANGES[type_].start else str(value)
    elif math.isfinite(value):
        text = f"{value!r}f"
    else:
        text = repr(value).replace("inf", "INFINITY").replace("nan", "NAN")
    return f"({text})" if text.startswith("-") else text


def register_name(type_: Type, index: int) -> str:
    return f"{type_}_{index}"


def prototype(symbol: str, convention: str) -> str:
    parameters, results = parse_convention(convention)
    declarations = [
        "void* module_state",
        *(f"{C_TYPES[type_]} {register_name(type_, index)}" for index, type_ in enumerate(parameters)),
        *(f"{C_TYPES[type_]}* out{index}" for index, type_ in enumerate(results)),
    ]
    return f"vm_status_t {symbol}({', '.join(declarations)})"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
