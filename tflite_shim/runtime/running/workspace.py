"""What all variants and signatures of one model in use share."""

from __future__ import annotations

from typing import Any

from iree_core.hal import module as hal
from iree_core.hal.buffers import Buffer
from iree_core.hal.commands import run_functions
from iree_core.hal.device import Device
from iree_core.system import forks
from iree_core.vm.context import Context
from iree_core.vm.instance import Instance
from iree_core.vm.module import NativeModule
from tflite_shim.runtime._fast_path import quick_execute, use_executor
from tflite_shim.runtime.loading.interface import Entry, TensorInfo
from tflite_shim.runtime.loading.program import Code, Program

use_executor(*run_functions())
_execute = quick_execute(hal.execute)


class Workspace:
    """The source of code, a device, a VM instance and the state. Setting a constant replaces `program`."""

    def __init__(self, program: Program, device: Device) -> None:
        self.program, self.device, self.instance = program, device, Instance()
        self.state: dict[str, Any] = {}
        """A buffer or a host value for each variable, table and flag, under the name that modules know it by."""

    def state_ref(self, key: str, on_host: bool = False) -> Any:
        if key not in self.state:
            self.state[key] = new_ref(on_host)
        return self.state[key]

    def variable_ref(self, entry: Entry, info: TensorInfo) -> Any:
        return self.state_ref(f"tensor:{entry.subgraph}:{info.number}")

    def new_context(self, code: Code) -> Context:
        weights = NativeModule("weights", {"pack": ("i_r", lambda number: code.packs[number].buffer)})
        natives = [hal.create_module(self.device, _execute), weights]
        if not all(each.name.startswith(("hal.", "weights.")) for each in code.module.imports):
            with forks.importing:  # A context imports the kernels as it links.
                from tflite_shim.runtime.running.host_calls import host_modules

                return Context(self.instance, [*natives, *host_modules(self.device), code.module])
        return Context(self.instance, [*natives, code.module])


def new_ref(on_host: bool) -> Any:
    """An empty buffer, or else a holder of strings or a table."""
    if not on_host:
        return Buffer()
    with forks.importing:
        from iree_core.vmla.call import HostValue  # Most models have no use for vmla.
    return HostValue()
