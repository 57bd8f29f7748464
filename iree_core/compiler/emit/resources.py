"""What all entry points of a module share: its imports, its kernels and its constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.schedule.arena import ALIGNMENT
from iree_core.compiler.schedule.storage import Storage
from iree_core.vm.builder import FunctionBuilder, GlobalHandle, ModuleBuilder, Value
from iree_core.vm.types import REF
from iree_core.vmla.types import U8, Array

_CONVENTIONS = {
    "hal.executable.create": "r_r",
    "hal.command_buffer.create": "rr_r",
    "hal.command_buffer.execute": "rrr_v",
    "hal.buffer.allocate": "v_r",
    "hal.buffer.wrap": "r_r",
    "hal.buffer.length": "r_I",
    "hal.buffer.resize": "rI_v",
    "hal.buffer.ensure": "rIi_v",
    "hal.buffer.fill": "ri_v",
    "hal.buffer.load": "rIi_I",
    "vmla.site.create": "r_r",
    "vmla.host_value.create": "v_r",
    "vmla.host_value.clear": "r_v",
}


class Resources:
    def __init__(self, module: ModuleBuilder) -> None:
        self.module = module
        self.kernels: dict[Kernel, int] = {}
        self.executable = module.add_global("executable", REF)
        self.constants = module.add_global("constants", REF)
        self._loader = module.add_function("load_resources", "v_v")
        self.initializer = module.initializer()
        self.initializer.call(self._loader)
        self._offsets: dict[Storage, int] = {}
        self._pool: dict[bytes, tuple[int, Array]] = {}
        self._pool_size = 0
        self._refs = 0

    def call(self, function: FunctionBuilder, name: str, *arguments: Value) -> Any:
        return function.call(self.module.import_function(name, _CONVENTIONS[name]), *arguments)

    def add_ref(self, role: str, initial: Value) -> GlobalHandle:
        """A new global for a ref that the initializer has just made."""
        self._refs += 1
        variable = self.module.add_global(f"{role}{self._refs}", REF)
        self.initializer.store(variable, initial)
        return variable

    def rodata(self, content: bytes) -> Value:
        """New read-only data, loaded in the initializer."""
        return self.initializer.rodata(self.module.add_rodata(content))

    def entry_of(self, kernel: Kernel) -> int:
        return self.kernels.setdefault(kernel, len(self.kernels))

    def offset_of(self, constant: Storage) -> int:
        """Equal constants share their bytes, so that signatures share their weights."""
        if constant not in self._offsets:
            data = constant.data_bytes
            offset, _ = self._pool.setdefault(constant.digest, (self._pool_size, data))
            self._pool_size = max(self._pool_size, offset + data.size + -data.size % ALIGNMENT)
            self._offsets[constant] = offset
        return self._offsets[constant]

    def finish(self, library: bytes | None) -> None:
        """`library` holds `kernels`, in their order."""
        f, block = self._loader, np.zeros(self._pool_size + ALIGNMENT, U8)
        pool = block[-block.ctypes.data % ALIGNMENT :][: self._pool_size]
        for offset, data in self._pool.values():
            pool[offset : offset + data.size] = data
        f.store(self.constants, self.call(f, "hal.buffer.wrap", f.rodata(self.module.add_rodata(pool))))
        if library is not None:
            f.store(self.executable, self.call(f, "hal.executable.create", f.rodata(self.module.add_rodata(library))))
