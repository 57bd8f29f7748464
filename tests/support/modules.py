"""Compiles a .tflite model and drives the module's exports directly, with no Interpreter in between."""

import json
import os

import numpy as np

from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module, plan
from iree_core.hal import module as hal
from iree_core.hal.buffers import Buffer
from iree_core.hal.device import Device
from iree_core.vm.context import Context
from iree_core.vm.instance import Instance
from iree_core.vm.lists import VmList
from iree_core.vm.types import I64, REF
from iree_core.vmla import module as vmla
from iree_core.vmla.call import HostValue
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

GUARD_PAGES = os.environ.get("TFLITE_SHIM_GUARD_PAGES", "1") == "1"


class Compiled:
    """A model on generated code, or on vmla alone if `reference`. Kernels run between guard pages."""

    def __init__(self, data, request=None, *, reference=False, target=None, threads=1, guard_pages=GUARD_PAGES):
        self.entry = import_entry(read_model(data), request or Request())
        self.module = compile_module([self.entry], None if reference else target or Target.host())
        self.device = Device(threads, guard_pages=guard_pages)
        self.context = Context(Instance(), [hal.create_module(self.device), vmla.create_module(), self.module])
        self.reflection = self.module.functions[self.module.exports["_tflite_main"]].attributes
        graph = self.entry.graph
        self.inputs, self.outputs = (_refs(v.type.on_host for v in side) for side in (graph.inputs, graph.outputs))
        self.state = _refs(on_host for _, on_host in json.loads(self.reflection["tfl.state"]))

    @property
    def numpy_operators(self):
        """The names of the file's operators that run on vmla."""
        return [name for name, _, _ in json.loads(self.reflection["tfl.numpy_operators"])]

    @property
    def ops(self):
        """The class names of the nodes that are left after rewriting."""
        return [type(node.op).__name__ for graph in self.entry.graph.walk() for node in graph.nodes]

    def call(self, suffix, *arguments):
        return self.context.function(f"_tflite_main{suffix}")(*arguments)

    def resize(self, position, shape):
        self.call("_resize_input_shape", position, VmList(I64, shape))

    def shape(self, side, position):
        found = VmList(I64)
        self.call(f"_query_{side}_shape", position, found)
        return tuple(found)

    def run(self, feeds):
        for position, feed in enumerate(feeds):
            if np.shape(feed) != self.shape("input", position):
                self.resize(position, np.shape(feed))
        self.call("_allocate", self.inputs, self.outputs, self.state)
        for ref, value, feed in zip(self.inputs, self.entry.graph.inputs, feeds, strict=True):
            if value.type.on_host:
                ref.value = np.asarray(feed).astype(object)
            else:
                ref.array(value.dtype, np.shape(feed))[...] = feed
        self.call("", self.inputs, self.outputs, self.state)
        return [
            ref.value if value.type.on_host else ref.array(value.dtype, self.shape("output", position)).copy()
            for position, (ref, value) in enumerate(zip(self.outputs, self.entry.graph.outputs, strict=True))
        ]


def plan_for(target_name, data, request=None):
    """Makes the compiler's choices for a target that need not run here. A cost model chooses otherwise on each CPU."""
    return plan(import_entry(read_model(data), request or Request()), Target.named(target_name))


def _refs(on_host):
    return VmList(REF, [HostValue() if flag else Buffer() for flag in on_host])
