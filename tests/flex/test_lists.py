"""Tensor lists in loops and branches, built as TensorFlow's converter writes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from iree_core.compiler.ops.contraction import FullyConnected
from iree_core.compiler.ops.core import While
from tests.support.builder import ModelBuilder
from tests.support.c_client import CClient, build_program
from tests.support.flex import flex, flex_options
from tests.support.modules import Compiled
from tests.support.samples import sample
from tflite_shim import Interpreter
from tflite_shim.export import export_library
from tflite_shim.importer.bundles import VARIANT
from tflite_shim.importer.entry import Request

F32, I32 = np.dtype("float32"), np.dtype("int32")
UNITS = 5
INPUT_WEIGHTS, STATE_WEIGHTS = sample((UNITS, 3), "float32", 1), sample((UNITS, UNITS), "float32", 2)


def op(g, name, *inputs, dtype="float32", **options):
    return g.op(name, inputs, g.tensor((), dtype), **options)


def extent(g, x, axis):
    return op(g, "GATHER", op(g, "SHAPE", x, dtype="int32", out_type="INT32"), g.constant(axis), dtype="int32")


def loop(b, count, carried, fixed, step):
    """`carried` and `fixed` are pairs of an outer tensor and its type. `step` gives the new carried ones."""
    types = ["int32", "int32", *(dtype for _, dtype in [*carried, *fixed])]
    condition, body = b.subgraph(), b.subgraph()
    i, n, *_ = (condition.input((), dtype) for dtype in types)
    condition.output(op(condition, "LESS", i, n, dtype="bool"))
    i, n, *values = (body.input((), dtype) for dtype in types)
    body.output(
        op(body, "ADD", i, body.constant(1), dtype="int32"), n, *step(body, i, *values), *values[len(carried) :]
    )
    operands = [b.constant(0), count, *(tensor for tensor, _ in [*carried, *fixed])]
    results = [b.tensor((), dtype) for dtype in types]
    b.op("WHILE", operands, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return results[2 : 2 + len(carried)]


def reserved(b, count, shape=-1, dtype=F32):
    return flex(b, "TensorListReserve", [b.constant(shape), count], "variant", element_dtype=dtype)


def with_item(g, held, index, item, grows=False):
    return flex(g, "TensorListSetItem", [held, index, item], "variant", resize_if_index_out_of_bounds=grows)


def stacked(g, held, dtype="float32"):
    return flex(g, "TensorListStack", [held, g.constant(-1)], dtype)


def rnn():
    """The steps are [time, batch, 3], and the first state is another input."""
    b = ModelBuilder()
    steps, first = b.input((1, 1, 3), signature=(-1, -1, 3)), b.input((1, UNITS), signature=(-1, UNITS))

    def step(g, i, held, state, steps):
        fed = op(g, "FULLY_CONNECTED", op(g, "GATHER", steps, i), g.constant(INPUT_WEIGHTS), None)
        state = op(g, "TANH", op(g, "ADD", fed, op(g, "FULLY_CONNECTED", state, g.constant(STATE_WEIGHTS), None)))
        return with_item(g, held, i, state), state

    count = extent(b, steps, 0)
    held, _ = loop(b, count, [(reserved(b, count, [-1, UNITS]), "variant"), (first, F32)], [(steps, F32)], step)
    b.output(stacked(b, held))
    return b.build()


def rnn_case(time, batch):
    feeds = sample((time, batch, 3), "float32", time), sample((batch, UNITS), "float32", batch)
    states = [feeds[1]]
    for step in feeds[0]:
        states.append(np.tanh(step @ INPUT_WEIGHTS.T + states[-1] @ STATE_WEIGHTS.T))
    return feeds, np.array(states, F32)[1:]


def growing():
    """Item `i` is the row times `i`, and only every second one is written."""
    b = ModelBuilder()
    count, row = b.input((), "int32"), b.input((3,), signature=(-1,))

    def step(g, i, held, row):
        index = op(g, "ADD", i, i, dtype="int32")
        return [with_item(g, held, index, op(g, "MUL", row, op(g, "CAST", index)), grows=True)]

    (held,) = loop(b, count, [(reserved(b, b.constant(0)), "variant")], [(row, F32)], step)
    b.output(stacked(b, held), flex(b, "TensorListLength", [held], "int32"))
    return b.build()


def grown(count, row):
    indices = np.arange(max(2 * count - 1, 0), dtype=F32)
    return (indices * (indices % 2 == 0))[:, None] * row


@pytest.mark.parametrize("reference", [False, True])
def test_a_recurrent_layer_takes_any_batch_and_length(reference):
    model = Compiled(rnn(), Request(shapes=((4, 2, 3), (2, UNITS)), dynamic=((0, 1), (0,))), reference=reference)
    for time, batch in [(4, 2), (1, 7), (9, 3)]:
        feeds, expected = rnn_case(time, batch)
        assert_allclose(model.run(feeds)[0], expected, atol=1e-5, strict=True)


def test_a_recurrent_layer_is_one_command_buffer_that_multiplies_all_inputs_at_once():
    model = Compiled(rnn(), Request(shapes=((4, 2, 3), (2, UNITS)), dynamic=((0, 1), (0,))))
    model.run(rnn_case(4, 2)[0])
    (position,) = (number for number, node in enumerate(model.entry.graph.nodes) if isinstance(node.op, While))
    assert any(isinstance(node.op, FullyConnected) for node in model.entry.graph.nodes[:position])
    assert model.numpy_operators == []
    assert model.call("_steady_commands") is not None


@pytest.mark.parametrize("reference", [False, True])
def test_a_list_grows_and_its_gaps_are_zeros(reference):
    model, row = Compiled(growing(), reference=reference), sample((3,), "float32", 0)
    for count in (3, 40, 0, 1, 9):
        items, length = model.run([np.int32(count), row])
        assert_array_equal(items, grown(count, row), strict=True)
        assert length == len(items)
    assert reference or model.numpy_operators == []


def test_a_long_list_is_not_copied_in_each_round():
    """That would move terabytes here, and so meet the time limit of all tests."""
    count, row = 12_000, sample((1024,), "float32", 0)
    model = Compiled(growing(), Request(shapes=((), row.shape)), guard_pages=False)
    assert_array_equal(
        model.run([np.int32(count), row])[0][-3:], np.float32([[2 * count - 4], [0], [2 * count - 2]]) * row
    )


@pytest.mark.filterwarnings("ignore:The compiled module serves only some")  # The two inputs must agree on the batch.
def test_lists_export_to_c(tmp_path):
    paths = [tmp_path / "rnn.tflite", tmp_path / "growing.tflite"]
    for path, model in zip(paths, (rnn, growing), strict=True):
        path.write_bytes(model())
    export_library(paths, tmp_path / "c")
    with CClient(build_program(tmp_path / "c", "driver", "-O0")) as client:
        client.open(paths[0])
        for time, batch in [(4, 2), (7, 1)]:
            feeds, expected = rnn_case(time, batch)
            assert_allclose(client.run(*feeds)[0], expected, atol=1e-5, strict=True)
        client.open(paths[1])
        row = sample((3,), "float32", 0)
        assert_array_equal(client.run(np.array(70, I32), row)[0], grown(70, row), strict=True)


def positive_parts(finish):
    """Each item holds the positive elements of one row."""
    b = ModelBuilder()
    rows = b.input((4, 3))

    def step(g, i, held, rows):
        row = op(g, "GATHER", rows, i)
        places = op(g, "WHERE", op(g, "GREATER", row, g.constant(0.0), dtype="bool"), dtype="int64")
        return [with_item(g, held, i, op(g, "GATHER", row, places))]

    (held,) = loop(b, b.constant(4), [(reserved(b, b.constant(4)), "variant")], [(rows, F32)], step)
    b.output(*finish(b, held))
    return b.build()


@pytest.mark.parametrize("reference", [False, True])
def test_items_may_differ_in_shape(reference):
    def finish(b, held):
        joined = flex(b, "TensorListConcat", [held], ["float32", "int64"])
        return [*joined, flex(b, "TensorListGetItem", [held, b.constant(2), b.constant(-1)])]

    model = Compiled(positive_parts(finish), reference=reference)
    for rows in (np.float32([[1, -1, 2], [-1, -1, -1], [3, 4, 5], [0, 0, 6]]), -np.ones((4, 3), F32)):
        joined, sizes, third = model.run([rows])
        assert_array_equal(joined, rows[rows > 0][:, None], strict=True)
        assert_array_equal(sizes, (rows > 0).sum(axis=1))
        assert_array_equal(third, rows[2][rows[2] > 0][:, None], strict=True)


def test_only_items_of_one_shape_can_be_stacked():
    model = Compiled(positive_parts(lambda b, held: [stacked(b, held)]))
    with pytest.raises(RuntimeError, match="the items of the list differ in shape"):
        model.run([np.float32([[1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0]])])
    even = np.float32([[1, 2, 0], [0, 3, 4], [5, 0, 6], [7, 8, 0]])
    assert_array_equal(model.run([even])[0], np.arange(1, 9, dtype=F32).reshape(4, 2, 1), strict=True)


@pytest.mark.parametrize("reference", [False, True])
def test_a_branch_may_append(reference):
    b = ModelBuilder()
    numbers, keep, skip = b.input((6,)), b.subgraph(), b.subgraph()
    keep.output(flex(keep, "TensorListPushBack", [keep.input((), "variant"), keep.input(())], "variant"))
    skip.output(skip.input((), "variant"))
    skip.input(())

    def step(g, i, held, numbers):
        number = op(g, "GATHER", numbers, i)
        operands = op(g, "GREATER", number, g.constant(0.0), dtype="bool"), held, number
        return [op(g, "IF", *operands, dtype="variant", then_subgraph_index=keep.index, else_subgraph_index=skip.index)]

    empty = flex(b, "EmptyTensorList", [b.constant(-1), b.constant(-1)], "variant", element_dtype=F32)
    b.output(stacked(b, *loop(b, b.constant(6), [(empty, "variant")], [(numbers, F32)], step)))
    model = Compiled(b.build(), reference=reference)
    for values in ([1, -2, 3, 4, -5, 6], [-1] * 6):
        assert model.run([np.float32(values)])[0].tolist() == [value for value in values if value > 0]


@pytest.mark.parametrize("has_limit", [True, False])
def test_a_backward_loop_pops_values_and_knows_the_shapes_that_were_pushed(has_limit):
    """As in training through time, where the popped shapes decide the axes of a sum."""
    b = ModelBuilder()
    steps = b.input((4, 2, 3))
    count = extent(b, steps, 0)
    limit = count if has_limit else b.constant(-1)
    lists = [flex(b, "EmptyTensorList", [b.constant(-1), limit], "variant", element_dtype=each) for each in (F32, I32)]

    def forward(g, i, values, shapes, steps):
        step = op(g, "GATHER", steps, i)
        pushed = (values, step), (shapes, op(g, "SHAPE", step, dtype="int32", out_type="INT32"))
        return [flex(g, "TensorListPushBack", list(pair), "variant") for pair in pushed]

    def backward(g, i, values, shapes, total):
        values, step = flex(g, "TensorListPopBack", [values, g.constant(-1)], ["variant", "float32"])
        shapes, shape = flex(g, "TensorListPopBack", [shapes, g.constant(-1)], ["variant", "int32"])
        _, axes = flex(g, "BroadcastGradientArgs", [shape, g.constant([3])], ["int32", "int32"])
        return values, shapes, op(g, "ADD", op(g, "ADD", total, total), op(g, "SUM", step, axes))

    lists = loop(b, count, [(each, "variant") for each in lists], [(steps, F32)], forward)
    carried = [*((each, "variant") for each in lists), (b.constant(np.zeros(3, F32)), F32)]
    b.output(loop(b, count, carried, [], backward)[2])
    model = Compiled(b.build(), Request(shapes=((4, 2, 3),), dynamic=((0, 1),)))
    for shape in [(4, 2, 3), (6, 5, 3)]:
        feed = sample(shape, "float32", 0)
        assert_allclose(model.run([feed])[0], 2.0 ** np.arange(len(feed)) @ feed.sum(axis=1), atol=1e-4)
    assert model.numpy_operators == []


def test_a_gradient_s_branch_gets_what_its_forward_branch_kept():
    b = ModelBuilder()
    flag, x = b.input((), "bool"), b.input((3,))
    keep, forget, use, ignore = (b.subgraph() for _ in range(4))
    kept = keep.input((3,))
    keep.output(
        flex(
            keep,
            "OptionalFromValue",
            [op(keep, "NEG", kept), op(keep, "SHAPE", kept, dtype="int32", out_type="INT32")],
            "variant",
        )
    )
    forget.input((3,))
    forget.output(flex(forget, "OptionalNone", [], "variant"))
    negated, shape = flex(use, "OptionalGetValue", [use.input((), "variant")], ["float32", "int32"])
    use.output(
        op(use, "SUM", negated, flex(use, "BroadcastGradientArgs", [shape, use.constant([1])], ["int32"] * 2)[1])
    )
    ignore.input((), "variant")
    ignore.output(ignore.constant(7.0))
    optional = op(b, "IF", flag, x, dtype="variant", then_subgraph_index=keep.index, else_subgraph_index=forget.index)
    for held in (optional, flex(b, "ZerosLike", [optional], "variant")):
        b.output(op(b, "IF", flag, held, then_subgraph_index=use.index, else_subgraph_index=ignore.index))
    model = Compiled(b.build())
    assert [model.run([np.array(taken), np.float32([1, 2, 3])]) for taken in (True, False)] == [[-6, 0], [7, 7]]


@pytest.mark.parametrize("other", ["itself", "transposed", "first row", "partner"])
def test_a_carried_tensor_is_only_overwritten_once_it_has_been_read(other):
    b, start = ModelBuilder(), sample((37, 37), "float32", 0)

    def step(g, i, x, y):
        added = {
            "transposed": lambda: op(g, "TRANSPOSE", x, g.constant([1, 0])),
            "first row": lambda: op(g, "SLICE", x, g.constant([0, 0]), g.constant([1, 37])),
        }.get(other, lambda: x)()
        return op(g, "ADD", x, added), op(g, "SUB", y, x if other == "partner" else y)

    given = b.input(start.shape)
    b.output(*loop(b, b.constant(3), [(given, F32), (given, F32)], [], step))
    x = y = start
    for _ in range(3):
        x, y = x + {"transposed": x.T, "first row": x[:1]}.get(other, x), y - (x if other == "partner" else y)
    assert_array_equal(Compiled(b.build()).run([start]), [x, y])


def test_an_item_that_was_read_keeps_its_value_when_it_is_overwritten():
    b = ModelBuilder()
    rows = flex(b, "TensorListFromTensor", [b.input((1, 3)), b.constant(-1)], "variant")

    def step(g, i, held, total):
        before = stacked(g, held)
        held = with_item(
            g, held, op(g, "MUL", i, g.constant(0), dtype="int32"), op(g, "RESHAPE", total, g.constant([3]))
        )
        return held, op(g, "ADD", total, before)

    _, total = loop(b, b.constant(5), [(rows, "variant"), (b.constant(np.ones((1, 3), F32)), F32)], [], step)
    b.output(total)
    assert Compiled(b.build()).run([np.float32([[0, 1, 2]])])[0].tolist() == [[8, 13, 18]]


def test_what_was_popped_does_not_come_back():
    b = ModelBuilder()
    held = flex(b, "TensorListFromTensor", [b.input((3,)), b.constant(-1)], "variant")
    for _ in range(2):
        held, _ = flex(b, "TensorListPopBack", [held, b.constant(-1)], ["variant", "float32"])
    index = b.input((), "int32")
    b.output(stacked(b, with_item(b, held, index, b.constant(9.0), grows=True)))
    b.output(flex(b, "TensorListGetItem", [held, b.input((), "int32"), b.constant(-1)]))
    model = Compiled(b.build())
    assert model.run([np.float32([1, 2, 3]), np.int32(3), np.int32(0)])[0].tolist() == [1, 0, 0, 9]
    with pytest.raises(RuntimeError, match="index out of bounds"):
        model.run([np.float32([1, 2, 3]), np.int32(3), np.int32(1)])


@pytest.mark.parametrize(
    "use, message",
    [
        (lambda b, held: op(b, "NEG", held), "has type variant"),
        (lambda b, held: op(b, "SHAPE", held, dtype="int32"), "input 0 is a list, expected a tensor"),
        (lambda b, held: flex(b, "Relu", [held]), "input 0 is a list, expected a tensor"),
        (lambda b, held: flex(b, "TensorListLength", [b.constant(1)], "int32"), "input 0 is no list"),
        (lambda b, held: stacked(b, held), "the shape of the items of a blank list is not known"),
        (lambda b, held: stacked(b, with_item(b, held, b.constant(0), b.constant(1))), "holds float32 and int32"),
        (lambda b, held: held, "has type VARIANT"),
    ],
)
def test_a_misused_list_is_refused(use, message):
    b = ModelBuilder()
    b.output(use(b, reserved(b, b.constant(2))))
    with pytest.raises(RuntimeError, match=message):
        Interpreter(model_content=b.build()).allocate_tensors()


@pytest.mark.parametrize("reference", [False, True])
def test_the_rows_of_a_ragged_tensor_are_mapped(reference):
    """Each row is written twice over."""
    b = ModelBuilder()
    splits, values = b.input((4,), "int64"), b.input((5,))
    rows = b.tensor((1,), "variant")
    options = flex_options("RaggedTensorToVariant", batched_input=True)
    b.custom_op("FlexRaggedTensorToVariant", [splits, values], [rows], options)

    def step(g, i, held, rows):
        row = flex(g, "RaggedTensorFromVariant", [flex(g, "GatherV2", [rows, i, g.constant(0)], "variant")])
        twice = flex(g, "RaggedTensorToVariant", [op(g, "CONCATENATION", row, row)], "variant")
        return [with_item(g, held, i, twice)]

    count = extent(b, rows, 0)
    (held,) = loop(b, count, [(reserved(b, count, dtype=VARIANT), "variant")], [(rows, "variant")], step)
    held = flex(b, "TensorListStack", [held, b.constant(-1)], "variant", element_dtype=VARIANT)
    b.output(*flex(b, "RaggedTensorFromVariant", [held], ["int64", "float32"], output_ragged_rank=1))
    results = Compiled(b.build(), reference=reference).run([np.int64([0, 2, 2, 5]), np.float32([1, 2, 3, 4, 5])])
    assert [result.tolist() for result in results] == [[0, 4, 4, 10], [1, 2, 1, 2, 3, 4, 5, 3, 4, 5]]


def gradient_of_items(b, lengths, items):
    """As for `TensorArray.split`: a list for the gradient of each item that was read, and their sum."""
    count = b.constant(len(lengths))
    lists = [with_item(b, reserved(b, count), b.constant(i), b.input((lengths[i], 2))) for i in items]
    return flex(b, "AddN", lists, "variant"), [sample((lengths[i], 2), "float32", i) for i in items]


@pytest.mark.parametrize("lengths", [[1, 2, 3], [2, 2, 0, 3], [2, 2, 2]])
@pytest.mark.parametrize("items", [[1], [1, 0], [0, 1, 1]])
def test_items_that_were_never_written_have_the_shape_that_their_reader_states(lengths, items):
    b = ModelBuilder()
    held, feeds = gradient_of_items(b, lengths, items)
    operands = [held, b.constant([-1, 2]), b.constant(np.int64(lengths))]
    b.output(*flex(b, "TensorListConcatV2", operands, ["float32", "int64"]))
    b.output(flex(b, "TensorListGetItem", [held, b.constant(2), b.constant([lengths[2], 2])]))
    wanted = [np.zeros((length, 2), F32) for length in lengths]
    for item, feed in zip(items, feeds, strict=True):
        wanted[item] += feed
    joined, extents, unwritten = Compiled(b.build()).run(feeds)
    assert_allclose(joined, np.concatenate(wanted), strict=True)
    assert (extents.tolist(), unwritten.tolist()) == (lengths, wanted[2].tolist())


def test_a_written_item_of_zeros_keeps_its_own_shape():
    b = ModelBuilder()
    held, feeds = gradient_of_items(b, [2, 3, 1], [0, 1])
    b.output(flex(b, "TensorListGetItem", [held, b.constant(0), b.constant(-1)]))
    assert Compiled(b.build()).run([feed * 0 for feed in feeds])[0].shape == (2, 2)


def test_a_loop_does_not_keep_track_of_what_was_written_unless_that_is_asked():
    (repeated,) = (node for node in Compiled(rnn()).entry.graph.nodes if isinstance(node.op, While))
    assert [value.rank for value in repeated.outputs] == [0, 3, 2]


@pytest.mark.parametrize("is_summed", [False, True])
def test_the_axes_of_a_broadcast_may_depend_on_data(is_summed):
    b = ModelBuilder()
    shapes, gradient = [b.input((3,), "int32") for _ in range(2)], b.input((4, 3, 2))
    axes = flex(b, "BroadcastGradientArgs", shapes, ["int32", "int32"])
    b.output(op(b, "RESHAPE", op(b, "SUM", gradient, axes[0]), shapes[0]), *axes * (not is_summed))
    model, x = Compiled(b.build()), sample((4, 3, 2), "float32", 1)
    for shape in ([4, 3, 2], [1, 3, 2], [4, 1, 1], [1, 1, 1]):
        repeated = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
        total, *listed = model.run([np.int32(shape), np.int32([4, 3, 2]), x])
        assert_allclose(total, x.sum(repeated, keepdims=True), atol=1e-5, strict=True)
        assert list(map(tuple, listed)) == [repeated, ()] * (not is_summed)
