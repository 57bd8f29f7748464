import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from tests.support.builder import ModelBuilder
from tests.support.model_contents import assert_matches_bindings, plain
from tflite_shim.file.reader import read_model


@pytest.mark.parametrize("appended_buffers", [False, True])
def test_reads_what_the_schema_bindings_read(make_varied_model, appended_buffers):
    data = make_varied_model().build(appended_buffers=appended_buffers)
    model = read_model(data)
    assert_matches_bindings(model, data)
    weights = model.subgraphs[0].tensors[1].data
    assert weights.obj is data
    assert bytes(weights) == bytes(range(32))


def test_trailing_data_is_ignored(make_varied_model):
    data = make_varied_model().build()
    assert plain(read_model(data + b"PK\x03\x04labels")) == plain(read_model(data))


def test_old_files_have_only_the_one_byte_operator_code(make_varied_model):
    b = make_varied_model()
    b.model.operatorCodes[0].builtinCode = 0
    assert read_model(b.build()).subgraphs[0].operators[0].name == "FULLY_CONNECTED"


def test_custom_options_stored_past_the_flatbuffer(make_varied_model):
    b = make_varied_model()
    operator = b.graph.operators[1]
    operator.customOptions, operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = None, 8192, 3
    assert read_model(b.build().ljust(8192) + b"abcd").subgraphs[0].operators[1].custom_options == b"abc"


def test_quantised_dimension_of_a_vector_is_always_zero():
    b = ModelBuilder()
    b.constant([1, 2], quant=([0.5, 0.25], 0, 3))
    assert read_model(b.build()).subgraphs[0].tensors[0].quantization.dimension == 0


def test_empty_buffers_and_empty_quantisation_read_as_none():
    b = ModelBuilder()
    b.constant(np.zeros((0, 3), np.float32))
    b.graph.tensors[0].quantization = fb.QuantizationParametersT(min=[0.0], max=[1.0])
    (tensor,) = read_model(b.build()).subgraphs[0].tensors
    assert tensor.data is None
    assert tensor.quantization is None


PARTS = {
    "model": lambda b: b.model,
    "code": lambda b: b.model.operatorCodes[0],
    "graph": lambda b: b.graph,
    "operator": lambda b: b.graph.operators[0],
    "options": lambda b: b.graph.operators[0].builtinOptions,
    "weights": lambda b: b.graph.tensors[1],
    "quantization": lambda b: b.graph.tensors[1].quantization,
    "sparsity": lambda b: b.graph.tensors[5].sparsity,
    "level": lambda b: b.graph.tensors[5].sparsity.dimMetadata[1],
    "blockwise": lambda b: b.graph.tensors[7].quantization.details,
    "signature": lambda b: b.model.signatureDefs[0],
}


@pytest.mark.parametrize(
    "part, field, value, message",
    [
        ("model", "subgraphs", [], "No subgraph in the model."),
        ("model", "version", 2, "schema version 2"),
        ("model", "buffers", [fb.BufferT(), fb.BufferT(offset=64, size=2**63)], "truncated or damaged"),
        ("code", "builtinCode", 5000, "builtin_code out of range: 5000"),
        ("code", "builtinCode", fb.BuiltinOperator.CUSTOM, "has no custom_code"),
        ("graph", "inputs", [-1], "Invalid tensor index -1 in inputs"),
        ("graph", "outputs", [99], "Invalid tensor index 99 in outputs"),
        ("operator", "opcodeIndex", 40, "operator 0: Missing registration for opcode_index 40"),
        ("operator", "inputs", [0, -2], "Invalid tensor index -2 in inputs"),
        ("operator", "outputs", [-1], "Invalid tensor index -1 in outputs"),
        ("operator", "intermediates", [99], "Invalid tensor index 99 in intermediates"),
        ("options", "fusedActivationFunction", -1, "-1 is not a known ActivationFunctionType"),
        ("weights", "type", 100, "tensor 1: 100 is not a known TensorType"),
        ("weights", "buffer", 77, "out of range buffer 77"),
        ("weights", "shape", [4, 9], "needs 36 bytes, but its buffer holds 32"),
        ("weights", "shape", [4, -8], "negative dimension"),
        ("weights", "shape", [1] * 33, "rank of 33"),
        ("weights", "isVariable", True, "variable tensor with a buffer"),
        ("weights", "externalBuffer", 1, "separate file"),
        ("quantization", "zeroPoint", [0], "1 zero_point values and 4 scale values"),
        ("quantization", "quantizedDimension", 2, "quantized_dimension must be in range"),
        ("quantization", "quantizedDimension", 1, "has 4 scales, .* axis 1 of"),
        ("quantization", "detailsType", fb.QuantizationDetails.MultiAxisQuantization, "multi-axis"),
        ("quantization", "detailsType", fb.QuantizationDetails.BlockwiseQuantization, "details are missing"),
        ("blockwise", "scales", 99, "names a tensor"),
        ("blockwise", "blockSize", 0, "block size of 0"),
        ("blockwise", "blockShape", [2, 0], "block shape"),
        ("sparsity", "dimMetadata", None, "lacks a traversal order or dimension metadata"),
        ("level", "format", 7, "unknown format 7"),
        ("level", "arrayIndices", None, "lacks its segments or indices"),
        ("signature", "signatureKey", None, "Missing exported method name"),
        ("signature", "subgraphIndex", 2, "names subgraph 2"),
        ("signature", "outputs", [fb.TensorMapT("y", 99)], "signature 0: Invalid tensor index 99"),
    ],
)
def test_inconsistent_models_are_refused_with_the_cause(make_varied_model, part, field, value, message):
    b = make_varied_model()
    setattr(PARTS[part](b), field, value)
    with pytest.raises(ValueError, match=message):
        read_model(b.build())


def test_reading_needs_neither_flatbuffers_nor_litert():
    script = "import sys, tflite_shim.file.reader; print({'flatbuffers', 'ai_edge_litert'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
