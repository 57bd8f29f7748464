"""Where the halves of a value are. Those that no layer has kept are made from its floats, once for all readers."""

from __future__ import annotations

from collections.abc import Hashable

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.contraction.staging import SLACK_BYTES
from iree_core.compiler.kernels.half_images import RANGE_WORDS, MeasureImages, NarrowImages
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F16, F32
from iree_core.tuples import NamedTuple

_OPERATIONS = 3  # For each element, in either pass.
_GRANULE = 64


class Halves(NamedTuple):
    data: View
    ranges: View

    def as_value(self, site: Site, like: Value) -> Value:
        site.alias(value := Value(TensorType(F16, like.shape)), self.data)
        return value


def halves_of(site: Site, value: Value) -> Halves:
    return Halves(*site.derived(value, _recipe(value), lambda: _narrow(site, value)))


def kept_halves(site: Site, result: Value) -> Halves:
    """For a layer to write. Its readers then find them."""
    return Halves(*site.derived(result, _recipe(result), lambda: _room_for(site, result)))


def _recipe(value: Value) -> Hashable:
    """A reshape may divide the same bytes into other images."""
    return Halves, value.shape[0]


def _room_for(site: Site, value: Value) -> Halves:
    return Halves(site.temporary(value.size * F16.itemsize + SLACK_BYTES), _ranges_for(site, value))


def _ranges_for(site: Site, value: Value) -> View:
    return site.temporary(value.shape[0] * RANGE_WORDS * F32.itemsize)


def _narrow(site: Site, x: Value) -> Halves:
    halves, measured, size = _room_for(site, x), _ranges_for(site, x), dims.product(x.shape[1:])
    share = site.costs.share(size, Work(_OPERATIONS, bytes=F32.itemsize), multiple=_GRANULE)
    grid = dims.maximum(dims.ceil_div(size, share), 1), 1, x.shape[0]  # An empty image has a range too.
    extents, cost = (Pushed(size), Pushed(share)), Work(_OPERATIONS * x.size, x.type.nbytes)
    site.fill(measured, 0)
    site.dispatch(MeasureImages(*extents), grid, reads={"source": x}, writes={"ranges": measured}, cost=cost)
    writes = {"result": halves.data, "ranges": halves.ranges}
    site.dispatch(NarrowImages(*extents), grid, reads={"source": x, "measured": measured}, writes=writes, cost=cost)
    return halves
