"""Small linear algebra, on the matrices in the last two axes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, KernelError, kernel


@contextlib.contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise KernelError(problem) from None


@kernel
def product(
    call: Call, left: Array, right: Array, *, transpose_left: bool, transpose_right: bool, asymmetric: bool
) -> Array:
    """`matmul.batch_matmul` for integers that stand for themselves, and for float64."""
    return np.asarray(
        (left.swapaxes(-1, -2) if transpose_left else left) @ (right.swapaxes(-1, -2) if transpose_right else right)
    )


@kernel
def cholesky(call: Call, x: Array) -> Array:
    """As in TensorFlow, a matrix that is not positive definite gives a triangle of NaNs."""
    factors = np.tril(np.full_like(x, np.nan))
    for index in np.ndindex(x.shape[:-2]):
        with contextlib.suppress(np.linalg.LinAlgError):
            factors[index] = np.linalg.cholesky(x[index])
    return factors


@kernel
def determinant(call: Call, x: Array) -> Array:
    return np.asarray(np.linalg.det(x), x.dtype)


@kernel
def log_determinant(call: Call, x: Array) -> list[Array]:
    return [np.asarray(part, x.dtype) for part in np.linalg.slogdet(x)]


@kernel
def inverse(call: Call, x: Array) -> Array:
    with _refusing("the input is not invertible"):
        return np.linalg.inv(x)


@kernel
def solve(call: Call, x: Array, wanted: Array) -> Array:
    with _refusing("the input matrix is not invertible"):
        return np.linalg.solve(x, np.broadcast_to(wanted, call.result.shape))


@kernel
def substitute(call: Call, x: Array, wanted: Array, *, lower: bool) -> Array:
    """Solves with one triangle of `x`."""
    if not np.diagonal(x, axis1=-2, axis2=-1).all():
        raise KernelError("the input matrix is not invertible")
    solution, count = np.broadcast_to(wanted, call.result.shape).copy(), x.shape[-1]
    for row in range(count) if lower else reversed(range(count)):
        known = slice(0, row) if lower else slice(row + 1, count)
        solution[..., row, :] -= (x[..., row, None, known] @ solution[..., known, :])[..., 0, :]
        solution[..., row, :] /= x[..., row, row, None]
    return solution


@kernel
def qr(call: Call, x: Array, *, is_full: bool) -> list[Array]:
    with _refusing("the QR decomposition failed"):
        return list(np.linalg.qr(x, "complete" if is_full else "reduced"))


@kernel
def singular_values(call: Call, x: Array, *, has_vectors: bool, is_full: bool) -> list[Array]:
    with _refusing("the singular value decomposition did not converge"):
        if not has_vectors:
            return [np.linalg.svd(x, compute_uv=False), *[np.zeros((), x.dtype)] * 2]
        left, values, right = np.linalg.svd(x, is_full)
    return [values, left, right.swapaxes(-1, -2)]


@kernel
def eigen(call: Call, x: Array) -> list[Array]:
    with _refusing("the eigenvalues did not converge"):
        return list(np.linalg.eigh(x))
