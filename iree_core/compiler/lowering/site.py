"""What a lowering works with, and the registry of lowerings."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from iree_core.compiler.codegen.kernel import Kernel, extract_push_constants
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import Assumptions
from iree_core.compiler.ir.contents import Contents
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.lowering import OPS_BY_MODULE
from iree_core.compiler.machine.costs import Work, costs_of
from iree_core.compiler.machine.target import Target
from iree_core.compiler.schedule.commands import Command, Copy, Dispatch, Fill
from iree_core.compiler.schedule.storage import Storage, View
from iree_core.dtypes import Array

Bindings = Mapping[str, Value | View]
Derived = dict[Hashable, tuple[View, ...]]


def named(names: str, values: Iterable[Value | View]) -> dict[str, Value | View]:
    """Bindings with one of the words in `names` for each value."""
    return dict(zip(names.split(), values, strict=True))


def numbered(stem: str, values: Iterable[Value | View]) -> dict[str, Value | View]:
    return {f"{stem}{number}": value for number, value in enumerate(values)}


class Site:
    """Collects the commands for one node. Nothing but its guards remains if the lowering declines."""

    def __init__(
        self, node: Node, target: Target, assumptions: Assumptions, known: Mapping[Value, View], derived: Derived
    ) -> None:
        self.target, self.costs = target, costs_of(target)
        self.commands: list[Command] = []
        self.views: dict[Value, View] = {}
        self.new_derived: Derived = {}
        self._derived = derived
        self._node, self._assumptions, self._known = node, assumptions, known

    def static(self, dim: Dim) -> int:
        """The present value of a dim that a kernel must know, such as a channel count.

        Other values compile again. If data decides it, the lowering declines.
        """
        return self._assumptions.static(dim, self._node.origin)

    def guard(self, condition: Dim) -> bool:
        """Like `static`, for a condition."""
        return self._assumptions.guard(condition, self._node.origin)

    def view(self, value: Value | View) -> View:
        """The bytes of an operand or a result. They are aligned to the element size only."""
        if isinstance(value, View):
            return value
        if value not in self._known and value not in self.views:
            self.views[value] = (
                self.temporary(value.type.nbytes) if value.constant is None else self.constant(value.constant)
            )
        return self.views[value] if value in self.views else self._known[value]

    def alias(self, result: Value, view: View) -> None:
        """Makes a result of bytes that already exist."""
        self.views[result] = view

    def temporary(self, nbytes: Dim) -> View:
        """Arena memory between dispatches, aligned to 64 bytes, with arbitrary contents."""
        return Storage(nbytes).whole()

    def constant(self, data: Array | Contents) -> View:
        """Read-only data, aligned to 64 bytes. Large weights come as `Contents`, so that one is packed at a time."""
        return Storage.of(data if isinstance(data, Contents) else Contents.of(data)).whole()

    def derived(self, source: Value, recipe: Hashable, make: Callable[[], tuple[View, ...]]) -> tuple[View, ...]:
        """What `make` computes from `source`, unless an earlier node has made it by the same recipe."""
        view = self.view(source)
        key = (source if view.storage.mutable else view, recipe)
        if key not in self._derived and key not in self.new_derived:
            self.new_derived[key] = make()
        return self.new_derived.get(key) or self._derived[key]

    def copy(self, source: Value | View, target: Value | View) -> None:
        """Often free: a source that is a whole intermediate is then computed straight into the target."""
        self.commands.append(Copy((self.view(source),), (self.view(target),), self._node.origins))

    def fill(self, target: Value | View, byte: int) -> None:
        self.commands.append(Fill((), (self.view(target),), self._node.origins, byte=byte & 0xFF))

    def dispatch(
        self,
        kernel: Kernel,
        workgroups: Sequence[Dim] = (),
        *,
        reads: Bindings,
        writes: Bindings,
        scratch: Dim = 0,
        multiply_adds: Dim = 0,
        cost: Work | None = None,
        failure: str = "the kernel failed",
        overwritable: Sequence[Value] = (),
        narrow: Sequence[Dim] = (),
    ) -> None:
        """Runs `kernel` over up to three axes of workgroups, with `reads` and `writes` bound to their names.

        A kernel may read what it writes. `scratch` is bytes per worker, `cost` is for when the multiply-adds and the
        bytes that are bound mislead, and `failure` is what a non-zero return means.
        The result may take the place of a read that is `overwritable`, if nothing needs that afterwards.
        `narrow` sizes, which kernels work out in 32 bits, are refused like push constants if they do not fit.
        """
        assert not reads.keys() & writes.keys(), f"{type(kernel).__name__} has two bindings of one name"
        inputs, outputs = tuple(map(self.view, reads.values())), tuple(map(self.view, writes.values()))
        if cost is None:
            cost = Work(multiply_adds, bytes=dims.total(view.length for view in inputs + outputs))
        specification, constants = extract_push_constants(replace(kernel, bindings=(*reads, *writes)))
        self.commands.append(
            Dispatch(
                inputs,
                outputs,
                self._node.origins,
                kernel=specification,
                constants=[*constants, *narrow],
                workgroups=(*workgroups, 1, 1, 1)[:3],
                scratch=scratch,
                cost=self.costs.picoseconds(cost) // 1000,
                work=multiply_adds,
                failure=failure,
                overwritable=tuple(map(self.view, overwritable)),
            )
        )


Lowering = Callable[[Site, Node, Any], bool]
_L = TypeVar("_L", bound=Lowering)
_LOWERINGS: list[tuple[int, tuple[type[Op], ...], Lowering]] = []


def lowering(*ops: type[Op], priority: int = 0) -> Callable[[_L], _L]:
    """Registers `function(site, node, op)`, which gives False to decline. Higher priorities are asked first."""

    def register(function: _L) -> _L:
        _LOWERINGS.append((priority, ops, function))
        _LOWERINGS.sort(key=lambda entry: -entry[0])
        return function

    return register


def load_lowerings(op: type[Op]) -> None:
    for kind in op.__mro__:
        _load_lowerings_of(kind.__name__)


@functools.cache
def _load_lowerings_of(name: str) -> None:
    for module, lowered in OPS_BY_MODULE.items():
        if name in lowered.split():
            importlib.import_module(f"{__package__}.{module}")


def lowerings_of(op: type[Op]) -> list[Lowering]:
    load_lowerings(op)
    return [function for _, ops, function in _LOWERINGS if issubclass(op, ops)]
