"""The one registry of what must happen around a fork. C code watches `hal_process_generation` instead."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from collections.abc import Callable


def _lock_that_forks_wait_for() -> RLock:
    """No child starts while another thread holds it. A fork takes the newest of these locks first."""
    lock = RLock()
    if sys.platform != "win32":
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def in_each_child(action: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


importing = _lock_that_forks_wait_for()
"""Held around each import that is put off until it is needed. Its holder never waits for `compiling`."""
compiling = _lock_that_forks_wait_for()
"""So that no child starts with LLVM's locks held."""
