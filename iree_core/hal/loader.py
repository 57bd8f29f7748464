"""Maps the shared objects that our linker makes: no symbols to look up, and only relative relocations."""

from __future__ import annotations

import mmap
import os
import struct
from typing import Any

from iree_core.hal import elf
from iree_core.hal._native import ffi, lib
from iree_core.hal.cpu import host_architecture
from iree_core.vm.errors import Status, VmError

_POINTER = struct.Struct("<Q")
_MAX_PADDING = 1 << 20


class LoadedImage:
    """A shared object in memory, all of it read-only and its code executable. It is unmapped when dropped."""

    __slots__ = ("__weakref__", "_pages", "entry_address")

    def __init__(self, content: Any) -> None:
        try:
            self._load(memoryview(content).cast("B"))
        except (struct.error, ValueError, TypeError, IndexError, OverflowError) as error:
            raise VmError(Status.INVALID_ARGUMENT, f"the executable is damaged: {error}") from None

    def _load(self, content: memoryview) -> None:
        identity, kind, machine, _, entry, table, _, _, _, _, count, *_ = elf.FILE_HEADER.unpack_from(content)
        if not identity.startswith(elf.IDENTITY) or kind != elf.ET_DYN:
            raise ValueError("it is no 64-bit ELF shared object")
        architecture = elf.ARCHITECTURES.get(machine, f"ELF machine {machine}")
        if architecture != host_architecture():
            message = f"the code was compiled for {architecture}, but this CPU is {host_architecture()}"
            raise VmError(Status.FAILED_PRECONDITION, message)

        headers = elf.SEGMENT_HEADER.iter_unpack(content[table : table + count * elf.SEGMENT_HEADER.size])
        segments = {
            (kind, flags & elf.PF_X): (address, content[offset : offset + size], size)
            for kind, flags, offset, address, _, size, _, _ in headers
        }
        try:
            data, code, dynamic = segments[elf.PT_LOAD, 0], segments[elf.PT_LOAD, elf.PF_X], segments[elf.PT_DYNAMIC, 0]
        except KeyError:
            raise ValueError("a segment is missing") from None
        (data_start, _, data_size), (code_start, _, code_size) = data, code
        code_page = code_start - code_start % mmap.PAGESIZE
        end = code_start + code_size
        if data_start + data_size > code_page or not code_start <= entry < end or end > len(content) + _MAX_PADDING:
            raise ValueError("its segments are out of place")

        self._pages = mmap.mmap(-1, end, flags=mmap.MAP_PRIVATE)
        for address, segment, size in data, code:
            self._pages[address : address + size] = segment
        start = ffi.from_buffer(self._pages)
        base = int(ffi.cast("uintptr_t", start))
        self._relocate(dict(elf.DYNAMIC_ENTRY.iter_unpack(dynamic[1])), machine, base)
        error = lib.hal_seal_pages(start, code_page, False) or lib.hal_seal_pages(
            start + code_page, end - code_page, True
        )
        if error:
            raise VmError(Status.PERMISSION_DENIED, f"cannot make memory executable: {os.strerror(error)}")
        self.entry_address: int = base + entry

    def _relocate(self, dynamic: dict[int, int], machine: int, base: int) -> None:
        table, size = dynamic.get(elf.DT_RELA, 0), dynamic.get(elf.DT_RELASZ, 0)
        for address, kind, _, addend in elf.RELOCATION.iter_unpack(self._pages[table : table + size]):
            if kind != elf.RELATIVE_RELOCATION[machine] or not 0 <= addend <= len(self._pages):
                raise ValueError(f"a relocation of type {kind} cannot be applied")
            _POINTER.pack_into(self._pages, address, base + addend)
