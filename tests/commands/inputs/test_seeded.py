import numpy as np
import pytest

from tests.support import language_lookalike as language
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim.commands.inputs.ports import Ports


def seeded(content, signature=None, given=()):
    ports = Ports.of(Interpreter(model_content=content), signature)
    feeds = ports.feeds(np.random.default_rng(0), given)
    return {details["name"]: feed for details, feed in zip(ports.inputs, feeds, strict=True)}


@pytest.mark.parametrize("operator", ["GATHER", "GATHER_ND", "EMBEDDING_LOOKUP"])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_indices_cover_their_table(operator, is_quantized):
    b = ModelBuilder()
    table = b.constant(np.zeros((50, 2), np.float32))
    if is_quantized:
        table = b.op("DEQUANTIZE", [b.constant(np.zeros((50, 2), np.int8), quant=(1, 0))], b.tensor((50, 2)))
    shape = (999, 1) if operator == "GATHER_ND" else (999,)
    indices = b.op("RESHAPE", [b.input((1, 999), "int32", name="x"), b.constant(shape)], b.tensor(shape, "int32"))
    b.output(
        b.op(operator, [indices, table] if operator == "EMBEDDING_LOOKUP" else [table, indices], b.tensor((999, 2)))
    )
    assert set(seeded(b.build())["x"].flat) == set(range(50))


@pytest.mark.parametrize(
    "key, given, positions", [("read", {}, range(4)), ("write", {}, [12]), ("write", {"b": [3]}, [3])]
)
def test_positions_run_on_within_the_cache_and_the_mask_hides_what_follows(key, given, positions):
    feeds = seeded(language.language_lookalike(), key, given)
    assert feeds["b"].tolist() == list(positions) and 1 < feeds["a"].max() < language.VOCABULARY
    expected = [[0] * (each + 1) + [-np.inf] * (language.CACHE_LENGTH - each - 1) for each in positions]
    assert feeds["c"][0].tolist() == expected and np.isfinite(feeds["state_0"]).all()


def test_positions_and_masks_of_fused_attention_are_recognised():
    b = ModelBuilder()
    angles = b.op("CAST", [b.input((2,), "int32", name="positions")], b.tensor((2,)))
    b.output(b.op("SIN", [b.op("MUL", [angles, b.constant(0.1)], b.tensor((2,)))], b.tensor((2,))))
    operands = [b.input((1, 2, 1, 4), name=name) for name in "qkv"] + [b.input((1, 1, 2, 6), name="mask")]
    b.output(b.custom_op("odml.scaled_dot_product_attention", operands, b.tensor((1, 2, 1, 4))))
    feeds = seeded(b.build())
    assert feeds["positions"].tolist() == [0, 1] and (feeds["mask"] == 0).sum(axis=-1).ravel().tolist() == [1, 2]


def test_what_is_added_before_a_plain_softmax_is_no_mask():
    b = ModelBuilder()
    total = b.op("ADD", [b.op("NEG", [b.input((4, 4))], b.tensor((4, 4))), b.input((4, 4), name="y")], b.tensor((4, 4)))
    b.output(b.op("SOFTMAX", [total], b.tensor((4, 4)), beta=1.0))
    assert len(np.unique(seeded(b.build())["y"])) == 16


@pytest.mark.parametrize(
    "operator, operands, result",
    [
        ("RESHAPE", [(2, 6), [2]], (3, 4)),
        ("BROADCAST_TO", [(1, 3), [2]], (4, 3)),
        ("FILL", [[2], ()], (4, 3)),
        ("TILE", [(2, 3), [2]], (4, 9)),
        ("PAD", [(2, 3), [2, 2]], (5, 3)),
        ("TRANSPOSE", [(4, 2, 3), [3]], (3, 4, 2)),
        ("EXPAND_DIMS", [(4, 2), []], (4, 2, 1)),
        ("SLICE", [(4, 5), [2], [2]], (2, 3)),
        ("STRIDED_SLICE", [(4, 5), [2], [2], [2]], (2, 3)),
        ("SPACE_TO_BATCH_ND", [(1, 5, 4, 3), [2], [2, 2]], (4, 3, 2, 3)),
        ("BATCH_TO_SPACE_ND", [(4, 3, 2, 3), [2], [2, 2]], (1, 5, 4, 3)),
        ("SUM", [(2, 3, 4, 5), [2]], (3, 5)),
        ("RESIZE_BILINEAR", [(1, 2, 2, 3), [2]], (1, 5, 4, 3)),
        ("TRANSPOSE_CONV", [[4], (5, 2, 2, 3), (1, 2, 2, 3)], (1, 4, 4, 5)),
    ],
)
def test_shape_operands_give_the_shapes_of_the_file(operator, operands, result):
    """A list is the shape of an integer operand, and a tuple that of a float one."""
    b = ModelBuilder()
    inputs = [b.input(each, "int32" if isinstance(each, list) else "float32") for each in operands]
    options = {"padding": "VALID", "stride_h": 2, "stride_w": 2} if operator == "TRANSPOSE_CONV" else {}
    b.output(b.op(operator, inputs, b.tensor(result), **options))
    b.signature()
    content = b.build()
    (output,) = Interpreter(model_content=content).get_signature_runner()(**seeded(content, "serving_default")).values()
    assert output.shape == result


def test_the_parts_of_a_shape_get_their_own_extents():
    b = ModelBuilder()
    sides = [b.input((), "int32", name=name) for name in ("height", "width")]
    size = b.op("PACK", sides, b.tensor((2,), "int32"), values_count=2)
    b.output(b.op("RESIZE_BILINEAR", [b.input((1, 2, 2, 3)), size], b.tensor((1, 5, 4, 3))))
    feeds = seeded(b.build())
    assert (feeds["height"], feeds["width"]) == (5, 4)


@pytest.mark.parametrize("padding, expected", [("SAME", [1, 4, 9, 5]), ("VALID", [1, 5, 9, 5])])
def test_a_transposed_convolution_gets_a_shape_even_if_the_file_has_none(padding, expected):
    b = ModelBuilder()
    operands = [b.input((4,), "int32", name="shape"), b.input((5, 3, 3, 2)), b.input((1, 2, 3, 2))]
    result = b.tensor((1, 1, 1, 5), signature=(-1, -1, -1, 5))
    b.output(b.op("TRANSPOSE_CONV", operands, result, padding=padding, stride_h=2, stride_w=3))
    assert seeded(b.build())["shape"].tolist() == expected
