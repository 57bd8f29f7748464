"""The gated delta rule of linear attention."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, kernel


@kernel
def scan(
    call: Call, queries: Array, keys: Array, values: Array, rates: Array, decays: Array, state: Array
) -> tuple[Array, Array]:
    queries, keys = (np.repeat(each, values.shape[1] // keys.shape[1], axis=1) for each in (queries, keys))
    result, state = np.empty_like(values), state.copy()
    for token in range(values.shape[2]):
        query, key = queries[:, :, token, :, None], keys[:, :, token, :, None]
        state *= decays[:, :, token, None, None]
        error = (values[:, :, token] - (state * key).sum(axis=2)) * rates[:, :, token, None]
        state += key * error[:, :, None]
        result[:, :, token] = (state * query).sum(axis=2)
    return result, state
