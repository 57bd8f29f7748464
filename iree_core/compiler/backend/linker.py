"""Links ELF objects into one minimal shared object.

The result has a data segment (headers, dynamic tables, constants) and a code segment, and exports one function,
which is also its entry point. All that is left for a loader is to add the load address to a few pointers.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping

from iree_core.compiler.backend.object_file import SYMBOL, ObjectFile, Section, Symbol
from iree_core.compiler.machine.relocations import ABSOLUTE_64, PAGE_SIZES, LinkError, apply_relocation, erratum_gap
from iree_core.hal import elf

# A kernel's loops then sit in cache lines the same way, whatever it is linked with.
_CODE_ALIGNMENT = 64
_SEGMENT_COUNT = 4
_DYNAMIC_ENTRY_COUNT = 9
_GLOBAL_FUNCTION = 0x12


def link(objects: Mapping[str, bytes], exported: str) -> bytes:
    """Link objects, given by the symbol that each provides to the others. An object may be given more than once."""
    return Linker(objects, exported).link()


class Linker:
    """Builds the memory image; the file is the image without the gap between its segments."""

    def __init__(self, objects: Mapping[str, bytes], exported: str) -> None:
        parsed = {content: ObjectFile(content) for content in objects.values()}
        self._providers = {name: parsed[content] for name, content in objects.items()}
        self._names = {file: name for name, file in self._providers.items()}
        self._exported = exported
        self._machine = self._providers[exported].machine
        if self._machine not in PAGE_SIZES or any(file.machine != self._machine for file in self._names):
            raise LinkError("the objects must all be for one architecture that has a target")
        self._page_size = PAGE_SIZES[self._machine]
        self._image = bytearray(elf.FILE_HEADER.size + _SEGMENT_COUNT * elf.SEGMENT_HEADER.size)
        self._addresses: dict[tuple[ObjectFile, int], int] = {}

    def link(self) -> bytes:
        dynamic = self._append(bytes(_DYNAMIC_ENTRY_COUNT * elf.DYNAMIC_ENTRY.size))
        symbols = self._append(bytes(2 * SYMBOL.size))
        pointer_table_size = self._count_pointers() * elf.RELOCATION.size
        pointer_table = self._append(bytes(pointer_table_size))
        names = f"\0{self._exported}\0".encode()
        tags = {
            elf.DT_HASH: self._append(struct.pack("<5I", 1, 2, 1, 0, 0)),  # One bucket, holding symbol 1 of 2.
            elf.DT_STRTAB: self._append(names),
            elf.DT_STRSZ: len(names),
            elf.DT_SYMTAB: symbols,
            elf.DT_SYMENT: SYMBOL.size,
            elf.DT_RELA: pointer_table,
            elf.DT_RELASZ: pointer_table_size,
            elf.DT_RELAENT: elf.RELOCATION.size,
            elf.DT_NULL: 0,
        }
        self._place_sections(executable=False)
        data_size = self._append(b"", _CODE_ALIGNMENT)
        # A gap of exactly one page parts the segments, and keeps addresses and file offsets equal within a page.
        code_start = data_size + self._page_size
        self._append(bytes(self._page_size))
        self._place_sections(executable=True)

        entry = self._provided_address(self._exported)
        self._write(dynamic, b"".join(elf.DYNAMIC_ENTRY.pack(*item) for item in tags.items()))
        self._write(symbols + SYMBOL.size, SYMBOL.pack(1, _GLOBAL_FUNCTION, 0, 1, entry, 0))
        self._write(pointer_table, self._relocate())
        self._write(0, self._headers(entry, dynamic, data_size))
        return bytes(self._image[:data_size] + self._image[code_start:])

    def _append(self, content: bytes, alignment: int = 8) -> int:
        self._image += bytes(-len(self._image) % alignment)
        address = len(self._image)
        self._image += content
        return address

    def _write(self, address: int, content: bytes) -> None:
        self._image[address : address + len(content)] = content

    def _count_pointers(self) -> int:
        sections = (section for file in self._names for section in file.sections.values())
        return sum(each.kind == ABSOLUTE_64[self._machine] for section in sections for each in section.relocations)

    def _place_sections(self, *, executable: bool) -> None:
        for file, name in self._names.items():
            for index, section in file.sections.items():
                if section.mutable and section.content:
                    raise LinkError(
                        f"cannot link {name}: it has variables in {section.name}, but may have only constants"
                    )
                if section.executable == executable:
                    alignment = max(section.alignment, _CODE_ALIGNMENT) if executable else section.alignment
                    places = [(each.kind, each.offset) for each in section.relocations]
                    self._image += bytes(erratum_gap(self._machine, places, self._append(b"", alignment), alignment))
                    self._addresses[file, index] = self._append(section.content, alignment)

    def _relocate(self) -> bytes:
        """Apply every relocation, and return the table of those that the loader must finish."""
        pointers = bytearray()
        for file, index in self._addresses:
            try:
                pointers += self._relocate_section(file, file.sections[index], self._addresses[file, index])
            except LinkError as error:
                raise LinkError(f"cannot link {self._names[file]}: {error}") from None
        return bytes(pointers)

    def _relocate_section(self, file: ObjectFile, section: Section, address: int) -> bytearray:
        pointers = bytearray()
        for offset, kind, symbol, addend in section.relocations:
            target = self._address_of(file, symbol) + addend
            if kind != ABSOLUTE_64[self._machine]:
                apply_relocation(self._image, self._machine, kind, address + offset, target)
            elif section.executable:
                raise LinkError("its code is not position-independent")
            else:
                pointers += elf.RELOCATION.pack(address + offset, elf.RELATIVE_RELOCATION[self._machine], 0, target)
        return pointers

    def _address_of(self, file: ObjectFile, symbol: Symbol) -> int:
        if symbol.section in file.sections:
            return self._addresses[file, symbol.section] + symbol.offset
        if symbol.name not in self._providers:
            raise LinkError(f"it refers to {symbol.name!r}, but kernels can call no library")
        return self._provided_address(symbol.name)

    def _provided_address(self, name: str) -> int:
        file = self._providers[name]
        for symbol in file.symbols:
            if symbol.name == name and symbol.section in file.sections:
                return self._address_of(file, symbol)
        raise LinkError(f"the object given for {name!r} does not define it")

    def _headers(self, entry: int, dynamic: int, data_size: int) -> bytes:
        def segment(kind: int, flags: int, offset: int, address: int, size: int, alignment: int) -> bytes:
            return elf.SEGMENT_HEADER.pack(kind, flags | elf.PF_R, offset, address, address, size, size, alignment)

        code_start = data_size + self._page_size
        segments = [
            segment(elf.PT_LOAD, elf.PF_W, 0, 0, data_size, self._page_size),
            segment(elf.PT_LOAD, elf.PF_X, data_size, code_start, len(self._image) - code_start, self._page_size),
            segment(elf.PT_DYNAMIC, elf.PF_W, dynamic, dynamic, _DYNAMIC_ENTRY_COUNT * elf.DYNAMIC_ENTRY.size, 8),
            segment(elf.PT_GNU_STACK, elf.PF_W, 0, 0, 0, 16),
        ]
        description = (elf.IDENTITY, elf.ET_DYN, self._machine, 1, entry)
        tables = (elf.FILE_HEADER.size, 0, 0, elf.FILE_HEADER.size, elf.SEGMENT_HEADER.size, len(segments), 0, 0, 0)
        return elf.FILE_HEADER.pack(*description, *tables) + b"".join(segments)
