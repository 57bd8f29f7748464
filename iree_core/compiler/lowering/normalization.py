"""Lowers the operators that rescale each row."""

from __future__ import annotations

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.reduction.lines import Lines
from iree_core.compiler.kernels.reduction.norms import L2NormalizeKernel, LocalResponseKernel
from iree_core.compiler.kernels.reduction.softmax import Int16SoftmaxKernel, SoftmaxKernel
from iree_core.compiler.lowering.lines import Extents, plan_lines, plan_long_rows
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.normalization import L2Normalize, LocalResponseNormalize, LogSoftmax, Softmax
from iree_core.dtypes import F32, I16, U8
from iree_core.vmla import fixed_point, fixed_point_functions

_SOFTMAX_OPERATIONS, _RESPONSE_OPERATIONS = 32, 64  # For each element.
_LARGEST_INT16_SHIFT = 15  # Beyond it, LiteRT's 32-bit products wrap.


@lowering(Softmax, LogSoftmax)
def lower_softmax(site: Site, node: Node, op: Softmax | LogSoftmax) -> bool:
    x, result = node.operands[0].type, node.output.type
    beta = (op.beta if isinstance(op, Softmax) else 1.0) * (x.scale or 1.0)
    if not beta > 0:
        return False
    walk = plan_lines(site.target, Extents.of_rows(x.shape), F32)
    kernel: Kernel | None
    if x.dtype == I16:
        kernel = _int16_softmax(walk.lines, beta)
    else:
        # LiteRT pays no heed to the zero point of a uint8 softmax.
        zero_point = 0 if result.dtype == U8 and isinstance(op, Softmax) else result.zero_point
        logarithmic = isinstance(op, LogSoftmax)
        kernel = SoftmaxKernel(
            walk.lines,
            logarithmic,
            beta=beta,
            source=x.dtype,
            result=result.dtype,
            result_scale=result.scale or 1.0,
            result_zero_point=zero_point,
        )
    if kernel is not None:
        site.dispatch(
            kernel,
            walk.workgroups,
            reads={"source": node.operands[0]},
            writes={"result": node.output},
            cost=Work(x.size * _SOFTMAX_OPERATIONS),
        )
    return kernel is not None


def _int16_softmax(lines: Lines, beta: float) -> Kernel | None:
    exp_table, inverse_table = fixed_point_functions.int16_softmax_tables()
    multiplier, shift = map(int, fixed_point.quantize_multiplier(beta / fixed_point_functions.INT16_EXP_STEP))
    if shift > _LARGEST_INT16_SHIFT:
        return None
    return Int16SoftmaxKernel(lines, multiplier, shift, exp_table.tobytes(), inverse_table.tobytes())


@lowering(L2Normalize)
def lower_l2_normalize(site: Site, node: Node, op: L2Normalize) -> bool:
    x = node.operands[0].type
    walk = plan_lines(site.target, Extents.of_rows(x.shape), F32)
    kernel = L2NormalizeKernel(walk.lines, x.dtype, x.zero_point, node.output.type.zero_point)
    site.dispatch(kernel, walk.workgroups, reads={"source": node.operands[0]}, writes={"result": node.output})
    return True


@lowering(LocalResponseNormalize)
def lower_local_response(site: Site, node: Node, op: LocalResponseNormalize) -> bool:
    (x,) = node.operands
    depth = site.static(x.shape[-1])
    walk = plan_long_rows(site.target, Extents.of_rows(x.shape), site.target.lanes(F32))
    kernel = LocalResponseKernel(walk.lines, min(op.radius, depth), op.bias, op.alpha, op.beta)
    scratch = (depth + 2 * kernel.radius + walk.lines.lanes) * F32.itemsize
    site.dispatch(
        kernel,
        walk.workgroups,
        reads={"source": x},
        writes={"result": node.output},
        scratch=scratch,
        cost=Work(x.size * _RESPONSE_OPERATIONS),
    )
    return True
