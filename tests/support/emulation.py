"""Runs a model of static shapes on any target, emulated ones included, one dispatch at a time."""

import functools

import numpy as np
import pytest

from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.commands import Copy, Fill
from iree_core.compiler.schedule.storage import Kind
from iree_core.dtypes import U8
from tests.support.modules import Compiled
from tests.support.raw_kernels import NEON_TARGETS, load
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

_STALE = 0xFF  # As floats, these bytes are NaN.


def check_on_neon(data, feeds, targets=NEON_TARGETS):
    """Each of Arm's feature sets gives this machine's integers bit for bit, and its floats but for rounding."""
    if not targets:
        pytest.skip("needs AArch64 or its tools")
    expected = Compiled(data).run(feeds)
    for target in targets:
        for ours, hosts in zip(run_dispatches(data, feeds, target), expected, strict=True):
            tolerance = 1e-5 * np.abs(hosts).max() if hosts.dtype.kind == "f" else 0
            np.testing.assert_allclose(ours, hosts, rtol=0, atol=tolerance, equal_nan=False, err_msg=target.name)


def run_dispatches(data, feeds, target):
    entry = import_entry(read_model(data), Request())
    (segment,) = plan(entry, target).steps
    outputs = [np.zeros(value.shape, value.dtype) for value in entry.graph.outputs]
    arrays = {Kind.INPUT: feeds, Kind.OUTPUT: outputs}

    @functools.cache
    def array_of(storage):
        if storage.kind is Kind.TRANSIENT:
            return np.full(storage.size, _STALE, U8)
        return (
            storage.contents.make().copy() if storage.kind is Kind.CONSTANT else arrays[storage.kind][storage.position]
        )

    def bytes_of(view):
        storage, offset, length = view.resolved()
        return array_of(storage).reshape(-1).view(U8)[offset : offset + length]

    for command in segment.commands:
        bindings = [bytes_of(view) for view in (*command.reads, *command.writes)]
        if isinstance(command, Fill | Copy):
            bindings[-1][:] = command.byte if isinstance(command, Fill) else bindings[0]
        else:
            _run(command, bindings, target)
    return outputs


def _run(dispatch, bindings, target):
    """A kernel is called once, so it loops over the workgroups itself. The scratch memory is one more binding."""

    def emit_all_workgroups(k):
        counts = dispatch.workgroups
        with k.loop(counts[2]) as z, k.loop(counts[1]) as y, k.loop(counts[0]) as x:
            k.workgroup = lambda axis=0: k.value((x, y, z)[axis])
            k.workgroup_count = lambda axis=0: k.value(counts[axis])
            k.scratch = lambda dtype: k.binding("scratch", dtype)
            dispatch.kernel.emit(k)

    scratch = np.full(dispatch.scratch, _STALE, U8)
    run = load(emit_all_workgroups, target, bindings=(*dispatch.kernel.bindings, "scratch"))
    assert run(*bindings, scratch, push=dispatch.constants) == 0
