"""Calls of single Flex operators. `python -m tools.record_flex_answers` stores what TensorFlow gives for each.

The first example of an operator is an ordinary one. An array is fed at run time, a Python value is a constant, and a
tuple is an argument that TensorFlow takes as a list of tensors.
"""

import itertools
import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iree_core.protobuf import delimited_field, varint

ANSWERS = Path(__file__).with_name("answers.npz")
CHECKPOINTS = Path(__file__).with_name("checkpoints")


class Shape(tuple):
    """An attribute that is a shape."""


class Fixed(NamedTuple):
    value: Any


class Variable(NamedTuple):
    """Its value afterwards is one more output."""

    value: Any


class Table(NamedTuple):
    """Its size afterwards is one more output."""

    keys: Any
    values: Any


class Items(NamedTuple):
    """A tensor list."""

    rows: Any


class Example(NamedTuple):
    name: str
    inputs: list
    attributes: dict
    lists: int  # So many of the first outputs are tensor lists.
    unspecified: tuple  # The outputs that TensorFlow leaves as its allocator gave them.
    refused: list | None  # The types of the outputs, if TensorFlow refuses the call.

    @property
    def flat_inputs(self):
        return [item for given in self.inputs for item in (given if type(given) is tuple else [given])]


class Answer(NamedTuple):
    outputs: list
    node: bytes | None  # TensorFlow's `NodeDef`, unless it refuses the call.


EXAMPLES: dict[str, Example] = {}
_counts = Counter()


def _operand(given):
    if type(given) is tuple:
        return tuple(map(_operand, given))
    if isinstance(given, np.ndarray | np.generic):
        return np.asarray(given)
    if isinstance(given, tuple):
        return given
    array = np.array(given, object) if isinstance(given, bytes) else np.array(given)
    return Fixed(array.astype({"i": "i4", "f": "f4" if array.size else "i4"}.get(array.dtype.kind, array.dtype)))


def add(names, /, *inputs, lists=0, unspecified=(), refused=None, **attributes):
    for name in names.split():
        EXAMPLES[f"{name}-{_counts[name]}"] = Example(
            name, list(map(_operand, inputs)), attributes, lists, unspecified, refused
        )
        _counts[name] += 1


def load_answers():
    """By example. Strings are stored in hexadecimal, because NumPy drops zeros at their end."""
    outputs = {key: [np.zeros((), dtype) for dtype in example.refused or ()] for key, example in EXAMPLES.items()}
    with np.load(ANSWERS) as stored:
        arrays = dict(stored)
    nodes = {key: bytes.fromhex(node) for key, node in json.loads(arrays.pop("nodes").item()).items()}
    for name, array in arrays.items():
        is_text = array.dtype.kind == "U"
        outputs[name.partition("/")[0]].append(np.vectorize(bytes.fromhex, "O")(array) if is_text else array)
    return {key: Answer(outputs[key], nodes.get(key)) for key in EXAMPLES}


def _draw(*shape):
    """The legacy generator's streams never change, and a shape always gives the same numbers in turn."""
    _counts[shape] += 1
    return np.random.RandomState([_counts[shape], *shape])


def f(*shape, dtype="f4"):
    """Multiples of 1/16, which keep the stored answers small."""
    return np.asarray(np.round(_draw(*shape).standard_normal(shape) * 16) / 16 + 1 / 32, dtype)


def d(*shape):
    return f(*shape, dtype="f8")


def z(*shape, dtype="c8"):
    return np.asarray(f(*shape) + 1j * f(*shape), dtype)


def u(*shape):
    return np.asarray(_draw(*shape).uniform(0.05, 0.95, shape), "f4")


def i(*shape, low=-9, high=10, dtype="i4"):
    return np.asarray(_draw(*shape).randint(low, high, shape), dtype)


def flags(*shape):
    return i(*shape) > 0


def text(*strings):
    return np.array([each.encode() if isinstance(each, str) else each for each in strings], object)


def boxes(*shape):
    corners = u(*shape, 2) * 0.7
    return np.concatenate([corners, corners + 0.1 + u(*shape, 2) * 0.4], -1)


i32, i64, f32, f64 = np.int32, np.int64, np.float32, np.float64
EDGES = f32([0, -0.0, 1e-20, -1e-6, 1e-3, 0.5, -1, 1, 2.5, -3.5, 20, -50, 89, 1e20, np.inf, -np.inf, np.nan])
CHECKPOINTED = {
    b"dense/kernel:0": f32([[1, -2, 3], [0.5, np.inf, 0]]),
    b"dense/bias:0": f64([1e-300, 2]),
    b"step": np.array(-(2**40), i64),
    b"words": text("", "é", b"a\0b"),
    b"odd\0name": np.ones((1, 2, 1), bool),
    b"large": np.arange(-300, 300, dtype=i32),
    b"bytes": np.uint8([255, 0]),
    b"short": np.int16([-7]),
    b"half": np.float16([1.5, -0.1]),
    b"complex": np.complex64([1 + 2j]),
    b"empty": np.zeros((0, 2), f32),
}


def _elementwise():
    smooth = "Asinh Atan Cos Cosh Elu Erf Erfc Exp Expm1 Selu Sigmoid Sin Sinh Softplus Softsign Tan Tanh"
    exact = "Abs Ceil Floor Inv IsFinite IsInf IsNan Neg Reciprocal Relu Relu6 Rint Round Sign Square"
    bounded = "Acos Acosh Asin Atanh Digamma Erfinv Lgamma Log Log1p Ndtri Rsqrt Sqrt"
    add(f"{smooth} {exact}", f(3, 5) * 3)
    add(bounded, np.concatenate([u(6), u(6) * 9 + 1, -u(3)]))
    add("Acos Acosh Asin Asinh Atan Atanh Cosh Erf Expm1 IsFinite IsInf IsNan Log1p Relu Sinh Softplus", EDGES)
    add("Erf Exp Expm1 Log1p Relu6 Selu Sigmoid Softplus Sqrt Tan Tanh", d(7))
    add("Abs Neg Relu Relu6 Sign Square Invert", i(7, dtype="i8"))
    add("Cos Exp Log Neg Reciprocal Sqrt Square Tanh Angle ComplexAbs Conj Imag Real", z(2, 3))
    add("Relu Sigmoid Tanh", f(7, dtype="f2"))
    add("LeakyRelu", f(7), alpha=0.3)
    add("LogicalNot", flags(5))

    arithmetic = "Add AddV2 Div FloorDiv FloorMod Maximum Minimum Mod Mul SquaredDifference Sub TruncateDiv TruncateMod"
    orders = "Equal Greater GreaterEqual Less LessEqual NotEqual"
    add(f"{arithmetic} {orders} Atan2 Complex RealDiv", f(2, 1, 3), f(4, 3))
    add(arithmetic, i64([2**62 + 1, -(2**61) - 7, 9, -9, 5]), i64([3, 7, -4, 4, -1]))
    add("AddV2 FloorDiv Mul Sub Less", i(2, 3, high=250, low=9, dtype="u1"), i(3, low=1, dtype="u1"))
    add("Pow", u(2, 3), f(3))
    add("AddV2 FloorDiv FloorMod Mul Pow RealDiv", abs(d(2, 3)), d(3))
    add("AddV2 Equal Mul Pow RealDiv Sub", z(2, 3), z(3))
    add("FloorDiv FloorMod", np.uint64([2**63 + 5, 7]), np.uint64([3, 2**63]))
    add("FloorDiv", f32([1, -1, 0]), f32([0]))
    add("FloorDiv", i(3), i32([1, 0, 1]), refused=["i4"])
    add("Maximum Minimum", f32([np.nan, 1, 2]), f32([0, np.nan, 3]))
    add("DivNoNan MulNoNan Xdivy Xlog1py Xlogy", f32([0, 0, 2, np.inf, 3]), f32([0, 2, 0, 0, 0.5]))
    add("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", i(6, high=999), i32([0, 1, 3, 31, 40, -1]))
    add("LogicalAnd LogicalOr", flags(2, 3), flags(3))
    add("ApproximateEqual", f32([1, 2]), f32([1.05, 2.2]), tolerance=0.1)
    add("Equal NotEqual", text("a", "", "bc"), text("bc"))
    add("Equal NotEqual", i(2), i(3), incompatible_shape_error=False)
    add("AddN", (f(2, 3), f(2, 3), f(2, 3)))
    add("AddN", (Items(f(2, 3)), Items(f(2, 3))), lists=1)
    add("ClipByValue", f(7), -0.5, 0.25)
    add("BiasAdd BiasAddV1", f(2, 3, 4), f(4))
    add("BiasAdd", f(2, 3, 2, 2), f(3), data_format="NCHW")
    add("SelectV2", flags(2, 1), f(3), f(2, 3))
    add("SelectV2", flags(2), text("a", "b"), text("c"))
    add("Select", flags(2), f(2, 3), f(2, 3))
    for x, dtype in [(f(5) * 9, "i8"), (z(3), "f8"), (d(3), "c8"), (i(4), "?"), (f(3), "f2"), (f32([300, -2]), "u1")]:
        add("Cast", x, DstT=np.dtype(dtype))
    add("Erfc", f32([-np.inf, -3, -0.01, 0, 0.4, 1, 2.5, 5, 9, 30, np.inf, np.nan]))
    add("FakeQuantWithMinMaxArgs", f(9), min=-1.0, max=0.7, num_bits=4, narrow_range=True)
    add("FakeQuantWithMinMaxVars", f(9), f32(-0.3), f32(1.1))
    add("FakeQuantWithMinMaxVarsPerChannel", f(4, 2), f32([-1, 0.1]), f32([1, 2]), num_bits=3)
    add("FakeQuantWithMinMaxArgsGradient", f(9), f(9), min=-1.0, max=0.7)
    add("FakeQuantWithMinMaxVarsGradient", f(2, 5), f(2, 5), f32(-0.3), f32(0.6))
    add("FakeQuantWithMinMaxVarsPerChannelGradient", f(6, 3), f(6, 3), f32([-1, 0.1, 0]), f32([0.5, 1, 0]), num_bits=3)


def _movement():
    add("DeepCopy Identity OnesLike PreventGradient Rank Shape Size StopGradient ZerosLike", f(2, 3))
    add("ZerosLike", text("a", "b"))
    add("ZerosLike", Items(f(2, 3)), lists=1)
    add("IdentityN", (f(2), i(3)))
    add("ShapeN", (f(2), f(3, 1)), out_type=np.dtype("i8"))
    add("EnsureShape PlaceholderWithDefault", f(2, 3), shape=Shape([-1, 3]))
    add("EnsureShape", f(2, 3), shape=Shape([-1, 4]), refused=["f4"])
    add("Empty", [2, 3], dtype=np.dtype("i4"), init=True)
    add("Bitcast", f(3), type=np.dtype("u1"))
    add("BroadcastArgs", i32([2, 1, 3]), i32([4, 1]))
    add("BroadcastTo", d(3, 1), [2, 3, 2])
    add("ExpandDims", z(2, 3), -1)
    add("Fill", [2, 3], f64(1.5))
    add("Fill", [2], b"ab")
    add("Reshape", f(2, 3), Fixed(i64([3, -1, 1])))
    add("Squeeze", f(1, 3, 1), squeeze_dims=[-1])
    add("Range", i32(9), i32(-2), -4)
    add("Range", i64(2), i64(11), i64(3))
    add("Range", f64(1), f64(-0.4), f64(-0.3))
    add("LinSpace", f32(0.1), f32(2), 5)
    for x in (f(2, 3, 4), z(2, 3, 4, dtype="c16"), text(*"abcdefghijklmnopqrstuvwx").reshape(2, 3, 4)):
        add("ConcatV2", (x, x[:, :1]), -2)
        add("Pack", (x, x), axis=1, N=2)
        add("Unpack", x, num=3, axis=1)
        add("Split", 2, x, num_split=2)
        add("SplitV", x, [1, -1], 1, num_split=2)
        add("Slice", x, [0, 1, 1], [-1, 1, 2])
        add("StridedSlice", x, [0, 0, -1], [0, 0, 0], [1, 1, -2], ellipsis_mask=1, new_axis_mask=2, end_mask=4)
        add("Tile", x[:1], [2, 1, 2])
        add("Transpose ConjugateTranspose", x, [2, 0, 1])
        add("ReverseV2", x, [0, -1])
        add("Pad", x[:1], [[0, 0], [1, 0], [0, 1]])
        add("Roll", x, [1, -5, 2], [1, 2, 1])
        add("GatherV2", x, i32([[2, 0], [1, 1]]), 2, batch_dims=1)
        add("GatherNd", x, i64([[1, 2], [0, 0]]))
    add("StridedSlice", f(2, 1, 2, 1, 3, 2), [1, 0], [0, 2], [1, 1], begin_mask=1, shrink_axis_mask=1)
    add("Roll", f(5), i32(7), 0)
    add("Concat", 0, (f(2), f(1)))
    add("ConcatOffset", 1, (i32([2, 3]), i32([2, 5]), i32([2, 1])))
    add("PadV2", d(2, 2), [[1, 0], [0, 2]], f64(7))
    add("Reverse", f(2, 3), [False, True])
    add("ReverseSequence", d(2, 4), i64([3, 1]), seq_dim=1)
    for mode in ("REFLECT", "SYMMETRIC"):
        add("MirrorPad", d(3, 3), [[1, 2], [0, 1]], mode=mode)
        add("MirrorPadGrad", f(6, 4), [[1, 2], [0, 1]], mode=mode)
    add("SpaceToBatchND", f(1, 3, 4, 2, 2), [2, 2, 1], [[1, 0], [0, 0], [0, 0]])
    add("BatchToSpaceND", f(8, 2, 1, 3), [2, 2], [[1, 0], [0, 1]])
    add("SpaceToBatch", f(1, 3, 2, 1), [[1, 0], [0, 0]], block_size=2)
    add("BatchToSpace", f(4, 2, 1, 1), [[0, 1], [0, 0]], block_size=2)
    add("DepthToSpace SpaceToDepth", f(1, 2, 2, 4), block_size=2)
    add("DepthToSpace SpaceToDepth", f(1, 4, 2, 2), block_size=2, data_format="NCHW")
    add("StridedSliceGrad", [3, 7], [-1, 5], [0, 0], [1, -2], f(3), shrink_axis_mask=1)
    add("StridedSliceGrad", [3, 7], [0, 1], [0, 7], [1, 3], f(3, 2), begin_mask=1, end_mask=1)
    add("TensorStridedSliceUpdate", f(3, 5), [1, 0], [3, 5], [1, 2], f(2, 3))


def _reductions():
    add("Max Mean Min Prod Sum", f(2, 3, 4), [0, -1])
    add("Max Mean Prod Sum", d(2, 3), Fixed(i64(1)), keep_dims=True)
    add("Max Mean Sum", i(2, 3, low=100, high=127, dtype="i1"), 1)
    add("Mean Sum", z(2, 3), 0)
    add("Sum", f(2, 3), [])
    add("All Any", flags(4, 2), 1)
    for x in (f(3, 4), d(3, 4), i(3, 4, dtype="i8"), i(3, 4, low=0, high=3, dtype="u1")):
        add("ArgMax ArgMin", x, -1)
        add("TopKV2", x, 2)
        add("Cumprod Cumsum", x, 1, exclusive=True, reverse=x.dtype != "f4")
    add("CumulativeLogsumexp", f(2, 4), 1, exclusive=True)
    add("LogSoftmax Softmax", f(2, 5))
    add("LogSoftmax Softmax", d(2, 5) * 300)
    add("InTopKV2", f32([[1, 2, 2], [3, 1, 2], [np.nan, 1, 0], [1, 2, 3]]), i32([2, 1, 1, 7]), 1)
    add("LowerBound UpperBound", f32([[1, 2, 2, 4]]), f32([[2, 0, 5]]))
    add("Bucketize", f(6), boundaries=[-0.5, 0.0, 1.0])
    add("LRN", f(1, 2, 1, 6), depth_radius=1, alpha=0.5, beta=0.75)


def _indexing():
    add("Gather", f(4, 2), i64([3, 0]))
    add("GatherV2", f(4), i32([4]), 0, refused=["f4"])
    add("OneHot", i64([[2, -1], [0, 2**32]]), 3, 1.5, -1.0, axis=1)
    add("Where", f32([[0, 2], [np.nan, 0]]))
    add("InvertPermutation", i32([2, 0, 1]))
    places = i32([[1, 0], [0, 2], [1, 0]])
    add("ScatterNd", places, f(3, 2), [2, 3, 2])
    add("ScatterNd", places, z(3), [2, 3])
    add("InplaceAdd InplaceSub InplaceUpdate", f(4, 2), i32([2, -1, 4]), f(3, 2))
    add("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub", f(2, 3), places, f(3))
    add("TensorScatterUpdate", f(2, 3, 2), places, f(3, 2))
    add("TensorScatterUpdate", flags(4), i64([[3], [1]]), flags(2))
    add("TensorScatterUpdate", f(4), i64([[4]]), f(1), refused=["f4"])
    add("SparseToDense", i32([1, 3]), [5], f(2), 9.0)
    add("SparseToDense", i64([[0, 1], [2, 0]]), Fixed(i64([3, 2])), text("a", "b"), b"-")
    add("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum", d(4, 2), i64([2, 0, -1, 2]), 4)
    add("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", f(4, 2), i32([0, 0, 2, 3]))
    for kind in ("Mean", "SqrtN", "Sum"):
        add(f"SparseSegment{kind}", f(4, 2), i32([3, 0, 1]), i32([0, 0, 2]))
        add(f"SparseSegment{kind}Grad SparseSegment{kind}GradV2", f(3, 2), i32([3, 0, 3]), i32([0, 0, 2]), 5)
        add(f"SparseSegment{kind}WithNumSegments", f(4, 2), i32([3, 0, 1]), i32([0, 0, 2]), 4)
    add("Bincount DenseBincount", i32([1, 1, 3, 7]), 4, f(0))
    add("DenseBincount", i64([[1, 1], [0, 2]]), Fixed(i64(3)), f(2, 2))
    add("DenseBincount", i32([[1, 1], [0, 2]]), 3, i(0), binary_output=True)
    add("DenseBincount", i32([1, -1]), 3, f(0), refused=["f4"])
    add("Unique UniqueWithCounts", text("b", "a", "b", ""))
    add("UniqueWithCounts", f32([2, np.nan, 2, np.nan, 1]), out_idx=np.dtype("i8"))
    add("ListDiff", i32([5, 1, 3, 1]), i32([3]))
    add("DynamicPartition", f(4, 2), i32([1, 0, 1, 1]), num_partitions=3)
    add("DynamicStitch ParallelDynamicStitch", (i32([2, 0]), i32(1)), (f(2, 2), f(2)))


def _algebra():
    add("MatMul", f(3, 2), f(4, 3), transpose_a=True, transpose_b=True)
    for make in (d, z, i):
        add("MatMul", make(2, 3), make(3, 2))
    add("BatchMatMulV2", f(2, 1, 3, 4), f(2, 4, 2))
    add("BatchMatMul BatchMatMulV2", z(2, 3, 2), z(2, 3, 4), adj_x=True)
    add("BatchMatMulV3", i(2, 3, dtype="i1"), i(2, 3, dtype="i1"), adj_y=True, Tout=np.dtype("i4"))
    for equation, *shapes in [
        ("bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 2, 2, 4)),
        ("...ij,...jk->...ki", (2, 1, 2, 3), (3, 3, 2)),
        ("ab,cd->bd", (2, 3), (2, 2)),
        ("iij->j", (3, 3, 2)),
        ("ij->iji", (2, 3)),
        ("i,i->", (3,), (3,)),
        ("a...b->b...", (2, 3, 2)),
    ]:
        add("Einsum", tuple(f(*shape) for shape in shapes), equation=equation)
    add("Einsum", (z(2, 3), z(3)), equation="ij,j->i")
    add("Einsum", (f(2, 3), f(2)), equation="ij,j->i", refused=["f4"])
    add("MatrixBandPart", f(2, 3, 4), Fixed(i64(-1)), i64(1))
    add("MatrixDiagPart MatrixDiag", f(2, 2, 3))
    add("MatrixSetDiag", f(2, 2, 3), f(2, 2))
    add("MatrixDiagPartV2 MatrixDiagPartV3", f(2, 3, 4), [-1, 2], 9.0)
    add("MatrixSetDiagV2 MatrixSetDiagV3", f(3, 4), f(4, 3), [-1, 2])
    add("MatrixDiagV2 MatrixDiagV3", f(2, 3), 1, -1, -1, 9.0)
    add("MatrixDiagV3", f(2, 3), [-1, 0], 3, -1, 0.0, align="LEFT_RIGHT")
    add("MatrixDiagPartV3", f(3, 3), [-2, 1], 9.0, align="RIGHT_RIGHT")
    add("Diag DiagPart", f(2, 2))
    add("Cross", f(2, 3), f(2, 3))
    square = f(2, 3, 3)
    positive = square @ square.swapaxes(1, 2) + np.eye(3, dtype="f4")
    add("LogMatrixDeterminant MatrixDeterminant MatrixInverse", square)
    add("MatrixInverse", z(2, 2), adjoint=True)
    add("MatrixInverse", f32([[1, 2], [2, 4]]), refused=["f4"])
    add("Cholesky", positive)
    add("MatrixSolve MatrixTriangularSolve", positive, f(2, 3, 2))
    add("MatrixTriangularSolve", positive, f(3, 1), lower=True, adjoint=True)
    add("Qr", f(2, 3, 2))
    add("Svd", f(2, 3, 2), compute_uv=False, unspecified=(1, 2))
    add("SelfAdjointEigV2", positive, compute_v=False, unspecified=(1,))


def _signal():
    add("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", z(2, 3, 4))
    add("FFT IFFT", z(2, 5, dtype="c16"))
    add("FFT", z(2, 1))
    for lengths in ([8], [5], [2, 3], [2, 3, 4]):
        suffix = f"{len(lengths)}D" * (len(lengths) > 1)
        add(f"RFFT{suffix}", f(2, 3, 8), lengths)
        add(f"IRFFT{suffix}", z(2, 3, 5), lengths)
    add("AudioSpectrogram", f(40, 2), window_size=12, stride=9)
    add("Mfcc", u(1, 2, 129), i32(16000), filterbank_channel_count=10, dct_coefficient_count=4)
    add("EncodeWav", f(5, 2), i32(8000))
    header = b"RIFF,\0\0\0WAVEfmt \x10\0\0\0\1\0\2\0@\x1f\0\0\0}\0\0\4\0\x10\0data\x08\0\0\0"
    add("DecodeWav", text(header + b"\0@\0\x80\1\0\xff\x7f").reshape(()))
    add("DecodeWav", text(header + b"\0@\0\x80\1\0\xff\x7f").reshape(()), desired_channels=3, desired_samples=4)
    add("DecodeWav", text(header + b"\0@").reshape(()), refused=["f4", "i4"])
    add("CTCGreedyDecoder", f(7, 3, 4), i32([7, 0, 4]), merge_repeated=True)
    add("CTCGreedyDecoder", f(7, 2, 3), i32([7, 5]), blank_index=0)
    for width, merges in ((3, False), (5, True), (40, False)):
        add(
            "CTCBeamSearchDecoder",
            u(14, 6, 5) * 5,
            i(6, low=6, high=15),
            beam_width=width,
            top_paths=3,
            merge_repeated=merges,
        )


def _windows():
    for padding, strides, dilations in (("SAME", [2, 1], [1, 1]), ("VALID", [2, 3], [1, 1]), ("SAME", [1, 1], [2, 2])):
        options = {"padding": padding, "strides": [1, *strides, 1], "dilations": [1, *dilations, 1]}
        out = (2, 2) if padding == "VALID" else (-(-6 // strides[0]), 5)
        add("Conv2D", f(2, 6, 5, 2), f(3, 2, 2, 3), **options)
        add("Conv2DBackpropInput", [2, 6, 5, 2], f(3, 2, 2, 3), f(2, *out, 3), **options)
        add("Conv2DBackpropFilter", f(2, 6, 5, 2), [3, 2, 2, 3], f(2, *out, 3), **options)
    for padding, stride, out in (("SAME", 2, (3, 3)), ("VALID", 2, (2, 2)), ("SAME", 1, (6, 5))):
        options = {"padding": padding, "strides": [1, stride, stride, 1]}
        add("DepthwiseConv2dNative", f(2, 6, 5, 2), f(3, 2, 2, 2), **options)
        add("DepthwiseConv2dNativeBackpropInput", [2, 6, 5, 2], f(3, 2, 2, 2), f(2, *out, 4), **options)
        add("DepthwiseConv2dNativeBackpropFilter", f(2, 6, 5, 2), [3, 2, 2, 2], f(2, *out, 4), **options)
        ties, sizes = i(2, 6, 5, 2, low=0, high=3, dtype="f4"), [1, 3, 2, 1]
        add("AvgPool MaxPool MaxPoolWithArgmax", ties, ksize=sizes, **options)
        add("AvgPoolGrad", [2, 6, 5, 2], f(2, *out, 2), ksize=sizes, **options)
        add("MaxPoolGrad", ties, f(2, *out, 2), f(2, *out, 2), ksize=sizes, **options)
        add("ExtractImagePatches", i(1, 6, 5, 2), ksizes=sizes, rates=[1, 2, 1, 1], **options)
        add("Dilation2D", f(1, 6, 5, 2), f(2, 2, 2), rates=[1, 1, 2, 1], **options)
    plain = {"padding": "SAME", "strides": [1, 1, 1, 1]}
    explicit = {"padding": "EXPLICIT", "strides": [1, 2, 2, 1], "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
    add("Conv2D", f(1, 3, 3, 4), f(2, 2, 2, 6), **plain)
    add("Conv2D DepthwiseConv2dNative", f(1, 4, 3, 2), f(2, 2, 2, 2), **explicit)
    add("Conv2D DepthwiseConv2dNative", d(1, 3, 3, 2), d(2, 2, 2, 2), **plain)
    add("Conv2D", i(1, 3, 3, 2), i(2, 2, 2, 2), **plain)
    add("MaxPool", i(1, 3, 3, 2, dtype="i8"), ksize=[1, 2, 2, 1], **plain)
    add("AvgPool MaxPool", d(1, 3, 3, 2), ksize=[1, 2, 2, 1], **plain)
    for counts_images in (False, True):
        places = i(2, 3, 3, 2, low=0, high=18, dtype="i8") + counts_images * i64([0, 18]).reshape(2, 1, 1, 1)
        options = {"ksize": [1, 2, 2, 1], "include_batch_in_index": counts_images, **plain}
        add("MaxPoolGradWithArgmax", f(2, 3, 3, 2), f(2, 3, 3, 2), places, **options)
    add("MaxPoolWithArgmax", f(2, 3, 3, 2), ksize=[1, 2, 2, 1], include_batch_in_index=True, **plain)
    add("MaxPoolV2", f(1, 4, 4, 2), [1, 2, 2, 1], [1, 2, 2, 1], padding="VALID")
    add("MaxPoolGradV2", u(1, 4, 4, 2), f(1, 2, 2, 2), f(1, 2, 2, 2), [1, 2, 2, 1], [1, 2, 2, 1], padding="VALID")
    first = {"padding": "SAME", "strides": [1, 1, 2, 2], "data_format": "NCHW"}
    add("Conv2D DepthwiseConv2dNative", f(1, 2, 4, 5), f(2, 3, 2, 3), **first)
    add("AvgPool MaxPool", f(1, 2, 4, 5), ksize=[1, 1, 2, 3], **first)
    add("Conv2DBackpropInput", [1, 2, 4, 5], f(2, 3, 2, 3), f(1, 3, 2, 3), **first)
    add("Conv2DBackpropFilter", f(1, 2, 4, 5), [2, 3, 2, 3], f(1, 3, 2, 3), **first)

    options, sizes = {"padding": "SAME", "strides": [1, 2, 1, 2, 1]}, [1, 3, 2, 2, 1]
    add("Conv3D", f(1, 4, 3, 3, 2), f(2, 2, 2, 2, 3), **options)
    add("Conv3DBackpropInputV2", [1, 4, 3, 3, 2], f(2, 2, 2, 2, 3), f(1, 2, 3, 2, 3), **options)
    add("Conv3DBackpropFilterV2", f(1, 4, 3, 3, 2), [2, 2, 2, 2, 3], f(1, 2, 3, 2, 3), **options)
    add("AvgPool3D MaxPool3D", f(2, 4, 3, 3, 2), ksize=sizes, **options)
    add("AvgPool3DGrad", [1, 4, 3, 3, 2], f(1, 2, 3, 2, 2), ksize=sizes, **options)
    ties = i(1, 4, 3, 3, 2, low=0, high=3, dtype="f4")
    add("MaxPool3DGrad", ties, np.full((1, 2, 3, 2, 2), 2, "f4"), f(1, 2, 3, 2, 2), ksize=sizes, **options)
    add("ExtractVolumePatches", f(1, 4, 3, 3, 1), ksizes=sizes, **options)


def _training():
    add("EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad", f(2, 5), f(2, 5) * 5)
    add("SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad", f(2, 5), f(2, 5))
    add("BiasAddGrad", f(2, 3, 4))
    add("BiasAddGrad", f(2, 3, 2, 2), data_format="NCHW")
    for shapes in (([2, 3, 1], [3, 4]), ([1, 3], [1, 3]), ([1, 3], [3]), ([], [1, 2]), ([1, 1], [1]), ([1, 2], [1, 1])):
        add("BroadcastGradientArgs", *shapes)
    add("SoftmaxCrossEntropyWithLogits", f(3, 4), u(3, 4))
    add("SparseSoftmaxCrossEntropyWithLogits", f(3, 4) * 40, i64([3, 0, 1]))
    add("SparseSoftmaxCrossEntropyWithLogits", f(1, 4), i32([4]), refused=["f4", "f4"])
    for options in ({"is_training": False}, {"exponential_avg_factor": 0.1}, {"data_format": "NCHW", "epsilon": 0.1}):
        add(
            "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
            f(2, 3, 2, 3),
            f(3),
            f(3),
            f(3),
            u(3),
            unspecified=(3, 4, 5),
            **options,
        )
    x, scale = f(2, 2, 2, 3), f(3)
    moments = x.mean((0, 1, 2)), x.var((0, 1, 2))
    for is_training in (True, False):
        add(
            "FusedBatchNormGrad FusedBatchNormGradV2",
            f(2, 2, 2, 3),
            x,
            scale,
            *moments,
            is_training=is_training,
            unspecified=(3, 4),
        )
        add(
            "FusedBatchNormGradV3",
            f(2, 2, 2, 3),
            x,
            scale,
            *moments,
            f32(0),
            is_training=is_training,
            unspecified=(3, 4),
        )

    add("AssignAddVariableOp AssignSubVariableOp AssignVariableOp", Variable(f(2, 3)), f(2, 3))
    add("ReadVariableOp", Variable(i(2)), dtype=np.dtype("i4"))
    add("VariableShape", Variable(f(2, 3)))
    add("ResourceGather", Variable(f(4, 2)), i32([[3], [0]]), dtype=np.dtype("f4"))
    add("ResourceGatherNd", Variable(f(4, 2)), i32([[3, 1]]), dtype=np.dtype("f4"))
    for how in ("Add", "Div", "Max", "Min", "Mul", "Sub", "Update"):
        add(f"ResourceScatter{how}", Variable(f(4, 2)), i32([3, 0, 3]), f(3, 2))
        if how not in ("Div", "Mul"):
            add(f"ResourceScatterNd{how}", Variable(f(4, 2)), i32([[3, 1], [0, 0]]), f(2))
    add("ResourceStridedSliceAssign", Variable(f(4, 2)), [1], [4], [2], f(2, 2))

    def step(name, slots, before, after=(), sparse=True, **options):
        variables = [Variable(f(4, 2)), *(Variable(u(4, 2) + number) for number in range(slots))]
        add(f"ResourceApply{name}", *variables, *before, f(4, 2), *after, **options)
        if sparse:
            add(f"ResourceSparseApply{name}", *variables, *before, f(2, 2), i32([3, 1]), *after, **options)

    step("GradientDescent", 0, [0.1], sparse=False)
    for nesterov in (False, True):
        step("Momentum", 1, [0.1], [0.9], use_nesterov=nesterov)
        step("KerasMomentum", 1, [0.1], [0.9], use_nesterov=nesterov)
        step("Adam", 2, [0.8, 0.9, 0.1, 0.9, 0.95, 0.01], sparse=False, use_nesterov=nesterov)
    step("AdamWithAmsgrad", 3, [0.8, 0.9, 0.1, 0.9, 0.95, 0.01], sparse=False)
    step("AdaMax", 2, [0.8, 0.1, 0.9, 0.95, 0.01], sparse=False)
    step("Adagrad", 1, [0.1])
    step("AdagradV2", 1, [0.1, 0.01])
    step("Adadelta", 2, [0.5, 0.9, 0.01])
    step("RMSProp", 2, [0.1, 0.9, 0.5, 0.01])
    step("CenteredRMSProp", 3, [0.1, 0.9, 0.5, 0.01])
    step("Ftrl", 2, [], [0.1, 0.5, 0.2, -0.5])
    step("FtrlV2", 2, [], [0.1, 0.5, 0.2, 0.3, -0.4], multiply_linear_by_lr=True)


def _vision():
    for options in ({"half_pixel_centers": True}, {}, {"align_corners": True}):
        add("ResizeBicubic ResizeBilinear ResizeNearestNeighbor", f(1, 4, 7, 2), [6, 3], **options)
        add("ResizeBicubicGrad ResizeBilinearGrad", f(1, 6, 3, 2), f(1, 4, 7, 2), **options)
        add("ResizeNearestNeighborGrad", f(1, 6, 3, 2), [4, 7], **options)
    add("ResizeArea", f(1, 4, 7, 2), [6, 3], align_corners=True)
    add("ResizeBicubic ResizeBilinear ResizeArea", i(1, 3, 5, 1, low=0, high=255, dtype="u1"), i32([4, 2]))
    add("ResizeNearestNeighbor", d(1, 2, 3, 1), [3, 5], half_pixel_centers=True)
    for number, name in enumerate(
        ["triangle", "lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "keyscubic", "mitchellcubic"]
    ):
        add(
            "ScaleAndTranslate", f(1, 4, 7, 1), [6, 3], [1.5, 0.4], [0.2, -0.3], kernel_type=name, antialias=number != 2
        )
    crops = f32([[0.1, 0.2, 0.8, 0.9], [0.9, -0.2, 0.3, 1.3], [0, 0, 1, 1]])
    add("CropAndResize", f(2, 5, 6, 2), crops, i32([1, 0, 1]), [3, 4], extrapolation_value=7.0)
    add("CropAndResize", i(1, 5, 6, 1, dtype="i2"), crops, i32([0, 0, 0]), [1, 3], method="nearest")
    for method in ("bilinear", "nearest"):
        add(
            "CropAndResizeGradImage",
            f(3, 3, 4, 2),
            crops,
            i32([1, 0, 1]),
            [2, 5, 6, 2],
            T=np.dtype("f4"),
            method=method,
        )
    add("CropAndResize", f(1, 4, 3, 19), crops, i32([0, 0, 0]), [2, 3])
    add("CropAndResize", f(1, 5, 6, 1), crops[:0], i(0), [2, 2])
    add("CropAndResize", f(1, 5, 6, 1), crops[:1], i32([1]), [2, 2], refused=["f4"])
    turns = f32([[1.9, 0.4, -6.1, -0.3, 2.2, -3.2, 0.01, 0.02]])
    add("ImageProjectiveTransformV2", f(2, 4, 5, 1), turns, [5, 8], interpolation="NEAREST")
    for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
        add("ImageProjectiveTransformV3", f(1, 4, 5, 1), turns, [7, 9], 3.0, interpolation="BILINEAR", fill_mode=mode)
    colors = np.concatenate([u(1, 6, 3), f32([[[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0]]])], 1)
    add("HSVToRGB RGBToHSV", colors)
    add("AdjustContrastv2 AdjustHue AdjustSaturation", colors, f32(0.7))

    add("CombinedNonMaxSuppression", boxes(2, 30, 1), u(2, 30, 3), 4, 9, 0.3, 0.4)
    add("CombinedNonMaxSuppression", boxes(1, 9, 2), u(1, 9, 2), 20, 50, f32(0.2), f32(0.5), clip_boxes=False)
    add("CombinedNonMaxSuppression", boxes(1, 9, 1), u(1, 9, 2), 2, 50, 0.5, 0.1, pad_per_class=True)
    add("CombinedNonMaxSuppression", boxes(1, 4, 1), u(1, 4, 2), 2, 3, 0.5, 2.0)
    scores = np.round(u(20) * 8) / 8
    add("NonMaxSuppressionV2", boxes(20), scores, 9, 0.2)
    add("NonMaxSuppressionV3 NonMaxSuppressionV4", boxes(20)[:, [2, 1, 0, 3]], scores, 9, 0.2, 0.5)
    add("NonMaxSuppressionV4", boxes(20), scores, 19, 0.1, 0.5, pad_to_max_output_size=True)
    add("NonMaxSuppressionV5", boxes(20), scores, 12, 0.3, 0.2, 0.5)
    add("NonMaxSuppressionWithOverlaps", u(6, 6), u(6), 5, 0.6, 0.1)


def _random():
    seed, key, counter = i32([7, -3]), np.uint64([2**63 + 9]), np.uint64([5, 2**40])
    for dtype in map(np.dtype, ("f4", "f8", "f2")):
        add("RandomStandardNormal RandomUniform TruncatedNormal", [3, 3], dtype=dtype, seed=4, seed2=-2)
        add("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", [9], seed, dtype=dtype)
    add("StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2", [5], key, counter, 1)
    add("RandomUniformInt", [5], i32(-3), i32(90), seed=1)
    add("StatelessRandomUniformInt", [5], seed, i64(-3), i64(2**40))
    add("StatelessRandomUniformIntV2", [5], key, counter, 3, i32(2), i32(9))
    add("StatelessRandomUniformFullInt", [3], seed, dtype=np.dtype("u8"))
    add("StatelessRandomUniformFullIntV2", [3], key, counter, 1, dtype=np.dtype("i4"))
    add("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", seed)
    add("StatelessRandomGetAlg")
    add("Multinomial", f(2, 4), 5, seed=3)
    add("StatelessMultinomial", f(2, 4), 5, seed)
    add("RandomShuffle", f(7, 2), seed=3)


def _text():
    lines = text("  The Cat,\tsat  on. ", "", "ÉTÉ à İzmir ΟΔΟΣ straße", "a,,b,", "日本語")
    add("StringLength StringLower StringStrip StringUpper", lines)
    add("StringLower StringUpper", lines, encoding="utf-8")
    add("StringLength", lines, unit="UTF8_CHAR")
    add("Substr", lines[2:], -2, 5)
    add("Substr", lines[2:], i32([1, 5, 2]), i32([3, 2, -1]), unit="UTF8_CHAR")
    add("Substr", lines, 1, 1, refused=["O"])
    for pattern, rewrite in [
        (r"[[:punct:]]", ""),
        (r"[!\*\+,-\./\[\\\]^_a-c]", ""),
        (r"[^,a]", ""),
        (r"[,é]", ""),
        (r"(\pL+)(,)?", r"\2<\1>\\"),
        (r"a*", "-"),
        (r"\b|$", "|"),
        (r"(?i)^.é", r"\0\0"),
    ]:
        add("StaticRegexReplace", lines, pattern=pattern, rewrite=rewrite)
    add("StaticRegexReplace", lines, pattern=r"(a)\1", rewrite="", refused=["O"])
    add("RegexReplace", lines, b"\\s+", b"_", replace_global=False)
    add("RegexFullMatch", lines, b"a.*|\\p{Han}+")
    add("StaticRegexFullMatch", lines, pattern="[^a]*")
    for separator in (b"", b",", b", "):
        add("StringSplit StringSplitV2", lines, separator)
        add("StringSplitV2", lines, separator, maxsplit=1)
    add("StringSplit", lines, b",", skip_empty=False)
    add("StringSplitV2", lines[:0], b"")
    grid = text(*"abcdefghijkl").reshape(2, 3, 2)
    add("StringJoin", (lines, b"+", lines), separator="-")
    add("ReduceJoin", grid, [2, 0], separator="-")
    add("ReduceJoin", grid, [0, -1], keep_dims=True)
    add("UnsortedSegmentJoin", grid[0], i32([2, 0, 2]), 3, separator="+")
    for padding in (0, 1, -1):
        pads = {"separator": " ", "left_pad": "<", "right_pad": ">", "pad_width": padding}
        add(
            "StringNGrams",
            grid.ravel()[:5],
            i64([0, 4, 4, 5]),
            ngram_widths=[3, 2],
            preserve_short_sequences=True,
            **pads,
        )
    keys = text(*(bytes(range(40, 40 + length)) for length in (0, 1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 65, 130)))
    add("StringToHashBucket StringToHashBucketFast", keys, num_buckets=2**40 + 15)
    add("StringToHashBucketStrong", keys, num_buckets=1000003, key=[5, -9])
    add("AsString", i64([-7, 2**40]), width=4, fill="0")
    add("AsString", f(3), precision=2, scientific=True)
    add("AsString", f32([1.5, 1e20, np.nan, -np.inf]))
    add("AsString", flags(3))
    add(
        "StringFormat",
        (f32([1 / 3, 1e10, np.nan, 2]), i(2, 7, 2), text('a"\n\x01é'), flags(2)),
        template="%s, %s%s %s.",
    )
    add("StringFormat", (i(5, 5), d()), template="<{}|{}>", placeholder="{}", summarize=1)
    add("StringToNumber", text(" 1.5 ", "-2e3", "inf"))
    add("StringToNumber", text("12", "-7"), out_type=np.dtype("i8"))
    add("StringToNumber", text("1_0"), refused=["f4"])
    add("EncodeBase64", text(b"\xff\xfe", b"abc", b""))
    add("DecodeBase64", text("__4", "YQ=="))
    add("DecodeRaw", text(b"\1\2\3\4", b"abcd"), out_type=np.dtype("i2"), little_endian=False)
    damaged = text("é\n日", b"a\xe6\x97b\xff\xed\xa0\x80", "")
    add("UnicodeDecode UnicodeDecodeWithOffsets", damaged, input_encoding="UTF-8")
    add("UnicodeDecode", damaged, input_encoding="utf8", errors="ignore", replace_control_characters=True)
    add("UnicodeDecode", damaged, input_encoding="UTF-8", errors="strict", refused=["i8", "i4"])
    add("UnicodeEncode", i32([233, 26085, -1, 0xD800, 97]), i64([0, 2, 2, 5]), output_encoding="UTF-8")
    add("UnicodeEncode", i32([233, -1, 0xD800, 0x110000]), i64([0, 4]), output_encoding="UTF-8", errors="ignore")

    table = Table(text("a", "b"), f(2))
    add("LookupTableFindV2", table, text("b", "c"), -1.0)
    add("LookupTableFindV2", Table(i64([4, 9]), text("x", "y")), i64([[9], [1]]), b"?")
    add("LookupTableImportV2 LookupTableInsertV2", table, text("b", "c", "d"), f(3))
    add("LookupTableRemoveV2", table, text("b", "c"))
    add("LookupTableSizeV2", table)


def _sparse():
    splits, ids = i64([0, 2, 2, 5]), ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    add("RaggedTensorToTensor", Fixed(i64(-1)), f(5, 2), 9.0, (splits,), row_partition_types=["ROW_SPLITS"])
    add(
        "RaggedTensorToTensor",
        Fixed(i64([4, 2])),
        text(*"abcde"),
        b"",
        (i64(3), i64([0, 0, 2, 2, 2])),
        row_partition_types=ids,
    )
    add(
        "RaggedTensorToTensor",
        i64([-1, 2, -1]),
        i(5),
        0,
        (i64([0, 3, 3]), splits),
        row_partition_types=["ROW_SPLITS"] * 2,
    )
    add("RaggedTensorToTensor", Fixed(i64(-1)), f(0), 9.0, (i64(2), i(0, dtype="i8")), row_partition_types=ids)
    add("RaggedTensorToSparse", (i64([0, 1, 3]), splits), f(5, 2))
    add("RaggedGather", (i64([0, 1, 3]), splits), f(5), i32([[1, 0], [1, 1]]), OUTPUT_RAGGED_RANK=3)
    add("RaggedRange", i32([0, 5, 2]), i32([3, 1, 2]), 2)
    add("RaggedBincount", splits, i32([1, 1, 0, 9, 2]), 3, f(0))
    indices, shape = i64([[0, 1], [2, 2], [2, 0]]), i64([4, 3])
    add("SparseBincount", indices, i32([1, 0, 0]), shape, 2, f(3))
    add("SparseReshape", indices, shape, i64([2, -1, 3]))
    ordered = i64([[0, 1], [0, 2], [3, 0]]), f32([1, 0.1, 3]), shape
    add("SparseAdd", *ordered, i64([[0, 0], [0, 1], [3, 0]]), f32([5, -0.9, 1]), shape, 0.5)
    add("SparseReduceSum", *ordered, [-1])
    add("SparseReduceSum", *ordered, [0], keep_dims=True)
    add("SparseSlice", *ordered, i64([0, 1]), i64([3, 9]))
    for operation in ("a-b", "b-a", "intersection", "union"):
        add("DenseToDenseSetOperation", i(2, 2, 3, low=0, high=4), i(2, 2, 2, low=0, high=4), set_operation=operation)
    add("DenseToDenseSetOperation", text(*"bab")[None], text(*"cb")[None], set_operation="union")
    add("SparseReorder", indices, f(3), shape)
    add("SparseFillEmptyRows", indices, text(*"abc"), shape, b"-")
    add("SparseTensorDenseMatMul", indices, f(3), shape, f(3, 2))
    add("SparseTensorDenseMatMul", indices, f(3), shape, f(2, 4), adjoint_a=True, adjoint_b=True)
    features = (indices,), (text(*"abc"),), (shape,), (i(4, 2, dtype="i8"),)
    options = {"N": 1, "num_buckets": 1000, "hash_key": 956888297470}
    add("SparseCross", *features, hashed_output=True, out_type=np.dtype("i8"), internal_type=np.dtype("i8"), **options)
    features = *features[:3], (text(*"uvwx").reshape(4, 1),)
    add("SparseCross", *features, hashed_output=False, out_type=np.dtype("O"), internal_type=np.dtype("O"), **options)


def _lists():
    floats = {"element_dtype": np.dtype("f4")}
    add("TensorListReserve", [2], 3, lists=1, **floats)
    add("EmptyTensorList", [2], -1, lists=1, **floats)
    add("TensorListFromTensor", f(3, 2), [2], lists=1)
    add("TensorListSplit", f(4, 2), -1, i64([2, 2]), lists=1)
    add("TensorListSplit", f(4, 2), -1, i64([3, 1]), lists=1, refused=["f4"])
    add("TensorListLength", Items(f(3, 2)))
    add("TensorListStack", Items(f(3, 2)), -1, num_elements=3, **floats)
    add("TensorListGetItem", Items(f(3, 2)), i32(2), -1, **floats)
    add("TensorListGetItem", Items(f(3, 2)), i32(3), -1, refused=["f4"], **floats)
    add("TensorListSetItem", Items(f(3, 2)), i32(1), f(2), lists=1)
    add("TensorListSetItem", Items(f(3, 2)), i32(9), f(2), lists=1, resize_if_index_out_of_bounds=True)
    add("TensorListSetItem", Items(f(3, 2)), i32(3), f(2), lists=1, refused=["f4"])
    add("TensorListSetItem", Items(f(3, 2)), i32(0), f(3), lists=1, refused=["f4"])
    add("TensorListSetItem", Items(text("a", "b")), i32(1), b"c", lists=1)
    add("TensorListPushBack", Items(f(3, 2)), f(2), lists=1)
    add("TensorListPopBack", Items(f(3, 2)), -1, lists=1, **floats)
    add("TensorListResize", Items(f(3, 2)), i32(5), lists=1)
    add("TensorListResize", Items(f(3, 2)), 1, lists=1)
    add("TensorListGather", Items(f(3, 2)), i32([2, 2, 0]), -1, **floats)
    add("TensorListConcat", Items(f(3, 2, 2)), **floats)
    add("TensorListConcatV2", Items(f(3, 2, 2)), -1, Fixed(i64([])), **floats)
    add("TensorListScatter", f(2, 2), i32([3, 1]), [2], lists=1)
    add("TensorListScatterV2", f(2, 2), i32([3, 1]), [2], 5, lists=1)
    add("TensorListScatterIntoExistingList", Items(f(3, 2)), f(2, 2), i32([3, 1]), lists=1)


def _assertions():
    add("CheckNumerics CheckNumericsV2", f(3), message="weights")
    add("CheckNumerics", f32([1, np.inf]), message="weights", refused=["f4"])
    add("Assert", np.array(True), (b"too long", i(2)))
    add("Assert", np.array(False), (b"too long", i(2)), refused=[])
    add("Print", f(2), (i(2),), first_n=0)
    add("PrintV2", text("").reshape(()))
    add("NoOp")


def _serialized(**features):
    """A `tf.train.Example`."""

    def listed(values):
        if values is None:
            return b""
        if values.dtype == object:
            return delimited_field(1, *(delimited_field(1, value) for value in values))
        packed = values.tobytes() if values.dtype == f32 else b"".join(map(varint, values.tolist()))
        return delimited_field(2 if values.dtype == f32 else 3, delimited_field(1, packed))

    entries = ((delimited_field(1, key.encode()), delimited_field(2, listed(each))) for key, each in features.items())
    return delimited_field(1, *(delimited_field(1, *entry) for entry in entries))


def _parsing():
    first = _serialized(ids=i64([3, -81]), size=f32([1.5, 2]), words=text("a", "", "bc"))
    batch, none = text(first, _serialized(ids=i64([]), words=text("d")), first + _serialized(ids=i64([7]))), text()
    integer, string = np.dtype("i8"), np.dtype("O")

    def parse(serialized, sparse=(), dense=(), ragged=(), refused=None):
        keys = (Fixed(text(*(feature[0] for feature in group))) for group in (sparse, dense, ragged))
        add(
            "ParseExampleV2",
            *(serialized, Fixed(none), *keys, tuple(default for _, _, default in dense)),
            num_sparse=len(sparse),
            sparse_types=[dtype for _, dtype in sparse],
            ragged_value_types=[dtype for _, dtype in ragged],
            ragged_split_types=[np.dtype("i4")] * len(ragged),
            dense_shapes=[Shape(shape) for _, shape, _ in dense],
            refused=refused,
        )

    for serialized in (batch, batch[0, ...], none):
        dense = [("size", [2, 1], f32([[8], [9]])), ("words", [-1], text("?")[0, ...])]
        parse(serialized, sparse=[("ids", integer), ("other", string)], dense=dense)
        parse(serialized, ragged=[("words", string), ("ids", integer)])
    parse(batch, dense=[("size", [2], f32([]))], refused=["f4"])
    parse(batch, dense=[("ids", [2], i64([0, 0]))], refused=["i8"])
    parse(batch, dense=[("words", [-1, 2], text("")[0, ...])], refused=["O"])
    parse(batch, dense=[("ids", [-1], f32(0))], refused=["f4"])
    parse(text(b"\x0a\x02\x0a\x7f"), dense=[("ids", [], i64(0))], refused=["i8"])
    emptied = text(first + _serialized(ids=None, size=None, words=None))
    for serialized in (emptied, emptied[0, ...]):
        parse(serialized, [("ids", integer)], [("size", [2], f32([8, 9]))], [("words", string)])
    options = {"sparse_types": [string], "dense_shapes": [Shape([2])]}
    add("ParseExample", batch, Fixed(none), (b"words",), (b"size",), (f32([8, 9]),), **options)
    add(
        "ParseSingleExample",
        batch[0, ...],
        (f32([]),),
        num_sparse=1,
        sparse_keys=["words"],
        dense_keys=["size"],
        **options,
    )


def _run_time_axes():
    x = f(2, 3, 4)
    add("Max Mean Min Prod Sum", x, i32([-1, 0]))
    add("Mean Sum", i(2, 3, 4), i64([1]), keep_dims=True)
    add("Sum", z(2, 3), i32(1))
    add("Any", flags(4, 2), i32(0))
    add("Sum", x, i32([1, -2]), refused=["f4"])
    add("ArgMax Cumprod Cumsum", x, i32(-2))
    add("Cumsum", x, i32(3), refused=["f4"])
    add("ConcatV2", (x, f(2, 1, 4)), i32(1))
    add("ConcatV2", (x, f(2, 1, 4)), i32(2), refused=["f4"])
    add("GatherV2", x, i32([[2], [0]]), i32(1))
    add("Roll", x, i64([1, -5, 2]), i64([1, -1, 1]))
    add("Reverse", f(2, 3), np.array([True, False]))
    add("GatherV2", f(), i32([0]), i32(0), refused=["f4"])
    add("StridedSliceGrad", [3, 7], i32([0, 6]), i32([3, 0]), i32([2, -3]), f(2, 2))
    add("TensorStridedSliceUpdate", f(3, 5), i32([1, 0]), i32([3, 5]), i32([1, 2]), f(2, 3))
    add("ReduceJoin", text(*"abcdef").reshape(1, 2, 3), i32([2, 1]), separator="-")
    add("SparseReduceSum", i64([[0, 1], [3, 0]]), f(2), i64([4, 3]), i32([1]))
    for shapes in (([5, 1, 2], [5, 7, 2]), ([2, 4, 1], [2, 1, 1]), ([1, 3], [1, 3]), ([3], [2, 1, 1])):
        add("BroadcastGradientArgs", *map(i32, shapes))
    add("BroadcastGradientArgs", i32([2]), i32([3]), refused=["i4", "i4"])


def _edges():
    nan, inf = np.nan, np.inf
    add("Snapshot", f(2))
    add("StatelessRandomUniformV2 StatelessTruncatedNormalV2", [70], np.uint64([9]), np.uint64([2**64 - 2, 5]), 1)
    add("XlaDynamicUpdateSlice", flags(4, 3), flags(2, 3), i32([3, 0]))
    for dtype in ("f4", "f2"):
        add("Cast", f64([1 + 3 * 2**-25, np.pi, -0.7, nan, inf]), DstT=np.dtype(dtype), Truncate=True)
    add("Cast", f32([np.pi, -0.7, 1e-3]), DstT=np.dtype("f2"), Truncate=True)
    add("Cast", f32([nan, inf, -inf, 3e9, -2.5]), DstT=np.dtype("i4"))
    add("Cast", f32([3e9, -2.5]), DstT=np.dtype("u4"))
    add("InvGrad ReciprocalGrad RsqrtGrad SqrtGrad", f32([inf, 0, nan, 2]), f32([0, 0, 0, 3]))
    add("FakeQuantWithMinMaxArgsGradient", f32([nan, 1]), f32([9, 0]))
    for operands in ((0, 1, 0), (0, inf, 1), (0, nan, 1), (1, 0.9, 1)):
        add("Range", *map(f32, operands), refused=["f4"])
    add("LinSpace", f32(2), f32(inf), 3)
    add("BiasAddGrad", np.uint8([[250, 1], [9, 2]]))
    add("Dilation2D", f32([nan, 1, 2]).reshape(1, 1, 3, 1), f(1, 2, 1), strides=[1] * 4, rates=[1] * 4, padding="SAME")
    add("CTCGreedyDecoder", f32([[[1, nan, 0]], [[0, 2, nan]]]), i32([2]))
    add("AsString", f32([-inf, 2]), width=9, fill="0")
    add("LowerBound UpperBound", f32([[1, 2]]), f32([[nan]]))
    add("ResizeArea", f32([1, nan, 3, 4, 5, 6]).reshape(1, 1, 6, 1), [2, 3])
    add("ResizeArea", f(1, 1, 3, 1), [2, 2], align_corners=True)

    holes = f32([[nan, 1], [1, 2], [3, nan]])
    add("SegmentMax SegmentMin", holes, i32([0, 1, 2]))
    add("UnsortedSegmentMax UnsortedSegmentMin", f64([nan, 1, 2, nan]), i32([0, 0, 2, 2]), 3)
    add("UnsortedSegmentMax", f(2, dtype="f2"), i32([0, 2]), 3)
    add("SegmentMean SegmentSum", z(3, 2), i32([0, 0, 2]))
    for ids in ([-1, 0, 2], [0, 2, 1]):
        add("SegmentMax SegmentSum", f(3), i32(ids), refused=["f4"])
        add("SparseSegmentMean", f(3), i32([0, 1, 2]), i32(ids), refused=["f4"])
    add("InvertPermutation", i32([1, 1]), refused=["i4"])
    add("ReverseSequence", f(2, 2), i32([1, -1]), seq_dim=1, refused=["f4"])
    add("SparseToDense", i32([3, 1]), [5], f(2), 9.0, refused=["f4"])
    add("SparseToDense", i32([3, 1]), [5], f(2), 9.0, validate_indices=False)
    add("GatherNd", f(2, 3), np.int16([[1, 2], [0, 1]]))
    wild, ignoring = i32([[1, 0], [0, 3], [-1, 1], [2, 0], [0, 1]]), {"bad_indices_policy": "IGNORE"}
    add("GatherNd", f(2, 3, 2), wild, **ignoring)
    add("GatherNd", f(2, 3), wild, bad_indices_policy="ERROR", refused=["f4"])
    add("ScatterNd", wild, f(5), [2, 3], **ignoring)
    add("TensorScatterAdd TensorScatterMax TensorScatterUpdate", f(2, 3), wild, f(5), **ignoring)
    add("ResourceScatterNdSub ResourceScatterNdUpdate", Variable(f(2, 3)), wild, f(5), **ignoring)
    add("TensorScatterAdd", z(3), i32([[2], [2]]), z(2))

    add("Add", b"[START] ", text("a b", ""))
    add("AsString", text("a", "abcd"), width=3)
    add("AsString", text("a", "abcd"), width=3, precision=2)
    add("AsString", text("a", "abcd"), precision=2)
    add("StringLower", text(b"A\0B"), encoding="utf-8")
    for separator in (b"", b" "):
        add("StringSplitV2", text("a b", ""), separator, maxsplit=0)
    add("UnsortedSegmentJoin", text("", "a", "", "b", ""), i32([0, 0, 1, 0, 0]), 3, separator="-")
    pads = {"separator": " ", "left_pad": "<", "right_pad": ">", "pad_width": 1}
    add("StringNGrams", text(), i64([0, 0, 0]), ngram_widths=[2], preserve_short_sequences=False, **pads)
    add("TensorListScatterV2", f(1, 2), i32([5]), [2], 5, lists=1, refused=["f4"])


def _oddities():
    add("Digamma", f32([0, -0.0, -1, np.inf, -np.inf, np.nan]))
    for edge in (-1, 0, 1, 3):
        tensors = f(0), f(2, 0), i(0, 2), i(2, 1, 0), flags(0), flags(2), flags(), f(), f(3), i(2, 3), z(2, 2), z()
        add("StringFormat", tensors, template="|".join(["%s"] * len(tensors)), summarize=edge)
    large = np.uint64([2**63 + 5, 2**60 + 2, 2**64 - 1, 2**64 - 3, 2**53 + 1])
    add("SegmentMean", large, i32([0, 0, 1, 1, 2]))
    add("Div FloorDiv FloorMod TruncateDiv", large, np.uint64([3, 7, 2**63, 1, 2]))
    add("Mean", large[:4].reshape(2, 2), [1])
    for count in (0, 3, 9):
        a, b = ((i(n, 2, low=0, high=3, dtype="i8"), f(n), i64([3, 3])) for n in (count, 7))
        add("SparseAdd", *a, *b, 0.25)
        add("SparseAdd", *b, *b, 0.25)
    add("SparseAdd", *a, *b[:2], i64([3, 4]), 0.25, refused=["i8", "f4", "i8"])
    types = {"out_type": np.dtype("O"), "internal_type": np.dtype("O")}
    for rows in ([0, 2, 1, 2], [2, 0, 0, 1], [-1, 0, 1, 2], [0, 1, 7, 2]):
        features = (i64([[row, 0] for row in rows]),), (text(*"abcd"),), (i64([3, 1]),), (text(*"xyz")[:, None],)
        add("SparseCross", *features, N=1, hashed_output=False, num_buckets=0, hash_key=0, **types)
    features = *features[:3], (text(*"wxyz")[:, None],)
    add(
        "SparseCross",
        *features,
        N=1,
        hashed_output=False,
        num_buckets=0,
        hash_key=0,
        refused=["i8", "O", "i8"],
        **types,
    )


def _not_finite():
    nan, inf = np.nan, np.inf
    for dtype in ("f4", "f2"):
        x = np.array([nan, nan, -inf, -inf, 1, 2], dtype)[i(2, 4, 5, 3, low=0, high=6)]
        for padding, shape in (("SAME", (2, 4, 5, 3)), ("VALID", (2, 3, 3, 3))):
            options = {"ksize": [1, 2, 3, 1], "strides": [1] * 4, "padding": padding}
            add("MaxPool MaxPoolWithArgmax", x, **options)
            add("MaxPoolGrad", x, np.zeros(shape, dtype), f(*shape, dtype=dtype), **options)
    for depth, beta in ((7, 0.5), (384, 1.0), (385, 0.5), (385, 0.75)):
        x = np.ones((1, 1, 4, depth), f32)
        x[0, 0, :3, 3] = nan, inf, -inf
        add("LRN", x, depth_radius=1, beta=beta)
    holed = np.ones((1, 14, 16, 1), f32)
    holed[0, 0, 1] = holed[0, 9, 10] = nan
    for name in ("box", "gaussian", "keyscubic", "lanczos1", "lanczos3", "lanczos5", "mitchellcubic", "triangle"):
        add(
            "ScaleAndTranslate", holed, [24, 9], [1.5, 0.6], [0.2, -0.3], kernel_type=name, antialias=name != "lanczos5"
        )
    pixels = f32([list(itertools.product([0.2, 0.6, nan], repeat=3))])
    add("HSVToRGB RGBToHSV", pixels)
    for amount in (0.3, nan):
        add("AdjustHue AdjustSaturation", pixels, f32(amount))
    add("HSVToRGB", f32([[0.3, 0.5, inf]]))
    add("AdjustHue", f32([[[inf, 0.6, 0.2], [0.2, inf, 0.6]]]), f32(0.3))
    endless = np.complex64([inf, complex(1, -inf), complex(-inf, inf)])
    add("Inv", endless)
    add("RealDiv", z(3), endless)
    add("Exp", np.complex64([-inf, complex(-inf, inf), complex(-inf, nan)]))
    add("AdjustContrastv2", f32([[[nan, 1, 2], [3, 4, 5]]]), f32(0.5))


for _family in (
    *(_elementwise, _movement, _reductions, _indexing, _algebra, _signal, _windows, _training, _vision, _random),
    *(_text, _sparse, _lists, _assertions, _parsing, _run_time_axes, _edges, _oddities, _not_finite),
):
    _family()
