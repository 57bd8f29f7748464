"""Changes a model's meaning and keeps its FlatBuffer well formed, so that the change reaches the compiler."""

import contextlib
import copy
import math
from random import Random

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as fb
from flatbuffers import flexbuffers

from tests.flex.examples import Shape
from tests.support.flex import flex_options
from tflite_shim.file.flex_attributes import plain_attributes
from tflite_shim.file.schema import BUILTIN_OPERATORS
from tflite_shim.importer.flex import MODULES

INTEGERS = (-(2**31), -65536, -129, -2, -1, 0, 1, 127, 128, 255, 256, 1000, 32768, 65537, 2**20, 2**30, 2**31 - 1)
FLOATS = (0.0, -1.0, 1e-45, 1e-30, 1e-9, 1e-3, 0.5, 1.0, 300.0, 1e9, 3e38, math.inf, -math.inf, math.nan)
ITEM_TYPES = {fb.TensorType.INT32: "<i4", fb.TensorType.INT64: "<i8", fb.TensorType.FLOAT32: "<f4"}
TYPE_COUNT = 21
LARGEST_CONSTANT = 1 << 14


def mutate_model(data: bytes, rng: Random) -> bytes | None:
    """None if `data` is too damaged to take apart, or the change does not fit the schema."""
    with contextlib.suppress(Exception):
        from tflite_shim.file.reader import read_model

        read_model(data)  # The schema's own bindings trust every length.
        model = fb.ModelT.InitFromPackedBuf(bytearray(data))
        for _ in range(rng.choice((1, 1, 1, 2, 2, 4))):
            with contextlib.suppress(IndexError, TypeError, ValueError):  # There was nothing of that kind to change.
                rng.choice(MUTATIONS)(model, rng.choice(model.subgraphs), rng)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
    return None


def _integer(old, rng):
    return rng.choice((rng.choice(INTEGERS), rng.randrange(10), rng.randrange(4), int(old) + rng.choice((-1, 1))))


def _changed(value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, int):
        return _integer(value, rng)
    items = [] if value is None else np.asarray(value).tolist()
    if not items or rng.random() < 0.15:
        items.insert(rng.randint(0, len(items)), rng.choice([1, *items]))
    elif rng.random() < 0.15:
        del items[rng.randrange(len(items))]
    else:
        position = rng.randrange(len(items))
        items[position] = _changed(items[position], rng)
    return items


def _change_field(table, rng):
    name = rng.choice(list(vars(table)))
    setattr(table, name, _changed(getattr(table, name), rng))


def _reshape(model, tensor, shape):
    """A constant's data is repeated or cut to suit."""
    buffer, before, after = model.buffers[tensor.buffer], math.prod(_shape(tensor)), math.prod(shape)
    if buffer.data is not None and before > 0 and 0 <= after <= LARGEST_CONSTANT:
        buffer.data = np.resize(buffer.data, len(buffer.data) * after // before)
    quant = tensor.quantization
    if quant and quant.scale is not None and len(quant.scale) > 1 and 0 <= after <= LARGEST_CONSTANT:
        channels = min(shape[quant.quantizedDimension], LARGEST_CONSTANT)
        quant.scale, quant.zeroPoint = np.resize(quant.scale, channels), np.resize(quant.zeroPoint, channels)
    tensor.shape, tensor.shapeSignature = shape, None


def _shape(tensor):
    return [] if tensor.shape is None else [int(extent) for extent in tensor.shape]


def change_option(model, graph, rng):
    operator = rng.choice(graph.operators)
    if operator.customOptions is None:
        _change_field(operator.builtinOptions or operator.builtinOptions2, rng)
        return
    code = model.operatorCodes[operator.opcodeIndex].customCode
    if code.startswith(b"Flex"):
        operator.customOptions = np.frombuffer(
            _changed_attributes(code.decode(), bytes(operator.customOptions), rng), np.uint8
        )
        return
    options = flexbuffers.Loads(bytes(operator.customOptions))
    name = rng.choice(list(options))
    options[name] = rng.choice((_changed(options[name], rng),) * 8 + ("text", None, [1], 0.5, 2**62))
    operator.customOptions = np.frombuffer(bytes(flexbuffers.Dumps(options)), np.uint8)


def _changed_attributes(code, options, rng):
    attributes = {
        name: Shape(value) if type(value) is tuple else value for name, value in plain_attributes(options).items()
    }
    name = rng.choice(list(attributes))
    old = attributes.pop(name)
    others = (b"SAME", b"VALID", b"NCHW", b"", 1, 0.5, True, [1], [], np.int64, np.bytes_, 2**62, Shape([-1]))
    is_numeric = np.asarray(old).dtype.kind in "bif"
    if rng.random() < 0.9:
        attributes[name] = _changed(old, rng) if is_numeric and rng.random() < 0.8 else rng.choice(others)
    return flex_options(code, **attributes)


def change_shape(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    _reshape(model, tensor, _changed(_shape(tensor), rng))


def change_extent_everywhere(model, graph, rng):
    old = rng.choice(_shape(rng.choice(graph.tensors)))
    new = _integer(old, rng)
    for tensor in graph.tensors:
        _reshape(model, tensor, [new if extent == old else extent for extent in _shape(tensor)])


def change_type(model, graph, rng):
    chosen, new = rng.choice(graph.tensors), rng.randrange(TYPE_COUNT)
    alike = [tensor for tensor in graph.tensors if tensor.type == chosen.type]
    for tensor in rng.choice(([chosen], alike)):
        tensor.type = new


def change_quantization(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    if tensor.quantization is None or rng.random() < 0.2:
        tensor.quantization = copy.copy(rng.choice(graph.tensors).quantization)
        return
    name = rng.choice(("scale", "scale", "zeroPoint", "zeroPoint", "quantizedDimension"))
    setattr(tensor.quantization, name, _changed(getattr(tensor.quantization, name), rng))


def change_constant(model, graph, rng):
    tensor = rng.choice([each for each in graph.tensors if model.buffers[each.buffer].data is not None])
    buffer, dtype = model.buffers[tensor.buffer], ITEM_TYPES.get(tensor.type, "u1")
    items = np.frombuffer(bytes(buffer.data), dtype).copy()
    position = rng.randrange(len(items))
    items[position] = np.array(_changed(items[position].item(), rng)).astype(dtype)
    buffer.data = items.view(np.uint8)


def change_sparsity(model, graph, rng):
    sparsity = rng.choice([tensor.sparsity for tensor in graph.tensors if tensor.sparsity])
    level = rng.choice(sparsity.dimMetadata)
    _change_field(rng.choice((sparsity, level, level.arraySegments, level.arrayIndices)), rng)


def swap_constant_and_input(model, graph, rng):
    index = rng.randrange(len(graph.tensors))
    tensor, inputs = graph.tensors[index], [int(each) for each in graph.inputs]
    if index in inputs and 0 <= math.prod(_shape(tensor)) <= LARGEST_CONSTANT:
        items = [rng.randrange(4) for _ in range(math.prod(_shape(tensor)))]
        model.buffers.append(fb.BufferT(np.array(items, ITEM_TYPES.get(tensor.type, "u1")).view(np.uint8)))
        tensor.buffer, graph.inputs = len(model.buffers) - 1, [each for each in inputs if each != index]
    elif model.buffers[tensor.buffer].data is not None:
        tensor.buffer, graph.inputs = 0, [*inputs, index]


def rewire(model, graph, rng):
    owner, side = rng.choice((graph, *graph.operators, *graph.operators)), rng.choice(("inputs", "inputs", "outputs"))
    indices = [int(index) for index in getattr(owner, side)]
    position = rng.randint(0, len(indices))
    indices[position : position + rng.choice((0, 1, 1))] = rng.choice(([], [-1], [rng.randrange(len(graph.tensors))]))
    setattr(owner, side, indices)


def change_operator(model, graph, rng):
    code = rng.choice(model.operatorCodes)
    if code.customCode and code.customCode.decode() in MODULES:
        code.customCode = rng.choice(sorted(MODULES)).encode()
        return
    code.builtinCode = rng.randrange(len(BUILTIN_OPERATORS))
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)


def repeat_operator(model, graph, rng):
    """Applies an operator to its own result, or just writes that result twice."""
    position = rng.randrange(len(graph.operators))
    again = copy.copy(graph.operators[position])
    if rng.random() < 0.8:
        again.inputs = [int(again.outputs[0]), *map(int, again.inputs[1:])]
    graph.operators.insert(position + 1, again)


def toggle_variable(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    tensor.isVariable = not tensor.isVariable


MUTATIONS = (
    *(change_option, change_shape, change_extent_everywhere, change_quantization, change_constant) * 3,
    *(change_type, swap_constant_and_input, rewire) * 2,
    *(change_sparsity, change_operator, repeat_operator, toggle_variable),
)
