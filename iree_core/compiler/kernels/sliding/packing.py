"""The weights of a depthwise convolution in panels of `[word][lane]`, one for each vector of channels.

A panel holds the header of its numerics, and then the words of each filter column in turn.
"""

from __future__ import annotations

import itertools

import numpy as np

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.encoding import Encoded
from iree_core.compiler.kernels.sliding.geometry import Channels
from iree_core.compiler.kernels.sliding.stripe import Stripe
from iree_core.dtypes import F32, I8, I32, Array


def pack_panels(encoded: Encoded, stripe: Stripe, columns: int, lanes: int, *, has_excess: bool = False) -> Array:
    """`encoded` holds the filter of each channel row by row. `has_excess` is as for `RollingDepthwise`."""
    channels = len(encoded.weights.values)
    filters = encoded.weights.values.reshape(channels, stripe.taps, columns)
    firsts = np.minimum(np.arange(0, channels, lanes), max(channels - lanes, 0))

    def by_vector(table: Array) -> Array:
        vectors = np.pad(table, ((0, max(lanes - channels, 0)), (0, 0)))[np.add.outer(firsts, np.arange(lanes))]
        return np.ascontiguousarray(vectors.transpose(0, 2, 1)).reshape(len(firsts), -1).view(I32)

    if not has_excess:
        tables = [stripe.arrange(filters)]
    else:
        excess = filters - (within := filters.clip(np.iinfo(I8).min, np.iinfo(I8).max))
        tables = [stripe.arrange(within), excess.any(axis=(1, 2)).astype(I32), stripe.arrange(excess)]
    return np.hstack([by_vector(table.reshape(channels, -1)) for table in (encoded.weights.header, *tables)])


@frozen
class PackFilters(Kernel):
    """For floats that are only known at run time."""

    rows: int
    columns: int
    channels: Channels

    def emit(self, k: Builder) -> None:
        lanes, live, total = self.channels.lanes, self.channels.live, k.extent(self.channels.total)
        with self.channels.vectors(k, k.workgroup()) as (vector, channel):
            panel = k.binding("result", F32) + vector * (1 + self.rows * self.columns) * lanes
            panel.store(0, k.binding("bias", F32).load(channel, lanes, live))
            for word, (column, row) in enumerate(itertools.product(range(self.columns), range(self.rows)), 1):
                panel.store(
                    word * lanes,
                    k.binding("weights", F32).load((row * self.columns + column) * total + channel, lanes, live),
                )
