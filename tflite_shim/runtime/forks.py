"""A fork waits for these locks, so that no child starts with a module half imported or with LLVM's locks held."""

import os
from _thread import RLock

compiling = RLock()
importing = RLock()
"""Held around each import that is put off until it is needed. Its holder never waits for `compiling`."""

for _lock in (importing, compiling):  # The last that is registered is the first that is taken.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
