"""Every call that differs between Linux, macOS and Windows. `hal/native/system_*.c` is its twin for C.

Import what you need from `files`, `paths`, `drafts`, `locks`, `memory`, `forks`, `processes` and `usage`.
"""

import sys

NEEDS_PORTABLE_KERNELS = sys.platform != "linux"
"""Windows needs stack probes and overwrites the red zone, and macOS overwrites the register x18."""
