"""Maps the shared objects that our linker makes: no symbols to look up, and only relative relocations."""

from __future__ import annotations

import errno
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
        code_page = code_start - code_start % lib.hal_page_size()
        end = code_start + code_size
        if data_start + data_size > code_page or not code_start <= entry < end or end > len(content) + _MAX_PADDING:
            raise ValueError("its segments are out of place")

        if not (start := ffi.cast("char*", lib.hal_reserve_pages(end))):
            raise MemoryError(f"cannot allocate {end} bytes for the executable")
        self._pages = ffi.gc(start, lambda pages, release=lib.hal_release_pages: release(pages, end))
        _protect(start, end, lib.HAL_PAGES_WRITABLE)
        image, base = memoryview(ffi.buffer(start, end)), int(ffi.cast("uintptr_t", start))
        for address, segment, size in data, code:
            image[address : address + size] = segment
        _relocate(image, dict(elf.DYNAMIC_ENTRY.iter_unpack(dynamic[1])), machine, base)
        _protect(start, code_page, lib.HAL_PAGES_READ_ONLY)
        _protect(start + code_page, end - code_page, lib.HAL_PAGES_EXECUTABLE)
        self.entry_address: int = base + entry


def _protect(start: Any, length: int, access: int) -> None:
    if error := lib.hal_protect_pages(start, length, access):
        status = Status.RESOURCE_EXHAUSTED if error == errno.ENOMEM else Status.PERMISSION_DENIED
        raise VmError(status, f"cannot make memory executable: {os.strerror(error)}")


def _relocate(image: memoryview, dynamic: dict[int, int], machine: int, base: int) -> None:
    table, size = dynamic.get(elf.DT_RELA, 0), dynamic.get(elf.DT_RELASZ, 0)
    for address, kind, _, addend in elf.RELOCATION.iter_unpack(bytes(image[table : table + size])):
        if kind != elf.RELATIVE_RELOCATION[machine] or not 0 <= addend <= len(image):
            raise ValueError(f"a relocation of type {kind} cannot be applied")
        _POINTER.pack_into(image, address, base + addend)
