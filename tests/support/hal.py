"""Hand-written kernels for testing the HAL apart from the code generator."""

import enum
import os
import subprocess
import sys
from pathlib import Path

from llvmlite import binding

from iree_core.compiler.backend.library import link_library
from iree_core.compiler.codegen.dialect import create_context
from iree_core.hal import native
from iree_core.hal.cpu import host_architecture
from iree_core.hal.recorder import Binding, Recorder
from tests.support.systems import LINUX

CC = os.environ.get("CC", "cc").split()
KERNEL_SOURCE = Path(__file__).parents[1] / "hal" / "kernels.c"
HOST_TRIPLE = f"{host_architecture()}-unknown-linux-gnu"

# A cost that makes any dispatch worth sharing between threads.
EXPENSIVE = 10**9

Entry = enum.IntEnum(
    "Entry", "mark reverse_increment describe fail_at use_scratch count_down halve touch meet", start=0
)


def compile_ir(module, triple=HOST_TRIPLE):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(reloc="pic", codemodel="small")
    return machine.emit_object(binding.parse_assembly(str(module), create_context()))


def build_test_library(folder):
    """The kernels of `kernels.c`, numbered as in `Entry`."""
    output = Path(os.environ.get("HAL_TEST_KERNELS") or folder / "kernels.o")  # No compiler runs under Wine.
    if not output.exists():
        zig = [sys.executable, "-m", "ziglang", "cc", "-target", f"{host_architecture()}-linux-gnu", "-g0"]
        flags = ["-O2", "-fPIC", "-fno-stack-protector", f"-I{native.DIRECTORY}"]
        subprocess.run([*(CC if LINUX else zig), *flags, "-c", KERNEL_SOURCE, "-o", output], check=True)
    kernels = [(entry.name, output.read_bytes()) for entry in Entry]
    return link_library("tests", HOST_TRIPLE, [], kernels, None, compile_ir)


def one_dispatch(entry, workgroups=(1, 1, 1), constants=(), bindings=(), **options):
    recorder = Recorder()
    recorder.dispatch(entry, workgroups, constants, bindings, **options)
    return recorder


def words(slot, count, first=0):
    """A written binding of `count` 32-bit words."""
    return Binding(slot, 4 * first, 4 * count, writes=True)


def read_words(buffer):
    return buffer.array("uint32", (buffer.length // 4,)).tolist()
