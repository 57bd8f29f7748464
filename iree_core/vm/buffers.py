"""`vm.buffer`: bulk bytes, such as a module's rodata."""

from __future__ import annotations

from typing import Any

from iree_core.vm.errors import Status, VmError


class VmBuffer:
    """A range-checked view of any contiguous bytes-like object. Nothing is copied, and the source stays alive."""

    __slots__ = ("__weakref__", "data")

    def __init__(self, source: Any) -> None:
        view = memoryview(source)
        self.data: memoryview = view.cast("B") if view.nbytes else memoryview(b"")  # `cast` refuses empty shapes.

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"<vm.buffer of {len(self)} bytes>"

    def read(self, offset: int, length: int) -> memoryview:
        """A view of `length` bytes from `offset`."""
        if offset < 0 or length < 0 or offset + length > len(self.data):
            raise VmError(Status.OUT_OF_RANGE, f"{length} bytes at {offset} are outside a buffer of {len(self)} bytes")
        return self.data[offset : offset + length]

    def write(self, offset: int, source: Any) -> None:
        if self.data.readonly:
            raise VmError(Status.PERMISSION_DENIED, "the buffer is read-only")
        content = VmBuffer(source).data
        self.read(offset, len(content))[:] = content

    def subspan(self, offset: int, length: int) -> VmBuffer:
        return VmBuffer(self.read(offset, length))
