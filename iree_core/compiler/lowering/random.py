"""Lowers draws of random numbers. Those of float16, and normal ones of float64, stay on NumPy."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.random import DrawNumbers, PickClasses, Shuffle, numbers_per_block
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.random import Draw
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F16, F32, F64, U32, DType

_OPERATIONS = {"normal": 80, "truncated_normal": 200}  # For each number, as the kernel's vector instructions count.
_OPERATIONS_PER_WORD = 40
_WORK_PER_CLASS = Work(operations=60, bytes=F32.itemsize, steps=4)  # An exponential, and a sum that must wait.


@lowering(Draw)
def lower_draw(site: Site, node: Node, op: Draw) -> bool:
    result = node.output
    if op.distribution == "classes":
        return _lower_classes(site, node)
    if op.distribution == "permutation":
        words = site.temporary(result.size * U32.itemsize)
        _draw(site, node, "bits", U32, result.size, words)
        site.dispatch(Shuffle(Pushed(result.size)), reads={"draws": words}, writes={"result": result})
    elif result.dtype == F16 or (result.dtype == F64 and op.distribution != "uniform"):
        return False
    else:
        _draw(site, node, op.distribution, result.dtype, result.size, result)
    return True


def _draw(site: Site, node: Node, distribution: str, dtype: DType, count: Dim, result: Value | View) -> None:
    each = Work(_OPERATIONS.get(distribution, _OPERATIONS_PER_WORD), bytes=dtype.itemsize)
    share = site.costs.share(count, each, multiple=site.target.lanes(U32) * numbers_per_block(distribution, dtype))
    names = "key counter low high" if distribution == "integers" else "key counter"
    site.dispatch(
        DrawNumbers(distribution, dtype, Pushed(count), Pushed(share)),
        [dims.ceil_div(count, share)],
        reads=named(names, node.operands[: len(names.split())]),
        writes={"result": result},
        cost=Work(*(amount * count for amount in each)),
        failure="the range is empty",
    )


def _lower_classes(site: Site, node: Node) -> bool:
    logits, result = node.operands[2], node.output
    if logits.dtype != F32:
        return False
    (rows, classes), draws = logits.shape, site.temporary(result.size * F64.itemsize)
    _draw(site, node, "uniform", F64, result.size, draws)
    site.dispatch(
        PickClasses(result.dtype, Pushed(classes), Pushed(result.shape[1])),
        [rows],
        reads={"logits": logits, "draws": draws},
        writes={"result": result},
        scratch=(classes + site.target.lanes(F32)) * F64.itemsize,
        cost=Work(*(amount * logits.size for amount in _WORK_PER_CLASS)),
    )
    return True
