"""Translates VM modules to C11. `iree_core/vm/c_runtime/vm.h` states the calling convention."""

from iree_core.compiler.emit.c.files import write_c_module, write_c_runtime

__all__ = ["write_c_module", "write_c_runtime"]
