import contextlib

import pytest
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

from tflite_shim.file.flexbuffer import read_flexbuffer

KEYS = st.text("abcxyz_", max_size=6)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, width=32)
VALUES = st.recursive(
    SCALARS | st.text("aé\0") | st.binary(),
    lambda items: st.lists(items, max_size=4) | st.dictionaries(KEYS, items, max_size=4),
    max_leaves=10,
)
SAMPLE = bytes(flexbuffers.Dumps({"name": "nms", "scale": 0.1, "sizes": [1, 300, {"on": True}], "raw": b"\0\1"}))


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_reads_what_the_library_writes(value):
    assert read_flexbuffer(bytes(flexbuffers.Dumps(value))) == value


@pytest.mark.parametrize(
    "method, value",
    [
        ("UInt", 2**64 - 1),
        ("IndirectInt", -70000),
        ("IndirectUInt", 255),
        ("IndirectFloat", 0.1),
        ("String", "long" * 100),
        ("TypedVectorFromElements", [1, -300, 5]),
        ("TypedVectorFromElements", [0.5, 1.5]),
        ("TypedVectorFromElements", [True, False]),
        ("FixedTypedVectorFromElements", [1, -2]),
        ("FixedTypedVectorFromElements", [0.5, 1.5, 2.5, 3.5]),
    ],
)
def test_compact_encodings(method, value):
    builder = flexbuffers.Builder()
    getattr(builder, method)(value)
    assert read_flexbuffer(bytes(builder.Finish())) == value


def test_damage_raises_nothing_but_value_error():
    for position in range(len(SAMPLE)):
        for byte in range(0, 256, 3):
            with contextlib.suppress(ValueError):
                read_flexbuffer(SAMPLE[:position] + bytes([byte]) + SAMPLE[position + 1 :])
    with pytest.raises(ValueError, match="outside the buffer"):
        read_flexbuffer(SAMPLE[8:])


VECTOR = flexbuffers.Type.VECTOR << 2


def test_a_vector_that_holds_itself_is_refused():
    with pytest.raises(ValueError, match="nests more than"):
        read_flexbuffer(bytes([1, 0, VECTOR, 2, VECTOR, 1]))


def test_shared_values_cannot_multiply_the_work():
    pair_of_the_previous = bytes([2, 5, 6, VECTOR, VECTOR])
    with pytest.raises(ValueError, match="far more data"):
        read_flexbuffer(bytes(5) + pair_of_the_previous * 50 + bytes([4, VECTOR, 1]))
