"""Reads the relocatable ELF objects that LLVM emits."""

from __future__ import annotations

from dataclasses import dataclass, field
from struct import Struct

from iree_core.compiler.machine.relocations import LinkError
from iree_core.hal import elf
from iree_core.tuples import NamedTuple

SYMBOL = Struct("<IBBHQQ")
"""name, binding and type, visibility, section, value, size"""

_SECTION_HEADER = Struct("<IIQQQQIIQQ")
_SHT_SYMTAB, _SHT_RELA, _SHT_NOBITS = 2, 4, 8
_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4


class Symbol(NamedTuple):
    name: str
    section: int  # 0 if it is undefined.
    offset: int


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: Symbol
    addend: int


@dataclass(eq=False, repr=False)
class Section:
    name: str
    content: bytes
    alignment: int
    executable: bool
    mutable: bool
    relocations: list[Relocation] = field(default_factory=list)


class _Header(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ObjectFile:
    """The symbols of an object, and by index the sections that belong in memory."""

    def __init__(self, content: bytes) -> None:
        if not content.startswith(elf.IDENTITY):
            raise LinkError("expected a 64-bit ELF object")
        self._content = content
        _, _, machine, _, _, _, table, *_, count, names = elf.FILE_HEADER.unpack_from(content)
        self.machine: int = machine
        rows = _SECTION_HEADER.iter_unpack(content[table : table + count * _SECTION_HEADER.size])
        headers = [_Header(*row) for row in rows]

        self.sections: dict[int, Section] = {}
        for index, header in enumerate(headers):
            name = self._string(headers[names], header.name)
            if header.flags & _SHF_ALLOC and name != ".eh_frame":  # Nothing unwinds through a kernel.
                self.sections[index] = self._section(name, header)
        self.symbols = [
            Symbol(self._string(headers[header.link], name), section, value)
            for header in headers
            if header.kind == _SHT_SYMTAB
            for name, _, _, section, value, _ in SYMBOL.iter_unpack(self._bytes(header))
        ]
        for header in headers:
            if header.kind == _SHT_RELA and header.info in self.sections:
                self.sections[header.info].relocations += [
                    Relocation(offset, kind, self.symbols[symbol], addend)
                    for offset, kind, symbol, addend in elf.RELOCATION.iter_unpack(self._bytes(header))
                ]

    def _section(self, name: str, header: _Header) -> Section:
        # Constant tables of pointers are marked writable only so that they can be relocated.
        mutable = bool(header.flags & _SHF_WRITE) and not name.startswith(".data.rel.ro")
        content = bytes(header.size) if header.kind == _SHT_NOBITS else self._bytes(header)
        return Section(name, content, max(header.alignment, 1), bool(header.flags & _SHF_EXECINSTR), mutable)

    def _bytes(self, header: _Header) -> bytes:
        return self._content[header.offset : header.offset + header.size]

    def _string(self, table: _Header, offset: int) -> str:
        start = table.offset + offset
        return self._content[start : self._content.index(0, start)].decode()
