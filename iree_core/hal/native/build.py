"""Describes the `iree_core.hal._native` extension to cffi. `setup.py` runs this from the project's root."""

import re
from pathlib import Path

from cffi import FFI

DIRECTORY = Path("iree_core/hal/native")
INTERFACE = ("library.h", "executor.h", "cpu.h", "pages.h", "instruments.h")

# The rest of system.h differs between systems, and one description must serve the builds for all.
SYSTEM = """
extern uint32_t hal_process_generation;
void hal_watch_forks(void);
int64_t hal_now_ns(void);
int64_t hal_data_cache_bytes(int level);
"""

# cffi would call a function pointer with the system's own convention.
QUERY = "const hal_library_header* hal_query_library(void* query, uint32_t max_version)"


def declarations(header: str) -> str:
    """A header without its preprocessor lines, which cffi cannot read, and with the types of kernels made opaque."""
    text = (DIRECTORY / header).read_text(encoding="utf-8")
    text = re.sub(r"typedef .*\(HAL_KERNEL_ABI \*(\w+)\).*", r"typedef ... *\1;", text)
    return re.sub(r"(?m)^#.*", "", text)


builder = FFI()
builder.cdef("\n".join([*map(declarations, INTERFACE), SYSTEM, f"{QUERY};"]))
builder.set_source(
    "iree_core.hal._native",
    "".join(f'#include "{header}"\n' for header in (*INTERFACE, "system.h"))
    + f"static {QUERY} {{ return ((hal_library_query)query)(max_version); }}",
    sources=sorted(path.as_posix() for path in DIRECTORY.glob("*.c")),
    depends=sorted(path.as_posix() for path in DIRECTORY.glob("*.h")),
    include_dirs=[str(DIRECTORY)],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-pthread", "-fvisibility=hidden"],
    extra_link_args=["-pthread"],
)
