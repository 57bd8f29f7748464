"""Reads and sets access lists through other functions of Windows than the product uses."""

import ctypes
import re

from iree_core.system.windows_access import parse_descriptor, user

ACCESS_LIST = 4
advapi32 = ctypes.WinDLL("advapi32")


def set_access_list(path, text):
    assert advapi32.SetFileSecurityW(str(path), ACCESS_LIST, parse_descriptor(text))


def who_has_access(path):
    """In the abbreviations of SDDL, such as SY for the system and WD for the world."""
    descriptor, text = ctypes.create_string_buffer(1 << 16), ctypes.c_wchar_p()
    size = ctypes.c_uint32()
    assert advapi32.GetFileSecurityW(str(path), ACCESS_LIST, descriptor, len(descriptor), ctypes.byref(size))
    describe = advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert describe(descriptor, 1, ACCESS_LIST, ctypes.byref(text), None)
    names = re.findall(r"\(A;[^)]*;([^;)]+)\)", text.value)
    return {"user" if name in (user(), "LA") else name for name in names}  # LA is the built-in administrator.
