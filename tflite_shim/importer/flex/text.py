"""Strings. A split gives a sparse or a ragged tensor, whose sizes the kernel decides."""

from __future__ import annotations

from typing import Any

from iree_core.compiler.ir import dims
from iree_core.dtypes import BOOL, I32, I64, STRING
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, stack

_WIDEST_NUMBER = 4096  # In characters, as an attribute may ask.
_MOST_NGRAM_WORDS = 1024


def _in_characters(op: FlexOp) -> bool:
    return op.choice("unit", "BYTE", "UTF8_CHAR") == "UTF8_CHAR"


@converts("StringLower StringUpper", "string")
def change_case(op: FlexOp, x: Tensor) -> list[Tensor]:
    is_unicode = op.choice("encoding", "", "utf-8") == "utf-8"
    return op.on_numpy(
        "strings.change_case", [x], (STRING, x.shape), upper=op.name == "StringUpper", is_unicode=is_unicode
    )


@converts("StringStrip", "string")
def strip(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("strings.strip", [x], (STRING, x.shape))


@converts("StringLength", "string")
def length(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("strings.length", [x], (I32, x.shape), in_characters=_in_characters(op))


@converts("Substr", "string index index")
def substring(op: FlexOp, x: Tensor, starts: Tensor, lengths: Tensor) -> list[Tensor]:
    shape = op.broadcast(x.shape, *(each.shape for each in op.alike(starts, lengths)))
    return op.on_numpy("strings.substring", [x, starts, lengths], (STRING, shape), in_characters=_in_characters(op))


def _attribute(op: FlexOp, name: str) -> Tensor:
    return op.constant(op.text(name), STRING)


@converts("StaticRegexReplace", "string")
@converts("RegexReplace", "string string:0 string:0")
def replace(op: FlexOp, x: Tensor, *given: Tensor) -> list[Tensor]:
    operands = given or (_attribute(op, "pattern"), _attribute(op, "rewrite"))
    return op.on_numpy("regex.replace", [x, *operands], (STRING, x.shape), everywhere=op.flag("replace_global", True))


@converts("StaticRegexFullMatch", "string")
@converts("RegexFullMatch", "string string:0")
def full_match(op: FlexOp, x: Tensor, pattern: Tensor | None = None) -> list[Tensor]:
    return op.on_numpy("regex.full_match", [x, pattern or _attribute(op, "pattern")], (BOOL, x.shape))


@converts("StringSplit StringSplitV2", "string:1 string:0")
def split(op: FlexOp, x: Tensor, separator: Tensor) -> list[Tensor]:
    results: list[Promise] = [(I64, ["count", 2]), (STRING, ["count"]), (I64, ["longest", 0])]
    if op.name == "StringSplit":
        pieces = op.on_numpy("strings.split_at_any", [x, separator], *results, skips_empty=op.flag("skip_empty", True))
    else:
        pieces = op.on_numpy("strings.split", [x, separator], *results, most=op.integer("maxsplit", -1))
    indices, words, longest = pieces
    return [indices, words, op.constant([x.size, longest.shape[0]], I64)]


def _joined_rows(op: FlexOp, rows: Tensor) -> Tensor:
    return op.on_numpy("strings.join", [rows], (STRING, rows.shape[:-1]), separator=op.text("separator", b""))[0]


def concatenated(op: FlexOp, *operands: Tensor) -> Tensor:
    """Element by element."""
    rows = stack(operands, -1)
    return op.on_numpy("strings.join", [rows], (STRING, rows.shape[:-1]), separator=b"")[0]


@converts("StringJoin", "string*")
def join(op: FlexOp, *operands: Tensor) -> Tensor:
    op.require(bool(operands), "it has no inputs")
    return _joined_rows(op, stack(operands, -1))


@converts("ReduceJoin", "string index")
def reduce_join(op: FlexOp, x: Tensor, listed: Tensor) -> Tensor:
    """The first axis that is listed varies fastest."""
    axes = op.axes_of(listed, x.rank)
    op.require(len(set(axes)) == len(axes), "the axes {} repeat", axes)
    others = [axis for axis in range(x.rank) if axis not in axes]
    rows = x.transpose(*others, *reversed(axes))
    joined = _joined_rows(op, rows.reshape(*rows.shape[: len(others)], dims.product(rows.shape[len(others) :])))
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return joined.reshape(*kept) if op.flag("keep_dims") else joined


@converts("UnsortedSegmentJoin", "string index index")
def join_segments(op: FlexOp, x: Tensor, ids: Tensor, listed: Tensor) -> list[Tensor]:
    op.same_shape(ids.shape, x.shape[: ids.rank], "the segment ids {} do not match {}", ids.type, x.type)
    result = STRING, [op.number(listed), *x.shape[ids.rank :]]
    return op.on_numpy("strings.join_segments", [x, ids], result, separator=op.text("separator", b""))


@converts("StringNGrams", "string:1 index:1")
def ngrams(op: FlexOp, words: Tensor, splits: Tensor) -> list[Tensor]:
    widths, padding = tuple(op.integers("ngram_widths")), op.integer("pad_width")
    is_valid = all(0 < width <= _MOST_NGRAM_WORDS for width in widths) and padding <= _MOST_NGRAM_WORDS
    op.require(is_valid, "the widths {} and the padding {} must lie in [1, {}]", widths, padding, _MOST_NGRAM_WORDS)
    return op.on_numpy(
        "strings.ngrams",
        [words, splits],
        (STRING, ["count"]),
        (splits.dtype, splits.shape),
        widths=widths,
        separator=op.text("separator"),
        pads=(op.text("left_pad"), op.text("right_pad")),
        padding=padding,
        keeps_short=op.flag("preserve_short_sequences"),
    )


@converts("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong", "string")
def hash_bucket(op: FlexOp, x: Tensor) -> list[Tensor]:
    buckets, result = op.attribute("num_buckets", "integer"), (I64, x.shape)
    op.require(buckets > 0, "the number of buckets {} is not positive", buckets)
    if not op.name.endswith("Strong"):
        kernel = "hashing.by_fingerprint" if op.name.endswith("Fast") else "hashing.by_murmur"
        return op.on_numpy(kernel, [x], result, buckets=buckets)
    key = tuple(op.attribute("key", "integer", is_list=True))
    op.require(len(key) == 2, "the key {} does not have 2 numbers", key)
    return op.on_numpy("hashing.by_key", [x], result, buckets=buckets, key=key)


@converts("StringFormat", "any*")
def format_tensors(op: FlexOp, *tensors: Tensor) -> list[Tensor]:
    placeholder = op.text("placeholder", b"%s")
    texts = tuple(op.text("template", b"%s").split(placeholder)) if placeholder else ()
    op.require(len(texts) == len(tensors) + 1, "the template does not have {} placeholders", len(tensors))
    return op.on_numpy("summaries.fill", tensors, (STRING, ()), texts=texts, edge=op.integer("summarize", 3))


@converts("AsString", "any")
def as_string(op: FlexOp, x: Tensor) -> list[Tensor]:
    width, precision = op.integer("width", -1), op.integer("precision", -1)
    op.require(max(width, precision) <= _WIDEST_NUMBER, "the width or precision exceeds {}", _WIDEST_NUMBER)
    is_shortest, is_scientific = op.flag("shortest"), op.flag("scientific")
    notation, fill = "g" if is_shortest else "e" if is_scientific else "f", op.choice("fill", "", *" +-0#")
    if x.dtype == STRING:
        longest = precision if precision >= 0 and width > 0 else None
        return op.on_numpy("strings.justify", [x], (STRING, x.shape), width=width, longest=longest, to_left=fill == "-")
    op.require(x.dtype.kind in "biuf", "cannot write {} as text", x.type)
    template = f"%{fill}{width if width >= 0 else ''}"
    template += f"{f'.{precision}' if precision >= 0 else ''}{notation}" if x.dtype.kind == "f" else "d"
    return op.on_numpy("encodings.format_numbers", [x], (STRING, x.shape), template=template)


@converts("StringToNumber", "string")
def to_number(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("encodings.parse_numbers", [x], (op.output_dtype(role="real"), x.shape))


@converts("DecodeBase64", "string")
def decode_base64(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("encodings.decode_base64", [x], (STRING, x.shape))


@converts("EncodeBase64", "string")
def encode_base64(op: FlexOp, x: Tensor) -> list[Tensor]:
    return op.on_numpy("encodings.encode_base64", [x], (STRING, x.shape), pads=op.flag("pad"))


@converts("DecodeRaw", "string", widens=False)
def decode_raw(op: FlexOp, x: Tensor) -> list[Tensor]:
    result = op.output_dtype(role="number"), [*x.shape, "length"]
    return op.on_numpy("encodings.decode_raw", [x], result, little_endian=op.flag("little_endian", True))


def _unicode_options(op: FlexOp, encoding: str) -> dict[str, Any]:
    name = op.text(encoding).decode(errors="replace").upper().replace("-", "")
    op.require(name == "UTF8", "the encoding {} is not supported, only UTF-8", repr(name))
    replacement = op.integer("replacement_char", 0xFFFD)
    op.require(0 <= replacement <= 0x10FFFF, "the replacement {} is no code point", replacement)
    return {"errors": op.choice("errors", "replace", "ignore", "strict"), "replacement": replacement}


@converts("UnicodeDecode UnicodeDecodeWithOffsets", "string")
def decode_unicode(op: FlexOp, x: Tensor) -> list[Tensor]:
    splits, points, offsets = op.on_numpy(
        "encodings.decode_unicode",
        [x],
        (op.output_dtype(role="index"), [x.size + 1]),
        (I32, ["count"]),
        (I64, ["count"]),
        replaces_controls=op.flag("replace_control_characters"),
        **_unicode_options(op, "input_encoding"),
    )
    return [splits, points, *[offsets] * op.name.endswith("Offsets")]


@converts("UnicodeEncode", "index:1 index:1")
def encode_unicode(op: FlexOp, points: Tensor, splits: Tensor) -> list[Tensor]:
    result = STRING, [splits.size - 1]
    return op.on_numpy("encodings.encode_unicode", [points, splits], result, **_unicode_options(op, "output_encoding"))
