"""What a model holds, as plain values that can be compared: by our reader, and by LiteRT's schema bindings."""

import re

import numpy as np
from ai_edge_litert import schema_py_generated as fb

from tflite_shim.file.records import Options
from tflite_shim.file.schema import ENUMS, OPERATOR_TABLES, OPTION_TABLES


def plain(value):
    """Records, arrays and views as nested lists, dicts and bytes."""
    if isinstance(value, Options):
        return plain(vars(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    return bytes(value) if isinstance(value, memoryview) else value


def assert_matches_bindings(model, data):
    """Check a Model read from `data` against the bindings' reading of the same bytes."""
    expected = fb.ModelT.InitFromPackedBuf(data)
    buffers = [_buffer_bytes(buffer, data) for buffer in expected.buffers]
    assert model.description == _text(expected.description)
    assert plain(model.metadata) == {
        _text(entry.name): buffers[entry.buffer] for entry in expected.metadata or () if buffers[entry.buffer]
    }
    assert plain(model.signatures) == [
        [_text(entry.signatureKey), entry.subgraphIndex, _names(entry.inputs), _names(entry.outputs)]
        for entry in expected.signatureDefs or ()
    ]
    for subgraph, graph in zip(model.subgraphs, expected.subgraphs, strict=True):
        assert subgraph.name == _text(graph.name)
        assert plain([subgraph.inputs, subgraph.outputs]) == [_list(graph.inputs), _list(graph.outputs)]
        assert plain(subgraph.tensors) == [_tensor(tensor, buffers) for tensor in graph.tensors or ()]
        for operator, stored in zip(subgraph.operators, graph.operators or (), strict=True):
            _check_operator(operator, stored, expected.operatorCodes[stored.opcodeIndex])


def _text(value):
    return (value or b"").decode()


def _list(value):
    return [] if value is None else plain(value)


def _names(entries):
    return {_text(entry.name): entry.tensorIndex for entry in entries or ()}


def _member_name(enum, value):
    return next(name for name, member in vars(enum).items() if member == value and not name.startswith("__"))


def _buffer_bytes(buffer, data):
    return (data[buffer.offset :][: buffer.size] if buffer.data is None else bytes(buffer.data)) or None


def _tensor(tensor, buffers):
    return [
        _text(tensor.name),
        _member_name(fb.TensorType, tensor.type),
        _list(tensor.shape),
        _list(tensor.shapeSignature) or None,
        tensor.quantization and _quantization(tensor.quantization, len(_list(tensor.shape))),
        tensor.sparsity and _sparsity(tensor.sparsity),
        tensor.isVariable,
        buffers[tensor.buffer],
    ]


def _quantization(stored, rank):
    if isinstance(details := stored.details, fb.BlockwiseQuantizationT):
        return [[], [], stored.quantizedDimension, [details.scales, details.zeroPoints, details.blockSize], []]
    dimension = 0 if rank == 1 else stored.quantizedDimension
    return [_list(stored.scale), _list(stored.zeroPoint), dimension, None, []] if _list(stored.scale) else None


def _sparsity(stored):
    levels = [
        [0, _list(level.arraySegments.values), _list(level.arrayIndices.values)]
        if level.format == fb.DimensionType.SPARSE_CSR
        else [level.denseSize, None, None]
        for level in stored.dimMetadata
    ]
    return [_list(stored.traversalOrder), _list(stored.blockMap), levels]


def _check_operator(operator, stored, code):
    builtin = _member_name(fb.BuiltinOperator, max(code.builtinCode, code.deprecatedBuiltinCode))
    assert operator.is_custom == (builtin == "CUSTOM")
    assert operator.name == (_text(code.customCode) if operator.is_custom else builtin)
    assert operator.version == code.version
    assert list(operator.inputs) == _list(stored.inputs)
    assert list(operator.outputs) == _list(stored.outputs)
    assert list(operator.intermediates) == _list(stored.intermediates)
    assert list(operator.custom_options) == _list(stored.customOptions)
    table = stored.builtinOptions or stored.builtinOptions2
    assert operator.options.present == bool(table and vars(table))
    if operator.options.present:
        for name, _, kind, _ in OPTION_TABLES[OPERATOR_TABLES[builtin]][2]:
            expected = getattr(table, re.sub(r"_(.)", lambda match: match[1].upper(), name))
            assert plain(getattr(operator.options, name)) == _option(kind, expected)


def _option(kind, value):
    if kind == "string":
        return _text(value)
    if kind == "[B":
        return bytes(_list(value))
    if kind.startswith("["):
        return [_option(kind[1:], item) for item in _list(value)]
    return _member_name(getattr(fb, kind), value) if kind in ENUMS else value
