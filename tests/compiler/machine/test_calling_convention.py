"""Kernels keep the rules of Linux, Windows and macOS at once. Running them here would show no breach."""

import functools
import re

import pytest

from iree_core.compiler.backend.llvm import kernel_assembly
from iree_core.compiler.codegen.dialect import llvm_version
from iree_core.compiler.machine.target import Target
from tests.support.contractions import Operands, convolution
from tests.support.modules import plan_for
from tests.support.raw_kernels import Snippet

PAGE = 4096


def with_stack(size):
    def emit(k):
        place, room = k.binding(0, "int64"), k.stack("int64", size // 8)
        room.store(place.load(0), place.load(1))
        place.store(0, room.load(place.load(2)))

    return Snippet(emit)


@functools.cache
def listings(name):
    """Of kernels with frames of many sizes, and of ones that are short of registers."""
    layers = [convolution(Operands(kind, 288), (1, 20, 20, 32), (48, 3, 3, 32))[0] for kind in ("float32", "int8")]
    kernels = [each.kernel for data in layers for each in plan_for(name, data).steps[0].commands]
    kernels += map(with_stack, (16, 96, PAGE - 64, PAGE + 64, 3 * PAGE, 40 * PAGE))
    return [kernel_assembly(kernel, Target.named(name)) for kernel in kernels]


def longest_untouched_descent(listing, descent, touch):
    """In bytes, reading from top to bottom. A loop of probes counts as one round."""
    longest = untouched = 0
    for line in listing.splitlines():
        if found := re.search(descent, line):
            untouched += int(found[1]) << (12 if "lsl #12" in line else 0)
            longest = max(longest, untouched)
        elif re.search(touch, line):
            untouched = 0
    return longest


@pytest.mark.parametrize("name", ["x86-64-v2", "x86-64-v3", "x86-64-v4+amx-int8+avx512vnni"])
def test_x86_kernels_touch_each_page_of_their_stack_and_nothing_below_it(name):
    descents = [longest_untouched_descent(each, r"subq\s+\$(\d+), %rsp", r"\(%rsp\)|pushq") for each in listings(name)]
    assert max(descents) == PAGE
    assert not any(re.search(r"-\d+\(%rsp", each) for each in listings(name))


@pytest.mark.parametrize("name", ["aarch64", "aarch64+dotprod+i8mm"])
def test_arm_kernels_leave_x18_alone_and_keep_a_frame_record_in_x29(name):
    for listing in listings(name):
        assert not re.search(r"\b[xw]18\b", listing)
        uses = [" ".join(line.split()) for line in listing.splitlines() if re.search(r"(?<!\[)\b[xw]29\b", line)]
        written = [line for line in uses if re.match(r"(?!st|cmp)\w+ [xw]29|ldp \w+, [xw]29", line)]
        assert any(line.startswith("stp x29, x30") for line in uses)
        assert all(re.match(r"(mov|add) x29, sp|ldp x29, x30", line) for line in written), written


@pytest.mark.skipif(llvm_version() < 18, reason="older LLVMs have no probes for Arm, where no system needs them")
def test_arm_kernels_touch_each_page_of_their_stack():
    descents = [longest_untouched_descent(each, r"sub\s+sp, sp, #(\d+)", r"\[sp") for each in listings("aarch64")]
    assert max(descents) == PAGE
