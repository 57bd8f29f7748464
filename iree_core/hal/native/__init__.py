"""The C sources of the executor. They need only C11 and POSIX threads, so exported libraries share them."""

from pathlib import Path

DIRECTORY = Path(__file__).parent

# Enough to run command buffers. `executor.h` and `cpu.h` are the interface.
EXECUTOR_SOURCES = ("bind.c", "commands.c", "cpu.c", "device.c", "quota.c", "run.c")
EXECUTOR_HEADERS = (
    "commands.h",
    "cpu.h",
    "device.h",
    "executor.h",
    "library.h",
    "platform.h",
    "quota.h",
    "recording.h",
)
