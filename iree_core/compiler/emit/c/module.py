"""Translates a VM module to a C header, a C source file and the bytes of its rodata."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from iree_core.compiler.emit.c.function import FunctionEmitter
from iree_core.compiler.emit.c.symbols import Symbols
from iree_core.compiler.emit.c.syntax import C_TYPES, indented, literal, prototype, string_literal
from iree_core.vm.module import RODATA_ALIGNMENT, Module
from iree_core.vm.types import REF
from iree_core.vm.verifier import verify_module

_BANNER = "/* Generated from a VM module. Do not edit. */"
_HARMLESS_WARNINGS = (
    *("unused-variable", "unused-but-set-variable", "unused-parameter", "unused-but-set-parameter"),
    *("unused-function", "tautological-compare", "type-limits", "overlength-strings"),
)


class ModuleEmitter:
    def __init__(self, module: Module, prefix: str) -> None:
        self._module = module
        self._prefix = prefix
        self._bodies = verify_module(module)
        self._symbols = Symbols(module, prefix)
        self._functions = FunctionEmitter(module, self._symbols)
        self._attribute_tables = {
            index: self._symbols.unique(f"{name}_attributes") for name, index in module.exports.items()
        }
        self.rodata_file_name = f"{prefix}_rodata.bin"

    def header(self) -> str:
        guard = f"{self._prefix}_VM_MODULE_H_"
        exports = [f"{self._functions.declaration(index)};" for index in self._module.exports.values()]
        return _join(
            [_BANNER, f"#ifndef {guard}", f"#define {guard}"],
            ['#include "vm.h"'],
            [f"extern const vm_module_t {self._prefix}_module;"],
            exports,
            ["#endif"],
        )

    def source(self) -> str:
        imports = zip(self._symbols.imports, self._module.imports, strict=True)
        private = [index for index, function in enumerate(self._module.functions) if not function.exported]
        return _join(
            [_BANNER, f'#include "{self._prefix}.h"'],
            ["#include <stdlib.h>"],
            ['#include "vm_ops.h"'],
            [f'#pragma GCC diagnostic ignored "-W{warning}"' for warning in _HARMLESS_WARNINGS],
            [f"{prototype(symbol, each.convention)};" for symbol, each in imports],
            self._state(),
            self._rodata(),
            [f"{self._functions.declaration(index)};" for index in private],
            *(self._functions.definition(index, body) for index, body in enumerate(self._bodies)),
            self._destroy(),
            self._create(),
            *self._descriptor(),
        )

    def rodata_chunks(self) -> Iterator[bytes | memoryview]:
        """The content of the file that the source includes."""
        for segment in self._module.rodata:
            yield segment.data
            yield bytes(_padding(len(segment)))

    def _state(self) -> list[str]:
        symbols = self._symbols
        variables = zip(symbols.globals, self._module.globals, strict=True)
        fields = [f"void* {symbols.dependency_field(name)};" for name in symbols.dependencies]
        fields += [f"{C_TYPES[each.type]} {name};" for name, each in variables]
        return ["typedef struct {", *indented(fields or ["char unused;"]), f"}} {self._prefix}_state_t;"]

    def _rodata(self) -> list[str]:
        if not self._module.rodata:
            return []
        start, offset, buffers = f"{self._prefix}_rodata_bytes", 0, []
        for segment in self._module.rodata:
            buffers.append(f"VM_STATIC_BUFFER({start} + {offset}, {len(segment)}),")
            offset += len(segment) + _padding(len(segment))
        directives = [".pushsection .rodata", f".balign {RODATA_ALIGNMENT}", f".globl {start}", f".hidden {start}"]
        directives += [f"{start}:", f'.incbin \\"{self.rodata_file_name}\\"', ".popsection"]
        return [
            "__asm__(",
            *indented(f'"{directive}\\n"' for directive in directives),
            ");",
            f'extern const uint8_t {start}[] __attribute__((visibility("hidden")));',
            *_array(f"static vm_buffer_t {self._prefix}_rodata", buffers),
        ]

    def _destroy(self) -> list[str]:
        variables = zip(self._symbols.globals, self._module.globals, strict=True)
        body = [
            f"{self._prefix}_state_t* state = module_state;",
            "if (state == NULL) return;",
            *(f"vm_ref_release(state->{name});" for name, each in variables if each.type is REF),
            "free(state);",
        ]
        return [f"static void {self._prefix}_destroy(void* module_state) {{", *indented(body), "}"]

    def _create(self) -> list[str]:
        symbols, initializer = self._symbols, self._module.initializer
        fields = map(symbols.dependency_field, symbols.dependencies)
        variables = zip(symbols.globals, self._module.globals, strict=True)
        body = [
            f"{self._prefix}_state_t* state = malloc(sizeof *state);",
            "if (state == NULL) return vm_out_of_memory();",
            *(f"state->{field} = dependency_states[{index}];" for index, field in enumerate(fields)),
            *(f"state->{name} = {literal(each.type, each.initial)};" for name, each in variables),
            f"vm_status_t status = {'NULL' if initializer is None else f'{symbols.functions[initializer]}(state)'};",
            "if (status == NULL) *out_state = state;",
            f"else {self._prefix}_destroy(state);",
            "return status;",
        ]
        signature = f"static vm_status_t {self._prefix}_create(void* const* dependency_states, void** out_state)"
        return [f"{signature} {{", *indented(body), "}"]

    def _descriptor(self) -> Iterator[list[str]]:
        prefix, exports = self._prefix, []
        for index, table in self._attribute_tables.items():
            function, symbol = self._module.functions[index], self._symbols.functions[index]
            yield _attribute_table(table, function.attributes)
            exports.append(
                f'{{{string_literal(function.name)}, "{function.convention}", (vm_function_t){symbol}, {table}}},'
            )
        yield _array(f"static const vm_export_t {prefix}_exports", [*exports, "{0},"])
        yield _attribute_table(f"{prefix}_attributes", self._module.attributes)
        names = [f"{string_literal(name)}," for name in self._symbols.dependencies]
        yield _array(f"static const char* const {prefix}_needs", [*names, "NULL,"])
        members = [f".name = {string_literal(self._module.name)},", f".dependencies = {prefix}_needs,"]
        members += [f".{name} = {prefix}_{name}," for name in ("attributes", "exports", "create", "destroy")]
        yield [f"const vm_module_t {prefix}_module = {{", *indented(members), "};"]


def _padding(length: int) -> int:
    return -length % RODATA_ALIGNMENT


def _array(declaration: str, rows: list[str]) -> list[str]:
    return [f"{declaration}[] = {{", *indented(rows), "};"]


def _attribute_table(symbol: str, attributes: Mapping[str, str]) -> list[str]:
    rows = [f"{{{string_literal(key)}, {string_literal(value)}}}," for key, value in attributes.items()]
    return _array(f"static const vm_attribute_t {symbol}", [*rows, "{0},"])


def _join(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
