"""Makes an executable library of kernels. `hal/native/library.h` describes the tables emitted here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from llvmlite import ir

from iree_core.compiler.codegen.linker import link
from iree_core.compiler.codegen.object_file import LinkError
from iree_core.hal.executable import LIBRARY_VERSION

QUERY_SYMBOL = "hal_executable_library_query"

_I8, _I32 = ir.IntType(8), ir.IntType(32)
_POINTER = ir.PointerType()
_NULL = ir.Constant(_POINTER, None)
_ENTRY_POINT = ir.FunctionType(_I32, [_POINTER, _POINTER])
_NO_SANITIZER = 0


def link_library(
    name: str,
    target_triple: str,
    features: Collection[str],
    kernels: Sequence[tuple[str, bytes]],
    tags: Sequence[str] | None,
    compile: Callable[[ir.Module], bytes],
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
    compile: Callable[[ir.Module], bytes],
    query_symbol: str = QUERY_SYMBOL,
) -> bytes:
    """The ELF object with the query function and its tables, to be linked with the kernels' objects."""
    tags = tags or [""] * len(symbols)
    if len(tags) != len(symbols):
        raise ValueError(f"{len(symbols)} entry points cannot have {len(tags)} tags")
    module = ir.Module(query_symbol)
    module.triple = target_triple
    constants = _Constants(module)
    functions = {symbol: ir.Function(module, _ENTRY_POINT, symbol) for symbol in dict.fromkeys(symbols)}
    header = [
        _I32(LIBRARY_VERSION),
        _I32(_NO_SANITIZER),
        constants.text(name),
        constants.text(",".join(sorted(features))),
    ]
    fields = [
        ir.Constant.literal_struct(header),
        _I32(0),  # Kernels import nothing.
        _I32(len(symbols)),
        _NULL,
        constants.table([functions[symbol] for symbol in symbols]),
        constants.table([constants.text(symbol) for symbol in symbols]),
        constants.table([constants.text(tag) for tag in tags]),
    ]
    _define_query(module, query_symbol, constants.add(ir.Constant.literal_struct(fields)))
    return compile(module)


def _define_query(module: ir.Module, symbol: str, library: ir.Value) -> None:
    query = ir.Function(module, ir.FunctionType(_POINTER, [_I32]), symbol)
    query.attributes.add("nounwind")
    builder = ir.IRBuilder(query.append_basic_block())
    understood = builder.icmp_unsigned(">=", query.args[0], _I32(LIBRARY_VERSION))
    builder.ret(builder.select(understood, library, _NULL))


class _Constants:
    """Private constants of a module, as untyped pointers."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._texts: dict[str, ir.Value] = {}

    def add(self, value: ir.Constant) -> ir.Value:
        variable = ir.GlobalVariable(self._module, value.type, f"constant.{len(self._module.globals)}")
        variable.initializer = value
        variable.global_constant = True
        variable.linkage = "private"
        return _untyped(variable)

    def text(self, text: str) -> ir.Value:
        if text not in self._texts:
            content = bytearray(text.encode(errors="replace") + b"\0")
            self._texts[text] = self.add(ir.Constant(ir.ArrayType(_I8, len(content)), content))
        return self._texts[text]

    def table(self, pointers: Sequence[ir.Value]) -> ir.Value:
        return self.add(ir.Constant(ir.ArrayType(_POINTER, len(pointers)), [_untyped(each) for each in pointers]))


def _untyped(pointer: ir.Value) -> ir.Value:
    return ir.FormattedConstant(_POINTER, pointer.get_reference())
