from typing import Any

from numpy.typing import NDArray

from iree_core.hal.commands import CommandBuffer
from tflite_shim.runtime.running.plans import Plan

class Lock:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class FastSlot:
    ref: Any  # A buffer, or a host value.
    array: NDArray[Any] | None
    is_input: bool
    thread: int  # The last that wrote an input or read any other tensor, or 0.
    stamp: int  # How many runs there had been by then.
    keeps_previous: bool  # Whether the value that the last run saw is saved before it is overwritten.
    previous: NDArray[Any] | None  # Where it is saved.
    spare: Any  # The buffer of `previous`. A large input trades it for `ref` and drops the session's plan.
    saved_run: int  # The run whose value has been saved.

class FastPlan:
    commands: CommandBuffer | None  # Its replay is a whole run.

class FastSession:
    plan: Plan | None
    runs: int
    last_run: int  # The number of the last run, or 0 if that failed or there was none with the present shapes.
    has_handed_over: bool  # Large outputs of that run are not in their slots. Every `try_` method then declines.
    @property
    def slots(self) -> dict[int, Any]: ...
    @property
    def has_views(self) -> bool:
        """Whether an array that was lent out, or a slice of one, is alive."""

    def __init__(self, lock: Lock, slots: dict[int, Any], lost: dict[int, Any], /) -> None: ...
    def try_write(self, index: object, value: object, /) -> bool: ...
    def try_read(self, index: object, /) -> NDArray[Any] | None: ...
    def try_view(self, index: object, /) -> Any: ...
    def lend(self, array: NDArray[Any], /) -> Any: ...
    def try_invoke(self) -> bool: ...

def plain_shape(size: object, /) -> tuple[int, ...] | None:
    """`size` as a tuple, if it is a tuple, list or array of ints that is plainly a valid shape."""

def thread_id() -> int: ...
def use_executor(replay: int, resume: int, abandon: int, /) -> None: ...
