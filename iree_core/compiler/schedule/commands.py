"""The work that a command buffer can do."""

from __future__ import annotations

from dataclasses import dataclass, field

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.checks import Origin
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.schedule.storage import View


@dataclass(eq=False, repr=False)
class Command:
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()
    origins: tuple[Origin, ...] = ()


@dataclass(eq=False, repr=False, kw_only=True)
class Dispatch(Command):
    """The kernel's bindings are the reads, then the writes."""

    kernel: Kernel
    constants: list[Dim]
    workgroups: tuple[Dim, ...]
    scratch: Dim
    cost: Dim
    work: Dim
    failure: str
    overwritable: tuple[View, ...] = ()  # Reads that may share their bytes with the only write.


class Copy(Command):
    """Copies the one range that it reads to the one that it writes. They may overlap."""


@dataclass(eq=False, repr=False, kw_only=True)
class Fill(Command):
    byte: int


class Label(Command):
    """A place to jump to."""


@dataclass(eq=False, repr=False, kw_only=True)
class Jump(Command):
    """Always taken, or, if it reads a byte, taken when that is zero."""

    target: Label = field(default_factory=Label)
