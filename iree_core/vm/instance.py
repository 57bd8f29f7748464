"""The instance: the registry of ref types that its contexts share."""

from __future__ import annotations

from _thread import RLock  # The same lock as `threading.RLock`, without that module's import time.

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.lists import VmList
from iree_core.vm.types import RefType


class Instance:
    """A thread-safe registry of ref types. A ref is a plain Python object, or None for null."""

    def __init__(self) -> None:
        self._lock = RLock()  # The collector may close one context while another is being linked.
        self._types: dict[str, RefType] = {}
        self._registrations: dict[RefType, int] = {}
        self.list_type = self.register_type("vm.list", VmList)
        self.buffer_type = self.register_type("vm.buffer", VmBuffer)

    def register_type(self, name: str, python_class: type) -> RefType:
        """The descriptor for `name`. Registrations are counted, so two modules may register the same type."""
        with self._lock:
            descriptor = self._types.setdefault(name, RefType(name, python_class))
            if descriptor.python_class is not python_class:
                owner = descriptor.python_class.__name__
                raise VmError(Status.ALREADY_EXISTS, f"ref type {name!r} is already registered as {owner}")
            self._registrations[descriptor] = self._registrations.get(descriptor, 0) + 1
            return descriptor

    def unregister_type(self, descriptor: RefType) -> None:
        """Undo one registration. Lists made with the descriptor keep working."""
        with self._lock:
            if descriptor not in self._registrations:
                raise VmError(Status.NOT_FOUND, f"ref type {descriptor.name!r} is not registered with this instance")
            self._registrations[descriptor] -= 1
            if not self._registrations[descriptor]:
                del self._registrations[descriptor], self._types[descriptor.name]

    def lookup_type(self, name: str) -> RefType | None:
        with self._lock:
            return self._types.get(name)
