"""Keeps track of the arrays that `Interpreter.tensor` has lent out."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Views(list["weakref.ref[Any]"]):
    """A list, so that the test for being empty costs no call. It may still hold views that have been dropped."""

    def lend(self, array: NDArray[Any]) -> Any:
        if not array.ndim:
            return array[()]
        # Slices keep an array alive only if its base is no array, which is why a memoryview comes between.
        view = np.asarray(array.data)
        self.any_alive()
        self.append(weakref.ref(view))
        return view

    def any_alive(self) -> bool:
        self[:] = [view for view in self if view() is not None]
        return bool(self)

    def require_none(self) -> None:
        if self.any_alive():
            raise RuntimeError(
                "There is at least 1 reference to internal data in the interpreter in the form of a numpy array or "
                "slice. Keep only the function that tensor() returns, not the arrays that it gives."
            )
