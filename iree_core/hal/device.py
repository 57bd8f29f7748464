"""The device: the threads that command buffers run on."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from iree_core.hal._native import ffi, lib

if TYPE_CHECKING:
    from iree_core.hal.profiling import Profile


def process_generation_address() -> int:
    """Where C code in another extension finds `hal_process_generation`, which changes in each forked child."""
    lib.hal_watch_forks()
    return int(ffi.cast("uintptr_t", ffi.addressof(lib, "hal_process_generation")))


class Device:
    """A pool of `num_threads` threads, counting the caller, and never more than the process has CPUs.

    The threads start on first use, sleep when idle, start again in a forked child and end with the device.

    `guard_pages` is a slow debugging aid: every dispatch runs between inaccessible pages, and a stray access raises
    an error that names it. `TFLITE_SHIM_GUARD_PAGES=1` makes that the default.
    """

    __slots__ = ("__weakref__", "active_profile", "guard_pages", "handle", "num_threads")

    def __init__(self, num_threads: int = 1, *, guard_pages: bool | None = None) -> None:
        self.num_threads: int = lib.hal_useful_thread_count(min(max(num_threads, 1), 2**31))
        self.guard_pages = os.environ.get("TFLITE_SHIM_GUARD_PAGES") == "1" if guard_pages is None else guard_pages
        self.active_profile: Profile | None = None
        handle = lib.hal_device_create(self.num_threads)
        if not handle:
            raise MemoryError("cannot allocate a device")
        self.handle = ffi.gc(handle, lib.hal_device_destroy)

    def profile(self) -> Profile:
        """A context manager that times every command that runs on this device while it is entered."""
        from iree_core.hal.profiling import Profile

        return Profile(self)
