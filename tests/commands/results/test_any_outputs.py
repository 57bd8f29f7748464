import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tflite_shim.commands.inputs.images import Picture
from tflite_shim.commands.inputs.labels import Labels
from tflite_shim.commands.inputs.layout import Layout
from tflite_shim.commands.inputs.scaling import AROUND_ZERO
from tflite_shim.commands.results.drawing import draw
from tflite_shim.commands.results.evidence import KINDS, Output, Query, Scene
from tflite_shim.commands.results.interpretation import interpret
from tflite_shim.file.metadata.records import BoxFormat, Normalization, TensorMetadata

SHAPES = st.one_of(
    st.lists(st.integers(0, 4), max_size=5).map(tuple),
    st.sampled_from([(1, 4, 4), (1, 4), (1,), (1, 4, 3), (1, 4, 4, 3), (1, 4, 4, 1), (1, 3, 4, 4)]),
)
FLOATS = st.sampled_from([0, 0.5, 1, 2, -3, 200, 2.0**100, np.inf, -np.inf, np.nan])
TENSORS = arrays("float32", SHAPES, elements=FLOATS) | arrays(st.sampled_from(["?", "u1", "i8", "c8", "S1"]), SHAPES)
METADATA = st.builds(
    TensorMetadata,
    content=st.sampled_from([None, "image", "boxes"]),
    normalization=st.sampled_from([None, Normalization((0, 1), (1, 2, 3)), Normalization((0,), (255,))]),
    box_format=st.sampled_from([None, BoxFormat("centre and size", (1, 0, 3, 2), True)]),
    labels=st.sampled_from([(), ("a",), ("background", "", "c")]),
    labels_name_values=st.booleans(),
)
LAYOUT, PICTURE = Layout(4, 4, 3, False), Picture(Image.new("RGB", (9, 5)), (9, 5), AROUND_ZERO)
SCENES = st.sampled_from(
    [
        Scene(1, LAYOUT, PICTURE, np.zeros((4, 4, 3)), None, None),
        Scene(2, LAYOUT, None, np.zeros((4, 4, 3)), None, 3),
        Scene(1, None, None, None, None, None),
    ]
)
QUERIES = st.builds(
    Query,
    kind=st.none() | st.sampled_from(KINDS),
    labels=st.none() | st.integers(1, 4).map(lambda count: Labels("abcd"[:count])),
    label_offset=st.sampled_from([None, None, -1]),
    top=st.none(),
    threshold=st.none(),
    wants_picture=st.just(True),
    note=st.just(lambda text: None),
)
REFUSALS = ("no output can be read as", "labels, but the outputs have", "labels fit no output", "nothing for --image")


@settings(max_examples=400)
@given(st.lists(st.tuples(TENSORS, METADATA), min_size=1, max_size=4), SCENES, QUERIES)
def test_any_outputs_give_results_or_one_of_our_refusals(tensors, scene, query):
    outputs = [
        Output(f"y{index}", {"index": index, "dtype": values.dtype.type, "quantization": (0, 0)}, values, metadata)
        for index, (values, metadata) in enumerate(tensors)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            picture = draw(interpret(outputs, scene, query), scene)
        except ValueError as error:
            assert any(refusal in str(error) for refusal in REFUSALS), error
        else:
            assert min(picture.size) > 0
