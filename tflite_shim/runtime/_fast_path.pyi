from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iree_core.hal.commands import CommandBuffer

class Lock:
    @property
    def waited_for(self) -> int:
        """The thread that held the lock when its present owner asked for it, or 0."""

    @property
    def runs_before_wait(self) -> int:
        """The number of the newest run when that wait began."""

    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class FastSlot:
    ref: Any  # A buffer, or a host value.
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    array: NDArray[Any] | None
    is_input: bool
    thread: int  # The last that set this input, or 0.
    stamp: int  # The session's newest run by then.
    keeps_previous: bool  # Whether the value that the last run saw is saved before it is overwritten.
    previous: NDArray[Any] | None  # Where it is saved.
    spare: Any  # The buffer of `previous`. A large input trades it for `ref` and drops the session's plan and refs.
    outgrows_cache: bool  # Whether the spare has left the last cache by the time that it is written.
    saved_run: int  # The run whose value has been saved.

class FastPlan:
    commands: CommandBuffer | None  # Its replay is a whole run.
    def try_replay(self) -> bool: ...

class FastSession:
    plan: Any  # The `FastPlan` for the slots' present buffers, or None.
    refs: list[Any] | None  # Those buffers, as an executor takes them.
    ready: bool  # Whether the present shapes have been allocated.
    last_run: int  # `newest_run`, or 0 once the slots have been allocated anew or a later run has begun.
    read_run: int  # The newest run of which a result has been read.
    @property
    def newest_run(self) -> int:
        """The number of its newest run that came to an end. Numbers rise across all sessions of one lock."""

    @property
    def last_thread(self) -> int:
        """The thread of that run."""

    @property
    def slots(self) -> dict[int, Any]: ...
    @property
    def has_views(self) -> bool:
        """Whether an array that was lent out, or a slice of one, is alive."""

    def __init__(self, lock: Lock, slots: dict[int, Any], lost: dict[int, Any], /) -> None: ...
    def try_resize(self, index: object, size: object, /) -> bool: ...
    def try_write(self, index: object, value: object, /) -> bool: ...
    def try_read(self, index: object, /) -> NDArray[Any] | None: ...
    def try_view(self, index: object, /) -> Any: ...
    def try_invoke(self) -> bool: ...
    def lend(self, array: NDArray[Any], /) -> Any: ...
    def count_run(self) -> None: ...

def try_bind(slots: list[Any], shapes: tuple[tuple[int, ...] | None, ...], /) -> bool:
    """Does `Slot.bind` for buffers that a plan has sized, up to the first that is empty or holds strings."""

def thread_id() -> int: ...
def quick_execute(general: Callable[..., None], /) -> Callable[..., None]:
    """`hal.command_buffer.execute`, for one thread at a time. It calls `general` if a buffer has moved."""

def use_executor(execute: int, replay: int, resume: int, abandon: int, /) -> None: ...
