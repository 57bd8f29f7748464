"""Every call that differs between Linux, macOS and Windows. `hal/native/system_*.c` is its twin for C.

Import what you need from `files`, `drafts`, `locks`, `memory`, `forks` and `processes`.
"""
