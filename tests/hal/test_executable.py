import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

from iree_core.compiler.backend import library as library_module
from iree_core.compiler.backend.library import link_library
from iree_core.hal.cpu import host_architecture, host_features, host_fingerprint
from iree_core.hal.executable import Executable
from iree_core.vm.errors import VmError
from tests.support.hal import HOST_TRIPLE, Entry, compile_ir
from tests.support.systems import needs_proc


def empty_library(features=(), triple=HOST_TRIPLE):
    return link_library("empty", triple, features, [], None, lambda module: compile_ir(module, triple))


def permissions(address):
    """Of the page at `address`, or None if it is not mapped."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return access[:3]
    return None


def test_the_tables_describe_the_library(library):
    executable = Executable(library)
    assert (executable.name, executable.features) == ("tests", frozenset())
    assert executable.entry_point_names == [entry.name for entry in Entry]


@needs_proc
def test_nothing_stays_writable_and_code_is_unmapped_when_dropped(library):
    executable = Executable(library)
    code = executable._image.entry_address
    assert permissions(code) == "r-x"
    assert permissions(code - code % 4096 - 4096)[1] == "-"
    del executable
    assert permissions(code) != "r-x"


def test_missing_cpu_features_are_named():
    assert Executable(empty_library(host_features())).features == host_features()
    with pytest.raises(VmError, match=r"lacks: future1, future2$"):
        Executable(empty_library([*host_features(), "future2", "future1"]))


def test_another_architecture_is_refused():
    (other,) = {"x86_64", "aarch64"} - {host_architecture()}
    with pytest.raises(VmError, match=f"compiled for {other}, but this CPU is {host_architecture()}"):
        Executable(empty_library(triple=f"{other}-unknown-linux-gnu"))


def test_a_newer_abi_is_refused(monkeypatch):
    monkeypatch.setattr(library_module, "LIBRARY_VERSION", 1)
    with pytest.raises(VmError, match="ABI version 0"):
        Executable(empty_library())


def test_truncated_and_foreign_files_are_refused(library):
    for content in [*(library[:length] for length in range(0, len(library), 7)), b"<html>" * 100]:
        with pytest.raises(VmError, match="damaged"):
            Executable(content)


def test_llvm_agrees_on_the_host_features():
    according_to_llvm = {name for name, present in binding.get_host_cpu_features().items() if present}
    used_by_targets = {
        *("sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "avxvnni", "neon"),
        *(f"avx512{part}" for part in ("f", "bw", "dq", "vl", "cd", "vnni", "vbmi")),
    }
    assert host_features() >= according_to_llvm & used_by_targets
    if host_architecture() == "x86_64":  # On AArch64, LLVM reports only a few.
        assert host_features() <= according_to_llvm


def test_the_run_time_side_imports_nothing_heavy():
    script = """if True:
        import sys, numpy
        before = set(sys.modules)
        from iree_core.hal import cpu, device, module
        print(cpu.host_fingerprint(), *{"cffi", "dataclasses", "llvmlite"} & (set(sys.modules) - before))
    """
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root).split() == [host_fingerprint()]
