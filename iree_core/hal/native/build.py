"""Describes the `iree_core.hal._native` extension to cffi. `setup.py` runs this from the project's root."""

from pathlib import Path

from cffi import FFI

DIRECTORY = Path("iree_core/hal/native")
INTERFACE = ("library.h", "executor.h", "cpu.h", "pages.h", "quota.h", "instruments.h")


def declarations(header: str) -> str:
    """A header without its preprocessor lines, which cffi cannot read."""
    lines = (DIRECTORY / header).read_text().splitlines()
    return "\n".join(line for line in lines if not line.startswith("#"))


builder = FFI()
builder.cdef("\n".join(map(declarations, INTERFACE)))
builder.set_source(
    "iree_core.hal._native",
    "\n".join(f'#include "{header}"' for header in INTERFACE),
    sources=sorted(map(str, DIRECTORY.glob("*.c"))),
    depends=sorted(map(str, DIRECTORY.glob("*.h"))),
    include_dirs=[str(DIRECTORY)],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-pthread", "-fvisibility=hidden"],
    extra_link_args=["-pthread"],
)
