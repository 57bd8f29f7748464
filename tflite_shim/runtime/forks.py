"""A fork waits for these locks, so that no child starts with a module half imported or with LLVM's locks held."""

from iree_core.system.forks import lock_that_forks_wait_for

importing = lock_that_forks_wait_for()
"""Held around each import that is put off until it is needed. Its holder never waits for `compiling`."""
compiling = lock_that_forks_wait_for()
