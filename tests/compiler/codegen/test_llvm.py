import subprocess
import sys
import threading

import numpy as np
import pytest

from iree_core.compiler.backend.kernel_compiler import KernelCompiler
from iree_core.compiler.backend.llvm import compile_ir, kernel_assembly, kernel_ir
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.target import Target
from tests.support.raw_kernels import Snippet, compile_kernels


@frozen
class FillWith(Kernel):
    number: int

    def emit(self, k):
        with k.loop(100) as index:
            k.binding("result", np.int32).store(index, k.constant(self.number, np.int32))


def test_kernels_compiled_together_equal_those_compiled_alone():
    kernels, target = [FillWith(number % 12, bindings=("result",)) for number in range(16)], Target.host()
    compiled = compile_kernels(kernels, target)
    assert len({symbol for symbol, _ in compiled}) == 12
    assert all(symbol.startswith("fill_with_") for symbol, _ in compiled)
    assert [code for _, code in compiled] == [compile_ir(kernel_ir(kernel, target), target) for kernel in kernels]


def test_a_failure_leaves_no_thread_and_no_unfinished_kernel():
    kernels, target = [FillWith(100 + number, bindings=("result",)) for number in range(8)], Target.host()
    with pytest.raises(LookupError), KernelCompiler(target) as compiler:
        for kernel in [*kernels, FillWith(1, bindings=("out",))]:
            compiler.start(kernel)
    assert "compile" not in [thread.name for thread in threading.enumerate()]
    alone = [compile_ir(kernel_ir(kernel, target), target) for kernel in kernels]
    assert [code for _, code in compile_kernels(kernels, target)] == alone


def test_a_binding_that_the_dispatch_lacks_is_named():
    with pytest.raises(LookupError, match=r"needs 'result'.*\['out'\]"):
        kernel_ir(FillWith(1, bindings=("out",)), Target.host())


def test_the_environment_overrides_the_host(monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_TARGET", "aarch64+dotprod")
    target = Target.host()
    assert (target.lanes(np.float32), target.registers, target.features) == (4, 32, {"neon", "dotprod"})


@pytest.mark.parametrize("name", ["x86-64-v1", "aarch64+avxvnni"])
def test_unknown_targets_are_refused(name):
    with pytest.raises(ValueError, match="unknown"):
        Target.named(name)


def test_naming_a_target_does_not_load_llvm():
    script = "import sys; from iree_core.compiler.machine.target import Target; Target.named('x86-64-v3'); "
    subprocess.run([sys.executable, "-c", script + "assert 'llvmlite' not in sys.modules"], check=True)


@pytest.mark.parametrize("name, is_parted", [("aarch64", True), ("aarch64+dotprod", False)])
def test_a_cortex_a53_gets_no_multiply_add_straight_after_a_load(name, is_parted):
    """By its erratum 835769, the result could be wrong."""

    def emit(k):
        words = k.binding(0, np.int64)
        words.store(0, words.load(0) * words.load(3) + words.load(6))

    assert ("nop" in kernel_assembly(Snippet(emit), Target.named(name))) == is_parted
