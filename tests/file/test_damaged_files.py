import contextlib
import gzip
import tarfile

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as fb
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model_contents import plain
from tflite_shim.file.constants import constant_array
from tflite_shim.file.reader import read_model

EDGE_WORDS = [value.to_bytes(4, "little", signed=True) for value in (0, 1, -1, 1 << 16, 2**31 - 1, -(2**31))]
EDITS = st.lists(st.tuples(st.integers(0, 4095), st.binary(min_size=1, max_size=2) | st.sampled_from(EDGE_WORDS)))


@pytest.fixture(scope="module", params=[False, True], ids=["inline", "appended"])
def intact(request, make_varied_model):
    return make_varied_model().build(appended_buffers=request.param)


def test_no_truncation_loads_with_other_content(intact):
    expected = plain(read_model(intact))
    for size in range(len(intact)):
        try:
            model = read_model(intact[:size])
        except ValueError as error:
            assert "The model is not a valid Flatbuffer buffer" in str(error)
        else:
            assert plain(model) == expected


@settings(max_examples=400, derandomize=True, deadline=None)
@given(edits=EDITS)
def test_damage_raises_value_error_or_leaves_a_consistent_model(intact, edits):
    data = bytearray(intact)
    for position, patch in edits:
        start = position % len(intact)
        data[start : start + len(patch)] = patch
    with contextlib.suppress(ValueError):
        for subgraph in read_model(bytes(data)).subgraphs:
            operands = [index for operator in subgraph.operators for index in operator.inputs + operator.outputs]
            assert all(-1 <= index < len(subgraph.tensors) for index in operands)
            for tensor in subgraph.tensors:
                assert tensor.data is None or constant_array(tensor).shape == tensor.shape


def test_shared_offsets_cannot_multiply_the_work():
    builder = flatbuffers.Builder()

    def repeated(table, count=5000):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    tensors = repeated(fb.TensorT().Pack(builder))
    fb.SubGraphStart(builder)
    fb.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(fb.SubGraphEnd(builder))
    fb.ModelStart(builder)
    fb.ModelAddVersion(builder, 3)
    fb.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(fb.ModelEnd(builder), b"TFL3")
    with pytest.raises(ValueError, match="far more data than the file holds"):
        read_model(bytes(builder.Output()))


LOOKALIKES = {
    "empty": b"",
    "truncated to 4 bytes": b"\x1c\0\0\0",
    "truncated or damaged": b"\x1c\0\0\0TFL3",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
    "gzip archive": gzip.compress(b"model", mtime=0),
    "tar archive": tarfile.TarInfo("model.tflite").tobuf(),
    "ONNX model": b"\x08\x07\x12\x07pytorch\x1a\x032.1",
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "SavedModel": b"\x08\x01\x12\xa0\x03\x0a\x40" + bytes(64),
    "JSON text": b'{"format": "graph-model"}',
    "text file": ("404: Not Found " + "é" * 5000).encode(),
    "nothing but zeros": bytes(10000),
    "not a .tflite file": bytes(range(128, 256)),
}


@pytest.mark.parametrize("description", LOOKALIKES)
def test_other_files_are_named(description):
    with pytest.raises(ValueError, match=f"The model is not a valid Flatbuffer buffer.*{description}"):
        read_model(LOOKALIKES[description])
