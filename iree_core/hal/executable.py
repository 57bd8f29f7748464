"""`hal.executable`: a loaded library of kernels."""

from __future__ import annotations

from typing import Any

from iree_core.hal._native import ffi, lib
from iree_core.hal.cpu import host_features
from iree_core.hal.loader import LoadedImage
from iree_core.vm.errors import Status, VmError

LIBRARY_VERSION: int = lib.HAL_LIBRARY_VERSION


class Executable:
    """The output of `link_library`, loaded and checked against this CPU. It is machine code, so it is trusted."""

    __slots__ = ("__weakref__", "_image", "library")

    def __init__(self, content: Any) -> None:
        self._image = LoadedImage(content)
        header = lib.hal_query_library(ffi.cast("void*", self._image.entry_address), LIBRARY_VERSION)
        if not header or header.version != LIBRARY_VERSION:
            raise VmError(Status.FAILED_PRECONDITION, f"the executable does not offer ABI version {LIBRARY_VERSION}")
        self.library = ffi.cast("const hal_library_v0*", header)
        if missing := sorted(self.features - host_features()):
            message = f"the code was compiled for CPU features that this machine lacks: {', '.join(missing)}"
            raise VmError(Status.FAILED_PRECONDITION, message)
        if header.sanitizer or self.library.import_count:
            raise VmError(Status.UNIMPLEMENTED, "the executable needs a sanitizer or imports, which are not provided")

    @property
    def name(self) -> str:
        return _text(self.library.header.name)

    @property
    def features(self) -> frozenset[str]:
        return frozenset(_text(self.library.header.features).split(",")) - {""}

    @property
    def entry_point_names(self) -> list[str]:
        return [_text(self.library.entry_point_names[i]) for i in range(self.library.entry_point_count)]

    @property
    def entry_point_tags(self) -> list[str]:
        return [_text(self.library.entry_point_tags[i]) for i in range(self.library.entry_point_count)]


def _text(pointer: Any) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")
