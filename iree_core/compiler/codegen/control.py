"""Loops, branches and variables. Variables turn into phi nodes as the code is built, so no optimiser has to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, overload

from iree_core.compiler.codegen.emitter import Emitter
from iree_core.compiler.codegen.llvm_text import Block, LlvmValue, ModuleText, Phi
from iree_core.compiler.codegen.values import Condition, Index, Operand, Vector
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import I32
from iree_core.tuples import NamedTuple


class Storable(Protocol):
    """What a variable can hold: a value or a pointer."""

    @property
    def llvm(self) -> LlvmValue: ...

    def like(self, llvm: LlvmValue) -> Any: ...


T = TypeVar("T", bound=Storable)
_Snapshot: TypeAlias = "dict[Variable[Any], LlvmValue]"


class Variable(Generic[T]):
    """A register that keeps its `value` across iterations and branches, until the block that made it ends."""

    def __init__(self, flow: ControlFlow, initial: T) -> None:
        self._flow = flow
        self._initial = initial
        self._depth = len(flow.regions)
        self.current: LlvmValue = initial.llvm

    def _enter_open_regions(self) -> None:
        for region in self._flow.regions[self._depth :]:
            region.track(self._flow.ir, self)

    @property
    def value(self) -> T:
        self._enter_open_regions()
        result: T = self._initial.like(self.current)
        return result

    @value.setter
    def value(self, new: T) -> None:
        if new.llvm.type != self.current.type:
            raise TypeError(f"cannot assign {new} to a variable of {self._initial}")
        self._enter_open_regions()
        self.current = new.llvm


@dataclass(eq=False, repr=False)
class _Region:
    """The body of a branch or, if it has a `header`, of a loop."""

    before: Block
    header: Block | None = None
    on_entry: _Snapshot = field(default_factory=dict)
    phis: dict[Variable[Any], Phi] = field(default_factory=dict)

    def track(self, module: ModuleText, variable: Variable[Any]) -> None:
        if variable in self.on_entry:
            return
        self.on_entry[variable] = variable.current
        if self.header is not None:
            variable.current = self.phis[variable] = module.phi(self.header, (variable.current, self.before))

    def close_loop(self, latch: Block) -> None:
        for variable, phi in self.phis.items():
            phi.add_incoming(variable.current, latch)
            if variable.current is phi:  # Only read.
                variable.current = self.on_entry[variable]

    def snapshot(self) -> _Snapshot:
        return {variable: variable.current for variable in self.on_entry}


class _FinishedIf(NamedTuple):
    region: _Region
    then_end: Block
    after_then: _Snapshot
    otherwise: Block
    merge: Block


class ControlFlow(Emitter):
    """A value made inside a loop or branch is not valid after it; pass results out through a `variable`."""

    def __init__(self, symbol: str, target: Target) -> None:
        super().__init__(symbol, target)
        self.regions: list[_Region] = []
        self._last_if: _FinishedIf | None = None

    @overload
    def variable(self, initial: T) -> Variable[T]: ...
    @overload
    def variable(self, initial: Operand) -> Variable[Vector]: ...
    def variable(self, initial: Any) -> Variable[Any]:
        """A mutable value or pointer. A Python int makes an int64 variable, a float a float32 one."""
        return Variable(self, self.value(initial) if isinstance(initial, int | float) else initial)

    @contextmanager
    def loop(self, start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Index]:
        """Run the body for each index of `range(start, stop, step)`. A step known only at run time is positive."""
        if stop is None:
            start, stop = 0, start
        descending = isinstance(step, int) and step < 0
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
            trips = len(range(start, stop, step))
            if trips == 1:
                yield start
                return
        with self.if_(start > stop if descending else start < stop):
            index = self.variable(start)
            with self._loop_region() as (_, header):
                yield index.value
                index.value += step
                after = self.ir.new_block()
                again = index.value > stop if descending else index.value < stop
                self.ir.branch(again.llvm, header, after)
            self.ir.block = after

    @contextmanager
    def while_(self, condition: Callable[[], Vector]) -> Iterator[None]:
        """Run the body as long as `condition()`, which reads variables but assigns none, holds."""
        with self._loop_region() as (region, header):
            body, after = self.ir.new_block(), self.ir.new_block()
            self.ir.branch(condition().llvm, body, after)
            self.ir.block = body
            yield
            self.ir.jump(header)
        for variable, phi in region.phis.items():
            variable.current = phi
        self.ir.block = after

    @contextmanager
    def _loop_region(self) -> Iterator[tuple[_Region, Block]]:
        header = self.ir.new_block()
        region = _Region(self.ir.block, header)
        self.ir.jump(header)
        self.ir.block = header
        self.regions.append(region)
        yield region, header
        self.regions.pop().close_loop(self.ir.block)

    @contextmanager
    def if_(self, condition: Condition) -> Iterator[None]:
        """Run the body if a scalar condition holds. Python always builds the body; `branches` can skip it."""
        if condition is True:
            yield
            self._last_if = None
            return
        region = _Region(self.ir.block)
        then, otherwise = self.ir.new_block(), self.ir.new_block()
        self.ir.branch(self.value(condition).llvm, then, otherwise)
        self.ir.block = then
        self.regions.append(region)
        yield
        self.regions.pop()
        finished = _FinishedIf(region, self.ir.block, region.snapshot(), otherwise, self.ir.new_block())
        self.ir.jump(finished.merge)
        self.ir.block = otherwise
        self._merge(finished, region.on_entry)
        self._last_if = finished

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The alternative to the `if_` that has just ended."""
        finished = self._last_if
        if finished is None:  # The condition was known to hold.
            with self.if_(False):
                yield
            return
        merge = finished.merge
        if self.ir.block is not merge or merge.lines:
            raise RuntimeError("else_ must directly follow an if_")
        merge.phis.clear()
        finished.otherwise.lines.clear()
        for variable, value in finished.region.on_entry.items():
            variable.current = value
        self.ir.block = finished.otherwise
        self.regions.append(finished.region)
        yield
        self._merge(finished, self.regions.pop().snapshot())

    def _merge(self, finished: _FinishedIf, after_else: _Snapshot) -> None:
        else_end = self.ir.block
        self.ir.jump(finished.merge)
        for variable, from_else in after_else.items():
            from_then = finished.after_then.get(variable, finished.region.on_entry[variable])
            if from_then is from_else:
                variable.current = from_then
            else:
                variable.current = self.ir.phi(finished.merge, (from_then, finished.then_end), (from_else, else_end))
        self.ir.block = finished.merge

    def branches(self, condition: Condition) -> Iterator[bool]:
        """`for holds in k.branches(c)` builds its body once per outcome that is possible."""
        if not isinstance(condition, Vector):
            yield bool(condition)
            return
        with self.if_(condition):
            yield True
        with self.else_():
            yield False

    def chunks(self, count: Index, size: int, start: Index = 0) -> Iterator[tuple[Index, Index]]:
        """Cover `count` items from `start`: `for offset, live in k.chunks(n, lanes)`.

        The body is built once in a loop over the full chunks, where `live` is the Python int `size`, and once for a
        shorter last chunk. Either is left out when it is known not to occur.
        """
        rest = count % size if size > 1 else 0
        tail = start + (count - rest)
        if not isinstance(count, int) or count >= size:
            with self.loop(0, count - rest, size) as offset:
                yield start + offset, size
        if not isinstance(rest, int) or rest:
            with self.if_(rest > 0):
                yield tail, rest

    def fail_if(self, condition: Condition, code: int = 1) -> None:
        """End the workgroup with a non-zero status if the condition holds in any lane."""
        if condition is False:
            return
        failure, success = self.ir.new_block(), self.ir.new_block()
        self.ir.branch(self.any(self.value(condition)).llvm, failure, success)
        self.ir.block = failure
        self.ir.perform(f"ret {self.constant(code, I32).llvm.typed}")
        self.ir.block = success

    def stop_if(self, condition: Condition) -> None:
        """End the workgroup, which has nothing more to do."""
        self.fail_if(condition, code=0)

    def any(self, condition: Vector) -> Vector:
        """Whether any lane of a boolean value is set."""
        if condition.lanes == 1:
            return condition
        return self.intrinsic(f"vector.reduce.or.v{condition.lanes}i1", condition.dtype, 1, condition)
