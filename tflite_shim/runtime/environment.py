"""What all variants and signatures of one interpreter share."""

from __future__ import annotations

from typing import Any

from iree_core.hal import module as hal
from iree_core.hal.buffers import Buffer
from iree_core.hal.device import Device
from iree_core.vm.context import Context
from iree_core.vm.instance import Instance
from iree_core.vm.module import Module
from tflite_shim.runtime._fast_path import Lock
from tflite_shim.runtime.program import Program
from tflite_shim.runtime.slots import new_host_value


class Environment:
    def __init__(self, program: Program, device: Device) -> None:
        self.program, self.device = program, device
        self.lock = Lock()
        self.state: dict[str, Any] = {}
        """A buffer or a host value for each variable, table and flag, under the name that modules know it by."""

    def state_ref(self, key: str, on_host: bool = False) -> Any:
        if key not in self.state:
            self.state[key] = new_host_value() if on_host else Buffer()
        return self.state[key]

    def link(self, module: Module) -> Context:
        natives = [hal.create_module(self.device)]
        if not all(each.name.startswith("hal.") for each in module.imports):
            from tflite_shim.runtime.host_calls import host_modules

            natives += host_modules(self.device)
        return Context(Instance(), [*natives, module])
