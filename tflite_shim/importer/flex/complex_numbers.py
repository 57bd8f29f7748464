"""Complex arithmetic on the real and imaginary parts, for which there is generated code."""

from __future__ import annotations

import math
from collections.abc import Callable

from iree_core.compiler.ops.elementwise import Unary
from iree_core.dtypes import C64, C128, F32, F64
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor, stack, where


def part_of(z: Tensor, function: str) -> Tensor:
    """The "real" part, the "imag" part or the "magnitude"."""
    return z.apply(Unary(function), dtype=F32 if z.dtype == C64 else F64)


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return part_of(z, "real"), part_of(z, "imag")


def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    pairs = stack([real, imaginary], -1)
    return pairs.view(C64 if real.dtype == F32 else C128, pairs.shape[:-1])


def on_parts(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """Applies a function that is linear over the reals, whether or not the operands are complex."""
    if any(operand.dtype.kind != "c" for operand in operands):
        return function(*operands)
    reals, imaginaries = zip(*map(parts, operands), strict=True)
    return from_parts(function(*reals), function(*imaginaries))


def product(multiply: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor) -> Tensor:
    """Likewise for a function that is linear in each of two operands."""
    if left.dtype.kind != "c" or right.dtype.kind != "c":
        return multiply(left, right)
    (a, b), (c, d) = parts(left), parts(right)
    return from_parts(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))


def quotient(left: Tensor, right: Tensor) -> Tensor:
    (a, b), (c, d) = parts(left), parts(right)
    scale = abs(c) + abs(d)  # The squares of the divisor's own parts may leave the range of their type.
    c_scaled, d_scaled = c / scale, d / scale
    size = c * c_scaled + d * d_scaled
    is_extreme = scale.equals(0) | abs(c).equals(math.inf) | abs(d).equals(math.inf)
    real, imaginary = (a * c_scaled + b * d_scaled) / size, (b * c_scaled - a * d_scaled) / size
    return from_parts(where(is_extreme, a / scale, real), where(is_extreme, b / scale, imaginary))


def exponential(z: Tensor) -> Tensor:
    real, angle = parts(z)
    angle = where(real.equals(-math.inf), 0, angle)  # The result is zero even if the angle has no cosine.
    return from_parts(real.exp() * angle.unary("cos"), where(angle.equals(0), angle, real.exp() * angle.unary("sin")))


def conjugate(z: Tensor) -> Tensor:
    return from_parts(part_of(z, "real"), -part_of(z, "imag")) if z.dtype.kind == "c" else z


@converts("Complex", "float float")
def complex_(op: FlexOp, real: Tensor, imaginary: Tensor) -> Tensor:
    return from_parts(real, imaginary)


@converts("ComplexAbs Imag Real", "complex")
def part(op: FlexOp, z: Tensor) -> Tensor:
    return part_of(z, "magnitude" if op.name == "ComplexAbs" else op.name.lower())


@converts("Angle", "complex")
def angle(op: FlexOp, z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return imaginary.binary("atan2", real)


@converts("Conj", "number")
def conjugate_(op: FlexOp, z: Tensor) -> Tensor:
    return conjugate(z)


@converts("ConjugateTranspose", "any index:1")
def conjugate_transpose(op: FlexOp, z: Tensor, permutation: Tensor) -> list[Tensor]:
    return op.builtin("TRANSPOSE", conjugate(z), permutation)
