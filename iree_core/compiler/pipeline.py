"""The compiler's stages, from entry points to a module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from iree_core import progress
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.entry import EntryPoint
from iree_core.compiler.machine.target import Target
from iree_core.compiler.passes.dead_code import remove_dead_nodes
from iree_core.compiler.passes.rewrite import run_stage
from iree_core.compiler.rule_order import stages
from iree_core.compiler.schedule.memory import plan_memory
from iree_core.compiler.schedule.scheduler import KernelListener, Schedule, schedule_entry
from iree_core.vm.module import Module

if TYPE_CHECKING:
    from iree_core.compiler.backend.kernel_compiler import KernelCompiler
    from iree_core.compiler.emit.resources import WeightStore

LibraryBuilder = Callable[[Sequence[Kernel], Target], bytes]


def kernel_compiler(target: Target) -> KernelCompiler:
    """Only this needs LLVM."""
    from iree_core.compiler.backend.kernel_compiler import KernelCompiler

    return KernelCompiler(target)


@progress.stage("generating code")
def build_library(compiler: KernelCompiler, kernels: Sequence[Kernel], target: Target) -> bytes:
    """Finishes the kernels' machine code and links it."""
    from iree_core.compiler.backend.library import link_library
    from iree_core.compiler.backend.llvm import compile_ir

    tags = [type(kernel).__name__ for kernel in kernels]
    objects = compiler.finish(kernels)
    return link_library("kernels", target.triple, target.features, objects, tags, lambda ir: compile_ir(ir, target))


@progress.stage("optimising")
def plan(entry: EntryPoint, target: Target | None, on_kernel: KernelListener | None = None) -> Schedule:
    """Rewrites the entry's graph in place and schedules it. Without a target it stays as it is and runs on NumPy."""
    if target is not None:
        for rules in stages(target, entry.graph):
            run_stage(entry.graph, rules)
    remove_dead_nodes(entry.graph)
    schedule = schedule_entry(entry, target, on_kernel)
    plan_memory(schedule.steps)
    return schedule


def compile_module(
    entries: Sequence[EntryPoint],
    target: Target | None,
    library_builder: LibraryBuilder | None = None,
    weights: WeightStore | None = None,
) -> Module:
    """Without a store for its `weights`, the module holds them itself.

    Without a `library_builder`, kernels are compiled while lowering goes on.
    """
    if target is None or library_builder:
        return emit_module([plan(entry, target) for entry in entries], target, {}, library_builder, weights)
    with kernel_compiler(target) as compiler:
        schedules = [plan(entry, target, compiler.start) for entry in entries]
        return emit_module(schedules, target, {}, functools.partial(build_library, compiler), weights)


@progress.stage("packing weights")
def emit_module(
    schedules: Sequence[Schedule],
    target: Target | None,
    attributes: Mapping[str, str],
    library_builder: LibraryBuilder | None,
    weights: WeightStore | None = None,
) -> Module:
    # Only now, when other cores have kernels to work on.
    from iree_core.compiler.emit.entry_points import wrap_entry_point
    from iree_core.compiler.emit.resources import Resources
    from iree_core.vm.builder import ModuleBuilder

    module = ModuleBuilder("module")
    module.attributes.update(attributes)
    resources = Resources(module, weights)
    for schedule in schedules:
        wrap_entry_point(schedule, resources)
    resources.make_constants()  # First, while other cores generate code.
    if target and library_builder and resources.kernels:
        resources.add_library(library_builder(list(resources.kernels), target))
    return module.build()
