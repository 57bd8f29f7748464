"""Fourier transforms, which all rest on the transform of real rows, and sound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.audio import Mfcc, RealFourier, Spectrogram
from iree_core.dtypes import C128, F32, I32, I64, STRING
from tflite_shim.importer.flex.complex_numbers import from_parts, parts
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, concat


def _half_spectrum(op: FlexOp, rows: Tensor, length: Dim) -> Tensor:
    op.require(dims.less(0, length), "the FFT length {} is not positive", length)
    if rows.dtype == F32:
        return rows.expand(-2).apply(RealFourier(1, length)).drop(-2)
    result = C128, (*rows.shape[:-1], length // 2 + 1)
    return op.on_numpy("signal.half_spectrum", [rows], result, length=length)[0]


def _mirrored(lower: Tensor, upper: Tensor, length: Dim) -> Tensor:
    """A whole spectrum, whose element `length - k` is element `k` of `upper`."""
    rest = length - lower.shape[-1]
    return concat([lower, upper.part(-1, rest, rest, -1)], -1)


def _transform(op: FlexOp, z: Tensor, axis: int, *, inverse: bool) -> Tensor:
    """The two parts are transformed apart. Swapping them before and after gives the inverse."""
    order, length = -1 if inverse else 1, z.shape[axis]
    (a, b), (c, d) = (parts(_half_spectrum(op, part, length)) for part in parts(z.move_axis(axis, -1))[::order])
    results = _mirrored(a - d, a + d, length), _mirrored(c + b, c - b, length)
    return from_parts(*(part / length if inverse else part for part in results[::order])).move_axis(-1, axis)


def _axes(op: FlexOp, x: Tensor) -> range:
    count = int(op.name[-2]) if op.name.endswith("D") else 1
    op.require(x.rank >= count, "the input {} has fewer than {} axes", x.type, count)
    return range(-count, 0)


@converts("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", "complex")
def fourier(op: FlexOp, z: Tensor) -> Tensor:
    for axis in _axes(op, z):
        z = _transform(op, z, axis, inverse=op.name.startswith("I"))
    return z


def _resized(x: Tensor, axes: Sequence[int], extents: Sequence[Dim]) -> Tensor:
    for axis, extent in zip(axes, extents, strict=True):
        x = x.resized(axis, extent)
    return x


@converts("RFFT RFFT2D RFFT3D", "float index:1")
def real_fourier(op: FlexOp, x: Tensor, listed: Tensor) -> Tensor:
    *outer, _ = axes = _axes(op, x)
    *lengths, length = op.extents(listed, len(axes))
    z = _half_spectrum(op, _resized(x, outer, lengths), length)
    for axis in outer:
        z = _transform(op, z, axis, inverse=False)
    return z


@converts("IRFFT IRFFT2D IRFFT3D", "complex index:1")
def inverse_real_fourier(op: FlexOp, z: Tensor, listed: Tensor) -> Tensor:
    """Hartley's transform, the real part of Fourier's less its imaginary part, is its own inverse."""
    *outer, _ = axes = _axes(op, z)
    *lengths, length = op.extents(listed, len(axes))
    bins = length // 2 + 1
    z = _resized(z, axes, [*lengths, bins])
    for axis in outer:
        z = _transform(op, z, axis, inverse=True)
    real, imaginary = parts(z)
    paired = dims.maximum(length - bins, 0)  # The other bins have no mirror image, and count as real.
    imaginary = imaginary.part(-1, 1, paired).pad({-1: (1, bins - 1 - paired)})
    real, imaginary = parts(_half_spectrum(op, _mirrored(real - imaginary, real + imaginary, length), length))
    return _mirrored(real - imaginary, real + imaginary, length) / length


@converts("AudioSpectrogram", "float:2")
def spectrogram(op: FlexOp, samples: Tensor) -> Tensor:
    sizes = op.integer("window_size"), op.integer("stride")
    return samples.transpose(1, 0).apply(Spectrogram(*sizes, op.flag("magnitude_squared")))


@converts("Mfcc", "float:3 index:0")
def mfcc(op: FlexOp, spectra: Tensor, rate: Tensor) -> Tensor:
    limits = op.real("lower_frequency_limit", 20), op.real("upper_frequency_limit", 4000)
    is_whole = all(limit.is_integer() and abs(limit) < 2**31 for limit in limits)
    op.require(is_whole, "the frequency limits {} are not whole numbers of hertz", limits)
    counts = op.integer("filterbank_channel_count", 40), op.integer("dct_coefficient_count", 13)
    return spectra.apply(Mfcc(int(limits[0]), int(limits[1]), *counts), rate)


@converts("DecodeWav", "string:0")
def decode_wav(op: FlexOp, contents: Tensor) -> list[Tensor]:
    wanted = {name: op.integer(f"desired_{name}", -1) for name in ("samples", "channels")}
    shape = [name if extent == -1 else extent for name, extent in wanted.items()]
    return op.on_numpy("signal.decode_wav", [contents], (F32, shape), (I32, ()))


@converts("EncodeWav", "float:2 index:0")
def encode_wav(op: FlexOp, samples: Tensor, rate: Tensor) -> list[Tensor]:
    return op.on_numpy("signal.encode_wav", [samples, rate], (STRING, ()))


@converts("CTCGreedyDecoder CTCBeamSearchDecoder", "float:3 index:1")
def ctc_decode(op: FlexOp, logits: Tensor, lengths: Tensor) -> list[Tensor]:
    """Each path is a sparse matrix: the indices of all come first, then their values, then their shapes."""
    _, batch, classes = logits.shape
    op.same(batch, lengths.size, "the lengths {} do not match the logits {}", lengths.type, logits.type)
    if op.name == "CTCGreedyDecoder":
        kernel, paths, blank = "ctc.greedy", 1, op.integer("blank_index", -1)
        op.require(dims.less(max(blank, -blank - 1), classes), "there is no class {} for the blank", blank)
        options: dict[str, Any] = {"blank": blank, "merges": op.flag("merge_repeated")}
    else:
        kernel, paths, width = "ctc.beam_search", op.integer("top_paths"), op.integer("beam_width")
        op.require(0 < paths <= width, "cannot take {} paths from a beam of {}", paths, width)
        op.require(dims.less(0, classes), "the logits {} have no classes", logits.type)
        options = {"width": width, "merges": op.flag("merge_repeated", True)}
    op.expect(2, outputs=3 * paths + 1)
    counts = [f"labels {path}" for path in range(paths)]
    results: list[Promise] = [(I64, [count, 2]) for count in counts]
    results += [(I64, [count]) for count in counts]
    results += [(I64, [f"longest {path}", 0]) for path in range(paths)]
    *sparse, scores = op.on_numpy(kernel, [logits, lengths], *results, (logits.dtype, [batch, paths]), **options)
    return [*sparse[: 2 * paths], *(op.constant([batch, each.shape[0]], I64) for each in sparse[2 * paths :]), scores]
