"""What a caller of the compiler catches, which must not make it import the compiler."""

from __future__ import annotations

from iree_core.tuples import NamedTuple


class Origin(NamedTuple):
    """The source operator that a node stands for."""

    name: str
    node: int
    subgraph: int = 0

    def failed_to(self, action: str) -> str:
        place = f" In subgraph {self.subgraph}." if self.subgraph else ""
        return f"Node number {self.node} ({self.name}) failed to {action}.{place}"


class NeedsStaticShapes(RuntimeError):
    """The compiler needed a fact that symbolic dims may have hidden. It may succeed if every dim is static."""


class ShapeError(RuntimeError):
    """An operator does not accept its operands, as the compiler or a module's shape function has found."""

    holds_for_any_size = False
    """Whether it is known that no other extents along the open axes would be accepted either."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        super().__init__(message)
        self.origin = origin
