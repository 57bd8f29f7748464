"""Writes translated modules, and the runtime that they need, into a folder."""

from __future__ import annotations

from importlib import resources
from pathlib import Path

from iree_core.compiler.emit.c.module import ModuleEmitter
from iree_core.vm.module import Module


def write_c_module(module: Module, prefix: str, directory: Path) -> Path:
    """Write `PREFIX.h`, `PREFIX.c` and `PREFIX_rodata.bin`, and return the path of the source file.

    The header declares the exports and `PREFIX_module`, a `vm_module_t`. The source is for GCC or Clang on an ELF
    target; its assembler looks for the rodata in the working directory and on the `-I` path. An import such as
    `hal.buffer.resize` is left as the undefined symbol `hal_buffer_resize`.
    """
    emitter = ModuleEmitter(module, prefix)
    source = directory / f"{prefix}.c"
    source.write_text(emitter.source(), "utf-8", newline="\n")
    source.with_suffix(".h").write_text(emitter.header(), "utf-8", newline="\n")
    with (directory / emitter.rodata_file_name).open("wb") as stream:
        stream.writelines(emitter.rodata_chunks())
    return source


def write_c_runtime(directory: Path) -> list[Path]:
    """Copy the VM's C runtime, and return the paths of its source files."""
    files = [each for each in resources.files("iree_core.vm.c_runtime").iterdir() if each.name.endswith((".c", ".h"))]
    for file in files:
        (directory / file.name).write_bytes(file.read_bytes())
    return sorted(directory / file.name for file in files if file.name.endswith(".c"))
