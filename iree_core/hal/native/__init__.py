"""The C sources of the executor, which exported libraries share."""

from pathlib import Path

DIRECTORY = Path(__file__).parent

# Enough to run command buffers on Linux. `executor.h` and `cpu.h` are the interface.
EXECUTOR_SOURCES = (
    "bind.c",
    "commands.c",
    "cpu.c",
    "device.c",
    "run.c",
    "system_linux.c",
    "system_linux_quota.c",
    "system_posix.c",
)
EXECUTOR_HEADERS = (
    "commands.h",
    "cpu.h",
    "device.h",
    "executor.h",
    "library.h",
    "processor.h",
    "recording.h",
    "system.h",
)
