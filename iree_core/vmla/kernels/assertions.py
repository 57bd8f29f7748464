"""Checks that a model makes of its own values."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, KernelError, kernel

_MOST_SHOWN = 16


@kernel
def require(call: Call, condition: Array, *details: Array, shown: int) -> None:
    if not condition.all():
        count = shown if 0 <= shown < _MOST_SHOWN else _MOST_SHOWN
        raise KernelError(" ".join(["assertion failed:", *(repr(each.ravel()[:count].tolist()) for each in details)]))


@kernel
def require_finite(call: Call, x: Array, *, message: bytes) -> None:
    if not np.isfinite(x).all():
        raise KernelError(f"{message.decode(errors='replace')!r}: the tensor holds NaNs or infinities")
