"""Owners and access lists on Windows."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Iterable, Iterator
from ctypes import byref

assert sys.platform == "win32"

from iree_core.system.windows_calls import (
    POINTER,
    TEXT,
    WORD32,
    advapi32,
    close_handle,
    current_process,
    declare,
    kernel32,
)

_OWNER, _ACCESS_LIST = 1, 4  # The parts of a security descriptor.
_TOKEN_QUERY, _TOKEN_USER = 8, 1
_LARGEST_DESCRIPTOR = 1 << 17
# The system itself, the administrators, and whoever is the owner.
_TRUSTED = ("S-1-5-18", "S-1-5-32-544", "S-1-3-4")
# Writing, appending, removing a child, removing, changing the list or the owner, and the generic rights to those.
_RIGHTS_TO_CHANGE = 0x2 | 0x4 | 0x40 | 0x1_0000 | 0x4_0000 | 0x8_0000 | 0x1000_0000 | 0x4000_0000
_ALLOWING, _DENYING = (0, 9), (1, 10)  # The types of entries, without and with a condition.
_ONLY_FOR_CHILDREN = 8

_DESCRIPTOR = struct.Struct("<BBHIIII")
"""revision, unused, flags, and the offsets of the owner, the group, the audit list and the access list"""
_LIST = struct.Struct("<BBHHH")
"""revision, unused, size, number of entries, unused"""
_ENTRY = struct.Struct("<BBHI")
"""type, flags, size, rights; an identifier follows"""

_open_token = declare(advapi32.OpenProcessToken, WORD32, POINTER, WORD32, POINTER)
_read_token = declare(advapi32.GetTokenInformation, WORD32, POINTER, WORD32, POINTER, WORD32, POINTER)
_read_descriptor = declare(advapi32.GetKernelObjectSecurity, WORD32, POINTER, WORD32, POINTER, WORD32, POINTER)
_read_file_descriptor = declare(advapi32.GetFileSecurityW, WORD32, TEXT, WORD32, POINTER, WORD32, POINTER)
_parse = declare(advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW, WORD32, TEXT, WORD32, POINTER, POINTER)
_free = declare(kernel32.LocalFree, POINTER, POINTER, failure=None)


def parse_descriptor(text: str) -> bytes:
    """From Windows' Security Descriptor Definition Language."""
    descriptor, size = POINTER(), WORD32()
    _parse(text, 1, byref(descriptor), byref(size))
    try:
        return ctypes.string_at(descriptor, size.value)
    finally:
        _free(descriptor)


@functools.cache
def private_descriptor() -> bytes:
    """Opens a file to this user and the system alone, whatever its folder would hand down."""
    return parse_descriptor(f"O:{user()}D:P(A;OICI;FA;;;{user()})(A;OICI;FA;;;SY)")


def access_list_of(path: str) -> bytes:
    """A descriptor that has only this."""
    descriptor = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR)
    _read_file_descriptor(path, _ACCESS_LIST, descriptor, len(descriptor), byref(WORD32()))
    return descriptor.raw


def descriptor_of(handle: int) -> bytes:
    descriptor = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR)
    _read_descriptor(handle, _OWNER | _ACCESS_LIST, descriptor, len(descriptor), byref(WORD32()))
    return descriptor.raw


def distrust(descriptor: bytes) -> str | None:
    """Why an ordinary user other than this one could have changed a file with this security descriptor."""
    *_, owner, _, _, access_list = _DESCRIPTOR.unpack_from(descriptor)
    if not owner or not access_list:
        return "other users can write to it, since it has no access list"
    if stranger := _first_stranger([_identifier(descriptor, owner)]):
        return f"it belongs to another user, {stranger}"
    if stranger := _first_stranger(_writers(descriptor, access_list)):
        return f"other users can write to it ({stranger} in its access list)"
    return None


@functools.cache
def user() -> str:
    token, found = POINTER(), ctypes.create_string_buffer(256)
    _open_token(current_process(), _TOKEN_QUERY, byref(token))
    try:
        _read_token(token, _TOKEN_USER, found, len(found), byref(WORD32()))
    finally:
        close_handle(token)
    (address,) = struct.unpack_from("P", found)
    return _identifier(found.raw, address - ctypes.addressof(found))


def _first_stranger(identifiers: Iterable[str]) -> str | None:
    return next((each for each in identifiers if each != user() and each not in _TRUSTED), None)


def _writers(descriptor: bytes, access_list: int) -> Iterator[str]:
    position = access_list + _LIST.size
    for _ in range(_LIST.unpack_from(descriptor, access_list)[3]):
        kind, flags, size, rights = _ENTRY.unpack_from(descriptor, position)
        if kind not in _DENYING and rights & _RIGHTS_TO_CHANGE and not flags & _ONLY_FOR_CHILDREN:
            yield _identifier(descriptor, position + _ENTRY.size) if kind in _ALLOWING else f"an entry of type {kind}"
        position += size


def _identifier(content: bytes, start: int) -> str:
    """A security identifier in its usual notation."""
    revision, count = content[start : start + 2]
    authority = int.from_bytes(content[start + 2 : start + 8], "big")
    return "-".join(map(str, ("S", revision, authority, *struct.unpack_from(f"<{count}I", content, start + 8))))
