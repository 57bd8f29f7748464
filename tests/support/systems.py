"""What a test needs of the operating system, and tools that differ between them."""

import ctypes
import os
import sys

import pytest

WINDOWS, LINUX = sys.platform == "win32", sys.platform == "linux"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
IS_ROOT = not WINDOWS and os.geteuid() == 0


def not_on_windows(lacks):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {lacks}")


def only_on_linux(needs):
    return pytest.mark.skipif(not LINUX, reason=f"only Linux has {needs}")


needs_fork = not_on_windows("fork")
needs_modes = not_on_windows("permission bits")
needs_signals = not_on_windows("such signals")
needs_proc = only_on_linux("/proc")
needs_elf_tools = only_on_linux("a compiler and a loader for its own libraries")
needs_root = pytest.mark.skipif(not (LINUX and IS_ROOT), reason="only Linux's root shares a cache or changes its user")
