"""Runs a model of static shapes on any target, emulated ones included."""

import functools

import numpy as np

from iree_core.compiler.codegen.dtypes import u8
from iree_core.compiler.codegen.kernel import PushConstant
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.storage import Kind
from tests.support.raw_kernels import load
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


def run_dispatches(data, feeds, target):
    entry = import_entry(read_model(data), Request())
    (segment,) = plan(entry, target).steps
    outputs = [np.zeros(value.shape, value.dtype) for value in entry.graph.outputs]
    arrays = {Kind.INPUT: feeds, Kind.OUTPUT: outputs}

    @functools.cache
    def array_of(storage):
        if storage.kind is Kind.TRANSIENT:
            return np.zeros(storage.size, u8)
        return (
            storage.contents.make().copy() if storage.kind is Kind.CONSTANT else arrays[storage.kind][storage.position]
        )

    def bytes_of(view):
        return array_of(view.storage).reshape(-1).view(u8)[view.offset : view.offset + view.length]

    for dispatch in segment.commands:
        _run(dispatch, [bytes_of(view.resolved()) for view in (*dispatch.reads, *dispatch.writes)], target)
    return outputs


def _run(dispatch, bindings, target):
    def emit_all_workgroups(k):
        def extent(field):
            return k.value(dispatch.constants[field.index]) if isinstance(field, PushConstant) else field

        counts = dispatch.workgroups
        with k.loop(counts[2]) as z, k.loop(counts[1]) as y, k.loop(counts[0]) as x:
            k.workgroup = lambda axis=0: k.value((x, y, z)[axis])
            k.workgroup_count = lambda axis=0: k.value(counts[axis])
            k.scratch = k.stack(u8, dispatch.scratch).view
            k.extent = extent
            dispatch.kernel.emit(k)

    assert load(emit_all_workgroups, target)(*bindings) == 0
