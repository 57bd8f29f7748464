"""Builds .tflite files with LiteRT's own schema bindings.

    b = ModelBuilder()
    x = b.input((1, 8), "int8", quant=(0.1, 3), signature=(-1, 8))
    w = b.constant(weights, quant=(scales, 0, 0))
    y = b.op("FULLY_CONNECTED", [x, w, None], b.tensor((1, 4), "int8", quant=(0.2, 0)), keep_num_dims=True)
    b.output(y)
    data = b.build()

    data, feeds = single_op("ADD", [Feed(x, (0.1, 3)), Const(y, (0.2, 0))], Out("int8", (0.3, 1)))

A tensor is its index. A dtype is a NumPy type or a schema name in either case ("int4", "STRING"). `quant` is
(scale, zero_point), (scales, zero_points, axis) or Blocks(...); a single zero point serves all scales.
"""

import contextlib
import copy
import re
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as fb
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from tflite_shim.file.schema import ENUMS, OPERATOR_TABLES, OPTION_TABLES

ALIGNMENT = 16
NARROW_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}
UNION_ATTRIBUTES = ("builtinOptions", "builtinOptions2")


class Blocks(NamedTuple):
    """Blockwise quantisation: `scales` (stored as float16) has one value for each block of the last dimension.

    If `block_size` is a tuple, it is a block shape.
    """

    scales: Any
    block_size: int | tuple
    zero_points: Any = None


class SubgraphBuilder:
    def __init__(self, model, name):
        self.model = model
        self.index = len(model.subgraphs)
        self.graph = fb.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=name)
        model.subgraphs.append(self.graph)

    def tensor(self, shape=(), dtype="float32", quant=None, *, signature=None, name=None, variable=False):
        quantization = self._quantization(quant)
        index = len(self.graph.tensors)
        self.graph.tensors.append(
            fb.TensorT(
                shape=_ints(shape),
                type=getattr(fb.TensorType, type_name(dtype)),
                name=f"t{index}" if name is None else name,
                quantization=quantization,
                isVariable=variable,
                shapeSignature=None if signature is None else _ints(signature),
                hasRank=True,
            )
        )
        return index

    def input(self, shape=(), dtype="float32", quant=None, **details):
        self.graph.inputs.append(self.tensor(shape, dtype, quant, **details))
        return self.graph.inputs[-1]

    def variable(self, shape, dtype="float32", quant=None, **details):
        return self.tensor(shape, dtype, quant, variable=True, **details)

    def constant(self, value, dtype=None, quant=None, *, sparse=None, **details):
        """A constant. Python ints and floats become 32-bit; "bfloat16" takes uint16 bits.

        `sparse` is True to compress the last dimension, or a block shape such as (1, 4) to do so in blocks.
        """
        array = _as_array(value, dtype)
        dtype = type_name(array.dtype if dtype is None else dtype)
        index = self.tensor(array.shape, dtype, quant, **details)
        tensor = self.graph.tensors[index]
        if sparse:
            array, tensor.sparsity = _compress(array, (1,) * array.ndim if sparse is True else sparse)
        tensor.buffer = _add_buffer(self.model, _encode(array, dtype))
        return index

    def op(self, name, /, inputs, outputs, *, version=None, intermediates=(), **options):
        """Add a builtin and return `outputs`, one tensor or a list. None is an omitted input.

        Options left out take the schema's defaults (so strides are 0). `present=False` omits the whole table.
        """
        version = (2 if name == "BROADCAST_TO" else 1) if version is None else version
        operator = self._operator(getattr(fb.BuiltinOperator, name), None, version, inputs, outputs)
        operator.intermediates = _ints(intermediates) or None
        if options.pop("present", True) and (options or name in OPERATOR_TABLES):
            _set_options(operator, name, options)
        return outputs

    def custom_op(self, name, inputs, outputs, options=None, *, version=1):
        """Add a custom operator whose options are raw bytes, or a dict to store as a FlexBuffer."""
        operator = self._operator(fb.BuiltinOperator.CUSTOM, name, version, inputs, outputs)
        operator.customOptions = None if options is None else _byte_vector(options)
        return outputs

    def output(self, *tensors):
        self.graph.outputs.extend(tensors)

    def signature(self, key="serving_default", inputs=None, outputs=None):
        """Export this subgraph. The {name: tensor} maps default to its inputs and outputs under their own names."""

        def tensor_maps(given, indices):
            named = {self.graph.tensors[index].name: index for index in indices} if given is None else given
            return [fb.TensorMapT(name, index) for name, index in named.items()]

        self.model.signatureDefs.append(
            fb.SignatureDefT(
                inputs=tensor_maps(inputs, self.graph.inputs),
                outputs=tensor_maps(outputs, self.graph.outputs),
                signatureKey=key,
                subgraphIndex=self.index,
            )
        )

    def _operator(self, builtin, custom_code, version, inputs, outputs):
        codes = self.model.operatorCodes
        known = [(code.builtinCode, code.customCode, code.version) for code in codes]
        key = (builtin, custom_code, version)
        if key not in known:
            codes.append(fb.OperatorCodeT(min(builtin, 127), custom_code, version, builtin))
        operands = [-1 if tensor is None else tensor for tensor in inputs]
        self.graph.operators.append(fb.OperatorT([*known, key].index(key), _ints(operands), _ints(outputs)))
        return self.graph.operators[-1]

    def _quantization(self, quant):
        if quant is None:
            return None
        if isinstance(quant, Blocks):
            scales = self.constant(quant.scales, "float16")
            zero_points = -1 if quant.zero_points is None else self.constant(quant.zero_points)
            sizes = (0, list(quant.block_size)) if isinstance(quant.block_size, tuple) else (quant.block_size, None)
            return fb.QuantizationParametersT(
                detailsType=fb.QuantizationDetails.BlockwiseQuantization,
                details=fb.BlockwiseQuantizationT(scales, zero_points, *sizes),
            )
        scales, zero_points, axis = quant if len(quant) == 3 else (*quant, 0)
        scales = np.array(scales, np.float32).reshape(-1)
        zero_points = np.broadcast_to(zero_points, scales.shape).astype(np.int64)
        return fb.QuantizationParametersT(scale=scales, zeroPoint=zero_points, quantizedDimension=axis)


class ModelBuilder(SubgraphBuilder):
    """A model and its main subgraph. `model` and `graph` are the schema's objects, for tests that damage them."""

    def __init__(self, description=None):
        model = fb.ModelT(3, [], [], description, buffers=[fb.BufferT()], metadata=[], signatureDefs=[])
        super().__init__(model, "main")

    def subgraph(self, name=None):
        """A builder for a further subgraph; options refer to it by its `index`."""
        return SubgraphBuilder(self.model, name)

    def metadata(self, name, data):
        self.model.metadata.append(fb.MetadataT(name, _add_buffer(self.model, data)))

    def build(self, *, appended_buffers=False):
        """The file's bytes. `appended_buffers` stores constants past the FlatBuffer, as very large models do."""
        return _pack_with_appended_buffers(self.model) if appended_buffers else pack(self.model)


class Feed(NamedTuple):
    """An operand that is fed at run time."""

    value: Any
    quant: Any = None
    dtype: Any = None
    signature: Any = None


class Const(NamedTuple):
    value: Any
    quant: Any = None
    dtype: Any = None
    sparse: Any = None


class Variable(NamedTuple):
    shape: tuple
    dtype: Any = "float32"
    quant: Any = None


class Out(NamedTuple):
    """A result. Unless it is given, the stored shape is the one LiteRT finds, or empty if LiteRT refuses."""

    dtype: Any
    quant: Any = None
    shape: Any = None


def single_op(name, /, inputs, outputs, *, intermediates=(), **options):
    """A model of one operator, and the list of arrays to feed to its inputs in order.

    An input is an array, Feed, Const, Variable or None. `outputs` is a dtype or Out, or a list of them, and so are
    `intermediates`. A name that is not a builtin's makes a custom operator with `options` as its FlexBuffer.
    """
    b = ModelBuilder()
    feeds = []
    operands = [_add_operand(b, operand, feeds) for operand in inputs]
    specs = _result_specs(outputs)
    results = [b.tensor(spec.shape or (), spec.dtype, spec.quant) for spec in specs]
    if hasattr(fb.BuiltinOperator, name):
        scratch = [b.tensor(spec.shape or (0,), spec.dtype, spec.quant) for spec in _result_specs(intermediates)]
        b.op(name, operands, results, intermediates=scratch, **options)
    else:
        b.custom_op(name, operands, results, options)
    b.output(*results)
    if any(spec.shape is None for spec in specs):
        with contextlib.suppress(ValueError, RuntimeError):
            for result, spec, shape in zip(results, specs, _output_shapes(b.build(), feeds), strict=True):
                b.graph.tensors[result].shape = _ints(shape if spec.shape is None else spec.shape)
    return b.build(), feeds


def type_name(dtype):
    """The schema's name for a dtype."""
    if isinstance(dtype, str) and hasattr(fb.TensorType, dtype.upper()):
        return dtype.upper()
    return "STRING" if np.dtype(dtype).kind in "OSU" else np.dtype(dtype).name.upper()


def _result_specs(specs):
    listed = specs if type(specs) in (list, tuple) else [specs]
    return [spec if isinstance(spec, Out) else Out(spec) for spec in listed]


def _add_operand(b, operand, feeds):
    if operand is None:
        return None
    if isinstance(operand, Const):
        return b.constant(operand.value, operand.dtype, operand.quant, sparse=operand.sparse)
    if isinstance(operand, Variable):
        return b.variable(*operand)
    feed = operand if isinstance(operand, Feed) else Feed(operand)
    array = _as_array(feed.value, feed.dtype)
    feeds.append(array)
    return b.input(array.shape, array.dtype if feed.dtype is None else feed.dtype, feed.quant, signature=feed.signature)


def _output_shapes(data, feeds):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    if any(len(output["shape"]) == 0 for output in interpreter.get_output_details()):  # Perhaps data-dependent.
        for details, feed in zip(interpreter.get_input_details(), feeds, strict=True):
            interpreter.set_tensor(details["index"], feed)
        interpreter.invoke()
    return [output["shape"] for output in interpreter.get_output_details()]


def _ints(values):
    return [int(value) for value in np.reshape(values, -1)]


def _as_array(value, dtype):
    array = np.asarray(value)
    if dtype is not None:
        name = type_name(dtype).lower()
        return array.astype(name) if hasattr(np, name) else array
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))


def _encode(array, dtype):
    if dtype == "STRING":
        strings = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)
    if dtype in NARROW_BITS:
        bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
        return np.packbits(bits[:, : NARROW_BITS[dtype]], bitorder="little").tobytes()
    return array.tobytes()


def _compress(array, block):
    """The non-zero blocks of an array, and sparsity parameters whose last outer dimension is compressed."""
    rank = array.ndim
    outer = [extent // size for extent, size in zip(array.shape, block, strict=True)]
    split = array.reshape([extent for pair in zip(outer, block, strict=True) for extent in pair])
    blocks = split.transpose([*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)]).reshape(-1, outer[-1], np.prod(block))
    kept = blocks.any(axis=2)
    compressed = fb.DimensionMetadataT(
        format=fb.DimensionType.SPARSE_CSR,
        arraySegmentsType=fb.SparseIndexVector.Int32Vector,
        arraySegments=fb.Int32VectorT(_ints(np.cumsum([0, *kept.sum(axis=1)]))),
        arrayIndicesType=fb.SparseIndexVector.Int32Vector,
        arrayIndices=fb.Int32VectorT(_ints(kept.nonzero()[1])),
    )
    block_map = [axis for axis, size in enumerate(block) if size > 1]
    levels = [fb.DimensionMetadataT(denseSize=extent) for extent in outer[:-1]]
    levels += [compressed, *(fb.DimensionMetadataT(denseSize=block[axis]) for axis in block_map)]
    return blocks[kept], fb.SparsityParametersT(list(range(len(levels))), block_map, levels)


def _byte_vector(value):
    return np.frombuffer(value if isinstance(value, bytes) else bytes(flexbuffers.Dumps(value)), np.uint8)


def _set_options(operator, name, options):
    union, tag, fields = OPTION_TABLES[OPERATOR_TABLES[name]] if name in OPERATOR_TABLES else (0, 0, ())
    kinds = {field: kind for field, _, kind, _ in fields}
    if unknown := options.keys() - kinds.keys():
        raise TypeError(f"{name} has no option {sorted(unknown)}; it has {list(kinds)}")
    table = getattr(fb, OPERATOR_TABLES[name] + "T")()
    for field, value in options.items():
        setattr(table, re.sub(r"_(.)", lambda match: match[1].upper(), field), _option_value(kinds[field], value))
    setattr(operator, UNION_ATTRIBUTES[union], table)
    setattr(operator, UNION_ATTRIBUTES[union] + "Type", tag)


def _option_value(kind, value):
    if kind == "[B":
        return _byte_vector(value)
    if kind.startswith("["):
        return [_option_value(kind[1:], item) for item in value]
    if kind in ENUMS and not isinstance(value, int):
        return getattr(getattr(fb, kind), type_name(value) if kind == "TensorType" else value)
    return value.item() if isinstance(value, np.generic) else value


class _AlignedBuffer(fb.BufferT):
    """The Python bindings ignore the alignment that the schema asks for."""

    def Pack(self, builder):
        builder.Prep(ALIGNMENT, len(self.data))
        return super().Pack(builder)


def _add_buffer(model, data):
    model.buffers.append(_AlignedBuffer(np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def unpack(data):
    """The schema's objects for a file that this builder made."""
    model = fb.ModelT.InitFromPackedBuf(data, 0)
    model.buffers = [buffer if buffer.data is None else _AlignedBuffer(buffer.data) for buffer in model.buffers]
    return model


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _pack_with_appended_buffers(model):
    contents = [b"" if buffer.data is None else bytes(buffer.data) for buffer in model.buffers]
    model = copy.copy(model)
    # A placeholder offset gives the FlatBuffer its final size.
    model.buffers = [fb.BufferT(offset=1, size=len(data)) if data else fb.BufferT() for data in contents]
    start = len(pack(model))
    tail = b""
    for buffer, data in zip(model.buffers, contents, strict=True):
        if data:
            tail += bytes(-(start + len(tail)) % ALIGNMENT)
            buffer.offset = start + len(tail)
            tail += data
    return pack(model) + tail
