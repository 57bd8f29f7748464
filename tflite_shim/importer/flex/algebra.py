"""Matrix products, Einstein sums, diagonals and decompositions."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.movement import Slice
from iree_core.tuples import NamedTuple
from tflite_shim.importer.flex.complex_numbers import conjugate, on_parts, product
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, stack, where

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_LONGEST_EQUATION = 256


def _multiply(left: Tensor, right: Tensor, transpose_left: bool = False, transpose_right: bool = False) -> Tensor:
    multiply = functools.partial(Tensor.matmul, transpose_left=transpose_left, transpose_right=transpose_right)
    return product(multiply, left, right)


@converts("MatMul", "number:2 number:2")
def matmul(op: FlexOp, left: Tensor, right: Tensor) -> Tensor:
    return _multiply(left, right, op.flag("transpose_a"), op.flag("transpose_b"))


@converts("BatchMatMul BatchMatMulV2 BatchMatMulV3", "number number")
def batch_matmul(op: FlexOp, left: Tensor, right: Tensor) -> Tensor:
    adjoints, dtype = (op.flag("adj_x"), op.flag("adj_y")), op.output_dtype(role="number")
    left, right = (
        (conjugate(x) if is_adjoint else x).astype(dtype) for x, is_adjoint in zip((left, right), adjoints, strict=True)
    )
    return _multiply(left, right, *adjoints)


class _Labelled(NamedTuple):
    """A tensor with a label for each axis. Those of an ellipsis are numbers, counted from its end."""

    tensor: Tensor
    labels: list[str]

    def extents(self, labels: Sequence[str]) -> list[Dim]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.transpose(*map(self.labels.index, labels))

    def keeping(self, wanted: Sequence[str]) -> _Labelled:
        """Summed over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        summed = on_parts(lambda part: part.sum(*axes), self.tensor) if axes else self.tensor
        return _Labelled(summed, [label for label in self.labels if label in wanted])


@converts("Einsum", "number*")
def einsum(op: FlexOp, *operands: Tensor) -> Tensor:
    equation = op.text("equation").decode(errors="replace").replace(" ", "")
    parsed = len(equation) <= _LONGEST_EQUATION and re.fullmatch(f"({_TERM})(?:,({_TERM}))?->({_TERM})", equation)
    if not parsed or len(terms := [term for term in parsed.groups()[:2] if term is not None]) != len(operands):
        op.fail("the equation {} does not suit {} inputs", repr(equation), len(operands))
    sides = [_diagonals(op, x, _labels(op, term, x.rank)) for term, x in zip(terms, operands, strict=True)]
    known = {label for side in sides for label in side.labels}
    broadcast = sum(map(str.isdigit, known))
    result = _labels(op, parsed[3], len(parsed[3].replace("...", "")) + broadcast)
    op.require(known.issuperset(result), "the result of {} has a label that no input has", repr(equation))
    distinct = list(dict.fromkeys(result))
    summed = sides[0].keeping(distinct) if len(sides) == 1 else _contracted(op, sides[0], sides[1], distinct)
    return _on_diagonals(op, summed, result)


def _labels(op: FlexOp, term: str, rank: int) -> list[str]:
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before) - len(after)
    op.require(hidden == 0 or (hidden > 0 and bool(ellipsis)), "the labels {} do not suit rank {}", repr(term), rank)
    return [*before, *map(str, reversed(range(hidden))), *after]


def _diagonals(op: FlexOp, x: Tensor, labels: list[str]) -> _Labelled:
    """With each label once."""
    side = _Labelled(x, labels)
    for label in labels:
        while side.labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(side.labels) if each == label][:2]
            others = [axis for axis in range(side.tensor.rank) if axis not in pair]
            square = side.tensor.transpose(*others, *pair)
            op.same(square.shape[-2], square.shape[-1], "the axes of {} that are labelled {} differ", x.type, label)
            side = _Labelled(_diagonal(square), [*(side.labels[axis] for axis in others), label])
    return side


def _on_diagonals(op: FlexOp, side: _Labelled, labels: list[str]) -> Tensor:
    """Where a label of the result repeats, the elements lie on the diagonal of its axes."""
    shape = side.extents(labels)
    firsts = [labels.index(label) for label in labels]
    result = side.arranged(list(dict.fromkeys(labels)))
    result = result.reshape(
        *(extent if first == axis else 1 for axis, (extent, first) in enumerate(zip(shape, firsts, strict=True)))
    )

    def positions(axis: int) -> Tensor:
        return op.iota(shape[axis]).reshape(shape[axis], *[1] * (len(shape) - 1 - axis))

    for axis, first in enumerate(firsts):
        if first != axis:
            result = where(positions(axis).equals(positions(first)), result, 0)
    return result


def _contracted(op: FlexOp, left: _Labelled, right: _Labelled, wanted: list[str]) -> _Labelled:
    left, right = left.keeping([*wanted, *right.labels]), right.keeping([*wanted, *left.labels])
    shared = [label for label in left.labels if label in right.labels]
    named = [label for label in shared if not label.isdigit()]
    problem = ("{} and {} differ along the axes {}", left.tensor.type, right.tensor.type, named)
    op.same_shape(tuple(left.extents(named)), tuple(right.extents(named)), *problem)
    batch, depth = [label for label in shared if label in wanted], [label for label in shared if label not in wanted]
    rows, columns = ([label for label in side.labels if label not in shared] for side in (left, right))

    def matrices(side: _Labelled, first: list[str], second: list[str]) -> Tensor:
        sizes = (dims.product(side.extents(group)) for group in (first, second))
        return side.arranged([*batch, *first, *second]).reshape(*side.extents(batch), *sizes)

    is_transposed = right.labels[len(right.labels) - len(depth) :] == depth
    right_matrices = matrices(right, columns, depth) if is_transposed else matrices(right, depth, columns)
    result = _multiply(matrices(left, rows, depth), right_matrices, transpose_right=is_transposed)
    shape = (*result.shape[:-2], *left.extents(rows), *right.extents(columns))
    return _Labelled(result.reshape(*shape), [*batch, *rows, *columns])


def _diagonal(x: Tensor) -> Tensor:
    *batch, rows, columns = x.shape
    return x.reshape(*batch, rows * columns).apply(
        Slice((0,) * (len(batch) + 1), (*batch, dims.minimum(rows, columns)), (*[1] * len(batch), columns + 1))
    )


def _matrix_shape(op: FlexOp, x: Tensor) -> tuple[list[Dim], Dim, Dim]:
    op.require(x.rank >= 2, "the input {} must be at least a matrix", x.type)
    *batch, rows, columns = x.shape
    return batch, rows, columns


def _offsets(op: FlexOp, rows: Dim, columns: Dim) -> Tensor:
    """For each element, the number of its diagonal."""
    return op.iota(columns) - op.iota(rows).expand(1)


@converts("MatrixBandPart", "any index:0 index:0")
def band_part(op: FlexOp, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    offsets = _offsets(op, *_matrix_shape(op, x)[1:]).astype(lower.dtype)
    return where(((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper)), x, x.zero)


class _Band:
    """The diagonals from `high` down to `low`, stored as rows of the longest one's length."""

    def __init__(self, op: FlexOp, numbers: Tensor | None) -> None:
        listed = [0] if numbers is None else [op.static(number) for number in numbers.dims()]
        op.require(len(listed) in (1, 2) and listed[0] <= listed[-1], "the diagonals {} are no range", listed)
        self._op, self.low, self.high = op, listed[0], listed[-1]
        self.count = self.high - self.low + 1
        alignment = op.choice("align", "RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")
        self._alignment = alignment.split("_") if op.name.endswith("V3") else ["LEFT", "LEFT"]

    def length(self, rows: Dim, columns: Dim) -> Dim:
        return dims.minimum(rows + min(self.high, 0), columns - max(self.low, 0))

    def margins(self, numbers: Tensor, rows: Dim, columns: Dim) -> Tensor:
        """How many places stay empty at the start of each diagonal's row."""
        missing = numbers.like(self.length(rows, columns)) - (numbers.at_most(0) + rows).at_most(
            -numbers.at_least(0) + columns
        )
        above, below = (int(side == "RIGHT") for side in self._alignment)
        return missing * where(numbers > 0, numbers.like(above), below) if above != below else missing * above

    def placed(self, diagonals: Tensor, rows: Dim, columns: Dim, background: Tensor) -> Tensor:
        op, length = self._op, self.length(rows, columns)
        stored = (length,) if self.count == 1 else (self.count, length)
        batch = diagonals.shape[: -len(stored)]
        op.same_shape(
            diagonals.shape[len(batch) :], stored, "the diagonals {} do not end in {}", diagonals.type, stored
        )
        numbers = _offsets(op, rows, columns)
        inside = (numbers >= self.low) & (numbers <= self.high)
        along = op.iota(columns) - numbers.at_least(0) + self.margins(numbers, rows, columns)
        places = where(inside, (self.high - numbers) * length + along, 0)
        return where(inside, diagonals.reshape(*batch, self.count * length).take(places, -1), background)


@converts("MatrixDiagPart", "any")
@converts("MatrixDiagPartV2 MatrixDiagPartV3", "any index any:0")
def diagonal_part(op: FlexOp, x: Tensor, numbers: Tensor | None = None, padding: Tensor | None = None) -> Tensor:
    (batch, rows, columns), band = _matrix_shape(op, x), _Band(op, numbers)
    if band.low == band.high == 0:
        return _diagonal(x)
    offsets = op.iota(band.count, band.high, -1).expand(1)
    along = op.iota(band.length(rows, columns)) - band.margins(offsets, rows, columns)
    row, column = along - offsets.at_most(0), along + offsets.at_least(0)
    inside = (along >= 0) & (row < rows) & (column < columns)
    taken = x.reshape(*batch, rows * columns).take(where(inside, row * columns + column, 0), -1)
    result = where(inside, taken, padding or x.zero)
    return result.drop(-2) if band.count == 1 else result


@converts("MatrixSetDiag", "any any")
@converts("MatrixSetDiagV2 MatrixSetDiagV3", "any any index")
def set_diagonal(op: FlexOp, x: Tensor, diagonals: Tensor, numbers: Tensor | None = None) -> Tensor:
    _, rows, columns = _matrix_shape(op, x)
    return op.alike(_Band(op, numbers).placed(diagonals, rows, columns, x), x)[0]


@converts("MatrixDiag", "any")
@converts("MatrixDiagV2 MatrixDiagV3", "any index index:0 index:0 any:0")
def matrix_of_diagonals(op: FlexOp, diagonals: Tensor, *details: Tensor) -> Tensor:
    op.require(diagonals.rank >= 1, "the diagonal must not be a scalar")
    band, length = _Band(op, details[0] if details else None), diagonals.shape[-1]
    least_rows, least_columns = length - min(band.high, 0), length + max(band.low, 0)
    rows, columns = (op.number(each) for each in details[1:3]) if details else (-1, -1)
    if rows == columns == -1:
        rows = columns = dims.maximum(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    return band.placed(diagonals, rows, columns, details[3] if details else diagonals.zero)


@converts("Diag", "number")
def tensor_of_diagonal(op: FlexOp, x: Tensor) -> Tensor:
    return matrix_of_diagonals(op, x.flatten()).reshape(*x.shape, *x.shape)


@converts("DiagPart", "number")
def diagonal_of_tensor(op: FlexOp, x: Tensor) -> Tensor:
    half = op.same_shape(x.shape[: x.rank // 2], x.shape[x.rank // 2 :], "the halves of the shape of {} differ", x.type)
    return _diagonal(x.reshape(dims.product(half), dims.product(half))).reshape(*half)


@converts("Cross", "real real")
def cross(op: FlexOp, *operands: Tensor) -> Tensor:
    a, b = op.alike(*operands)
    op.require(a.rank > 0 and dims.equal(a.shape[-1], 3), "the last dimension of {} must be 3", a.type)
    return stack([a.at(-1, i) * b.at(-1, j) - a.at(-1, j) * b.at(-1, i) for i, j in ((1, 2), (2, 0), (0, 1))], -1)


def _square(op: FlexOp, x: Tensor) -> list[Dim]:
    """The batch shape."""
    batch, rows, columns = _matrix_shape(op, x)
    op.same(rows, columns, "the matrices {} are not square", x.type)
    return batch


@converts("Cholesky", "inexact")
def cholesky(op: FlexOp, x: Tensor) -> list[Tensor]:
    _square(op, x)
    return op.on_numpy("algebra.cholesky", [x], (x.dtype, x.shape))


@converts("MatrixDeterminant", "inexact")
def determinant(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("algebra.determinant", [x], (x.dtype, _square(op, x)))


@converts("LogMatrixDeterminant", "inexact")
def log_determinant(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("algebra.log_determinant", [x], *[(x.dtype, _square(op, x))] * 2)


def _adjoint(x: Tensor) -> Tensor:
    return conjugate(x).move_axis(-1, -2)


@converts("MatrixInverse", "inexact")
def inverse(op: FlexOp, x: Tensor) -> list[Tensor]:
    _square(op, x)
    return op.on_numpy("algebra.inverse", [_adjoint(x) if op.flag("adjoint") else x], (x.dtype, x.shape))


@converts("MatrixSolve MatrixTriangularSolve", "inexact inexact")
def solve(op: FlexOp, x: Tensor, wanted: Tensor) -> list[Tensor]:
    batch, rows, columns = _matrix_shape(op, wanted)
    batch = list(op.broadcast(tuple(_square(op, x)), tuple(batch)))
    op.same(rows, x.shape[-1], "the right side {} does not fit {}", wanted.type, x.type)
    op.require_dtype(wanted.type, x.dtype, role="right side")
    operands, result = [_adjoint(x) if op.flag("adjoint") else x, wanted], (x.dtype, [*batch, rows, columns])
    if op.name == "MatrixSolve":
        return op.on_numpy("algebra.solve", operands, result)
    return op.on_numpy("algebra.substitute", operands, result, lower=op.flag("lower", True) != op.flag("adjoint"))


@converts("Qr", "float")
def qr(op: FlexOp, x: Tensor) -> list[Tensor]:
    (batch, rows, columns), is_full = _matrix_shape(op, x), op.flag("full_matrices")
    inner = rows if is_full else dims.minimum(rows, columns)
    factors: list[Promise] = [(x.dtype, [*batch, rows, inner]), (x.dtype, [*batch, inner, columns])]
    return op.on_numpy("algebra.qr", [x], *factors, is_full=is_full)


@converts("Svd", "float")
def singular_values(op: FlexOp, x: Tensor) -> list[Tensor]:
    (batch, rows, columns), is_full = _matrix_shape(op, x), op.flag("full_matrices")
    count, has_vectors = dims.minimum(rows, columns), op.flag("compute_uv", True)
    vectors = [[*batch, extent, extent if is_full else count] if has_vectors else [] for extent in (rows, columns)]
    results: list[Promise] = [(x.dtype, shape) for shape in ([*batch, count], *vectors)]
    return op.on_numpy("algebra.singular_values", [x], *results, has_vectors=has_vectors, is_full=is_full)


@converts("SelfAdjointEigV2", "float")
def eigenvalues(op: FlexOp, x: Tensor) -> list[Tensor]:
    values, vectors = op.on_numpy("algebra.eigen", [x], (x.dtype, [*_square(op, x), x.shape[-1]]), (x.dtype, x.shape))
    return [values, vectors if op.flag("compute_v", True) else x.zero]
