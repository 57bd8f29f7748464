"""Makes an executable library of kernels. `hal/native/library.h` describes the tables emitted here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from iree_core.compiler.backend.linker import link
from iree_core.compiler.codegen.llvm_text import (
    POINTER,
    LlvmValue,
    ModuleText,
    byte_array,
    global_name,
    listed,
)
from iree_core.compiler.machine.relocations import LinkError
from iree_core.hal.executable import LIBRARY_VERSION

QUERY_SYMBOL = "hal_executable_library_query"

_NULL = LlvmValue(POINTER, "null")
_NO_SANITIZER = 0


def link_library(
    name: str,
    target_triple: str,
    features: Collection[str],
    kernels: Sequence[tuple[str, bytes]],
    tags: Sequence[str] | None,
    compile: Callable[[str], bytes],
) -> bytes:
    """The shared object that `Executable` loads. `kernels` has a symbol and an ELF object for each entry point."""
    objects: dict[str, bytes] = {}
    for symbol, content in kernels:
        if objects.setdefault(symbol, content) != content:
            raise LinkError(f"two different kernels are named {symbol!r}")
    symbols = [symbol for symbol, _ in kernels]
    objects[QUERY_SYMBOL] = library_object(name, target_triple, features, symbols, tags, compile)
    return link(objects, QUERY_SYMBOL)


def library_object(
    name: str,
    target_triple: str,
    features: Collection[str],
    symbols: Sequence[str],
    tags: Sequence[str] | None,
    compile: Callable[[str], bytes],
    query_symbol: str = QUERY_SYMBOL,
) -> bytes:
    """The ELF object with the query function and its tables, to be linked with the kernels' objects."""
    tags = tags or [""] * len(symbols)
    if len(tags) != len(symbols):
        raise ValueError(f"{len(symbols)} entry points cannot have {len(tags)} tags")
    module = ModuleText(target_triple, query_symbol, POINTER, ["i32"], "nounwind")

    @functools.cache
    def text(content: str) -> LlvmValue:
        return module.store_constant(byte_array(content.encode(errors="replace") + b"\0"))

    def table(pointers: Sequence[LlvmValue]) -> LlvmValue:
        return module.store_constant(LlvmValue(f"[{len(pointers)} x {POINTER}]", f"[{listed(pointers)}]"))

    header = _struct(_word(LIBRARY_VERSION), _word(_NO_SANITIZER), text(name), text(",".join(sorted(features))))
    library = _struct(
        header,
        _word(0),  # Kernels import nothing.
        _word(len(symbols)),
        _NULL,
        table([module.declare(global_name(symbol), "i32", [POINTER, POINTER]) for symbol in symbols]),
        table([text(symbol) for symbol in symbols]),
        table([text(tag) for tag in tags]),
    )
    understood = module.compute("i1", f"icmp uge {module.arguments[0].typed}, {LIBRARY_VERSION}")
    module.perform(f"ret {module.select(understood, module.store_constant(library), _NULL).typed}")
    return compile(str(module))


def _word(number: int) -> LlvmValue:
    return LlvmValue("i32", str(number))


def _struct(*fields: LlvmValue) -> LlvmValue:
    return LlvmValue(f"{{{', '.join(field.type for field in fields)}}}", f"{{{listed(fields)}}}")
