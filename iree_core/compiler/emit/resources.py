"""What all entry points of a module share: its imports, its kernels and its constants."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from iree_core.compiler import limits
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ir.contents import Contents
from iree_core.compiler.schedule.arena import ALIGNMENT
from iree_core.compiler.schedule.storage import Storage
from iree_core.dtypes import U8
from iree_core.tuples import NamedTuple
from iree_core.vm.builder import Argument, FunctionBuilder, GlobalHandle, ModuleBuilder
from iree_core.vm.types import REF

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
    "weights.pack": "i_r",
}
_LEAST_STORED_APART = 4096  # What is smaller is as likely a table for these shapes, and not worth another file.


class WeightStore(Protocol):
    """Keeps large constants outside the module, in buffers that the import `weights.pack` gives by number."""

    def place(self, contents: Contents) -> tuple[int, int]:
        """The number of the buffer that has or will have these contents, and their offset."""

    def finish(self) -> None:
        """Makes what has been placed."""


class Place(NamedTuple):
    buffer: GlobalHandle
    offset: int


class Resources:
    def __init__(self, module: ModuleBuilder, weights: WeightStore | None = None) -> None:
        self.module = module
        self.kernels: dict[Kernel, int] = {}
        self.executable = module.add_global("executable", REF)
        self._constants = module.add_global("constants", REF)
        self._loader = module.add_function("load_resources", "v_v")
        self.initializer = module.initializer()
        self.initializer.call(self._loader)
        self._weights = weights
        self._places: dict[bytes, Place] = {}
        self._packs: dict[int, GlobalHandle] = {}
        self._pool: list[tuple[int, Contents]] = []
        self._pool_size = self._constant_bytes = 0
        self._refs = 0

    def call(self, function: FunctionBuilder, name: str, *arguments: Argument) -> Any:
        return function.call(self.module.import_function(name, _CONVENTIONS[name]), *arguments)

    def add_ref(self, role: str, initial: Argument) -> GlobalHandle:
        """A new global for a ref that the initializer has just made."""
        self._refs += 1
        variable = self.module.add_global(f"{role}{self._refs}", REF)
        self.initializer.store(variable, initial)
        return variable

    def rodata(self, content: bytes) -> Argument:
        """New read-only data, loaded in the initializer."""
        return self.initializer.rodata(self.module.add_rodata(content))

    def entry_of(self, kernel: Kernel) -> int:
        return self.kernels.setdefault(kernel, len(self.kernels))

    def place_of(self, constant: Storage) -> Place:
        """Equal constants share their bytes."""
        contents = constant.contents
        assert contents is not None
        if contents.key not in self._places:
            self._constant_bytes += contents.size
            if self._constant_bytes > limits.MAX_BUFFER_BYTES:
                raise CompileError(f"The packed weights take more than {limits.MAX_BUFFER_BYTES} bytes.")
            self._places[contents.key] = self._new_place(contents)
        return self._places[contents.key]

    def make_constants(self) -> None:
        """Once all have their places."""
        f, block = self._loader, np.zeros(self._pool_size + ALIGNMENT, U8)
        pool = block[-block.ctypes.data % ALIGNMENT :][: self._pool_size]
        for offset, contents in self._pool:
            pool[offset : offset + contents.size] = contents.make()
        f.store(self._constants, self.call(f, "hal.buffer.wrap", f.rodata(self.module.add_rodata(pool))))
        if self._weights is not None:
            self._weights.finish()

    def add_library(self, library: bytes) -> None:
        """It holds `kernels`, in their order."""
        f = self._loader
        f.store(self.executable, self.call(f, "hal.executable.create", f.rodata(self.module.add_rodata(library))))

    def _new_place(self, contents: Contents) -> Place:
        if self._weights is None or contents.size < _LEAST_STORED_APART:
            self._pool.append((self._pool_size, contents))
            self._pool_size += contents.size + -contents.size % ALIGNMENT
            return Place(self._constants, self._pool[-1][0])
        pack, offset = self._weights.place(contents)
        if pack not in self._packs:
            self._packs[pack] = self.module.add_global(f"weights{pack}", REF)
            self._loader.store(self._packs[pack], self.call(self._loader, "weights.pack", pack))
        return Place(self._packs[pack], offset)
