"""Models past a limit are refused, and absurd ones within the limits compile, under a cap on memory and CPU time."""

import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest

from iree_core.compiler import limits
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from tests.support.builder import Const, ModelBuilder, Out, single_op
from tests.support.modules import Compiled
from tests.support.systems import LINUX, only_on_linux
from tflite_shim import Interpreter
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
needs_cap = only_on_linux("a limit on address space that it enforces")

EXTRA_BYTES = 1 << 30
CPU_SECONDS = 60  # Far above what any case needs, even under an emulator, and far below what a blow-up takes.
HUGE = 2**31 - 1
IMAGE = np.arange(32, dtype=np.float32).reshape(1, 4, 4, 2)
FLOATS = Out("float32", shape=())


def capped(function):
    """What `function` returns, or the message of what it raises, on Linux in a child process with the caps."""

    def outcome():
        try:
            return function()
        except (ValueError, RuntimeError) as error:
            return str(error)

    if not LINUX:
        return outcome()
    import resource

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + EXTRA_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
        sender.send(outcome())

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    finally:
        process.join()


def allocated(data):
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    return interpreter


def infer(interpreter, *feeds):
    for details, feed in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(details["index"], feed)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def negation(shape, dtype="float32"):
    b = ModelBuilder()
    b.output(b.op("NEG", [b.input(shape, dtype)], b.tensor(shape, dtype)))
    return b.build()


def nested_calls(depth, calls_per_level):
    b = ModelBuilder()
    graphs = [b, *(b.subgraph() for _ in range(depth))]
    for g, callee in zip(graphs, [*graphs[1:], None], strict=True):
        x = g.input((2,))
        for _ in range(calls_per_level if callee else 0):
            options = {"then_subgraph_index": callee.index, "else_subgraph_index": callee.index}
            x = g.op("IF", [g.constant(True), x], g.tensor((2,)), **options)
        g.output(x)
    return b.build()


def many_large_tensors():
    b = ModelBuilder()
    x = b.input((1, 1))
    tiles = [b.op("TILE", [x, b.constant([2**15, 2**15 - i])], b.tensor()) for i in range(5)]
    sums = [b.op("CUMSUM", [tile, b.constant(0)], b.tensor()) for tile in tiles]
    b.output(*(b.op("SUM", [y, b.constant([0, 1])], b.tensor()) for y in sums))
    return b.build()


def operator(name, *operands, **options):
    return single_op(name, [x if isinstance(x, np.ndarray) else Const(x) for x in operands], FLOATS, **options)[0]


def convolution(name, filter_shape, **options):
    defaults = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    return operator(name, IMAGE, np.ones(filter_shape).tolist(), [0.0, 0.0], **{**defaults, **options})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: negation((1,) * (limits.MAX_RANK + 1)), "more than 16 dimensions"),
        (lambda: negation((2**16, 2**15)), "more than 2147483647 elements"),
        (lambda: negation((0, 2**16, 2**16)), "more than 2147483647 elements"),
        (lambda: operator("TILE", IMAGE, [1, HUGE, HUGE, 1]), "more than 2147483647 elements"),
        (lambda: operator("PAD", IMAGE, [[0, 0], [HUGE, HUGE], [0, 0], [0, 0]]), "more than 2147483647 elements"),
        (lambda: operator("RESIZE_BILINEAR", IMAGE, [2**16, 2**16]), "more than 2147483647 elements"),
        (lambda: convolution("CONV_2D", (2, 3, 3, 2), dilation_h_factor=HUGE), "dilated filter size"),
        (many_large_tensors, f"the limit is {limits.MAX_BUFFER_BYTES}"),
        (lambda: nested_calls(limits.MAX_NESTING + 1, 1), "nest deeper than 16"),
        (lambda: nested_calls(12, 10), f"more than {limits.MAX_NODES} nodes"),
    ],
)
def test_a_model_past_a_limit_is_refused(build, message):
    data = build()
    assert message in capped(lambda: allocated(data) and "accepted")


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("factor", [200, 50_000, 2**30 - 1])
def test_huge_dilations_leave_the_middle_tap(name, factor):
    filter_shape = (2, 3, 3, 2) if name == "CONV_2D" else (1, 3, 3, 2)
    data = convolution(name, filter_shape, dilation_h_factor=factor, dilation_w_factor=factor)
    expected = IMAGE.sum(axis=3, keepdims=True).repeat(2, axis=3) if name == "CONV_2D" else IMAGE
    np.testing.assert_array_equal(capped(lambda: infer(allocated(data), IMAGE)), expected)


@pytest.mark.parametrize("stride", [50_000, HUGE])
def test_huge_strides_leave_the_first_pixel(stride):
    data = convolution("CONV_2D", (2, 1, 1, 2), stride_h=stride, stride_w=stride)
    assert capped(lambda: infer(allocated(data), IMAGE)).tolist() == [[[[1, 1]]]]


@pytest.mark.parametrize(("name", "expected"), [("MAX_POOL_2D", [30, 31]), ("AVERAGE_POOL_2D", [15, 16])])
def test_huge_pools_cover_the_image(name, expected):
    data = operator(name, IMAGE, padding="SAME", stride_h=1, stride_w=1, filter_height=HUGE, filter_width=HUGE)
    np.testing.assert_allclose(capped(lambda: infer(allocated(data), IMAGE)), np.broadcast_to(expected, IMAGE.shape))


def test_a_constant_too_large_to_fold_is_left_for_run_time():
    b = ModelBuilder()
    filled = b.op("FILL", [b.constant([2**15, 2**15]), b.constant(1.0)], b.tensor())
    b.output(b.op("SHAPE", [filled], b.tensor((2,), "int32"), out_type="int32"))
    data = b.build()
    assert capped(lambda: infer(allocated(data))).tolist() == [2**15, 2**15]


@pytest.mark.parametrize("elements", [pytest.param(2**29, marks=needs_cap), 2**31])
def test_a_refused_size_leaves_the_interpreter_usable(elements):
    def scenario():
        interpreter = allocated(negation((1, 2)))
        interpreter.resize_tensor_input(0, (elements // 2, 2))
        with pytest.raises((MemoryError, RuntimeError), match=r"cannot allocate|more than"):
            interpreter.allocate_tensors()
        interpreter.resize_tensor_input(0, (3, 2))
        interpreter.allocate_tensors()
        return infer(interpreter, np.ones((3, 2), np.float32))

    assert capped(scenario).tolist() == [[-1, -1]] * 3


@needs_cap
def test_a_failed_allocation_during_invoke_leaves_the_interpreter_usable():
    data = operator("FILL", np.array([1], np.int32), 7.0)

    def scenario():
        interpreter = allocated(data)
        with pytest.raises((MemoryError, RuntimeError), match="cannot allocate"):
            infer(interpreter, np.array([2**30], np.int32))
        return infer(interpreter, np.array([3], np.int32))

    assert capped(scenario).tolist() == [7, 7, 7]


def resized(data, shape):
    """An interpreter whose module is symbolic in the axes that change."""
    interpreter = allocated(data)
    interpreter.resize_tensor_input(0, shape)
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize("factor", [None, 2**20 + 1])
def test_shape_arithmetic_that_overflows_wraps_around(factor):
    b = ModelBuilder()
    size, expected = b.op("SHAPE", [b.input((1,))], b.tensor((1,), "int32"), out_type="int32"), np.array([3], np.int32)
    for _ in range(40):
        size = b.op("MUL", [size, b.constant([factor]) if factor else size], b.tensor((1,), "int32"))
        expected = expected * (np.int32(factor) if factor else expected)
    b.output(size)
    data = b.build()
    assert capped(lambda: infer(resized(data, (3,)), np.zeros(3, np.float32))) == expected


def test_many_padded_symbolic_axes_are_not_multiplied_out():
    data = operator("PAD", np.ones((1,) * 13, np.float32), [[1, 0]] * 13)
    feed = np.ones((0,) * 13, np.float32)
    assert capped(lambda: infer(resized(data, feed.shape), feed).ravel().tolist()) == [0]


def test_a_symbolic_size_beyond_64_bits_is_refused():
    b = ModelBuilder()
    x = b.input((0,), signature=(-1,))
    for _ in range(3):
        x = b.op("TILE", [x, b.constant([2**30])], b.tensor())
    b.output(x)
    with pytest.raises(CompileError, match="does not fit 64 bits"):
        Compiled(b.build(), Request(dynamic=((0,),)))


def test_layers_with_the_same_weights_hold_one_packed_copy():
    b = ModelBuilder()
    x, weights = b.input((1, 64)), b.constant(np.eye(64, dtype=np.float32))
    for _ in range(5):
        x = b.op("FULLY_CONNECTED", [x, weights, None], b.tensor())
    b.output(x)
    (segment,) = plan(import_entry(read_model(b.build()), Request()), Target.host()).steps
    constants = [view.storage.contents.key for command in segment.commands for view in command.reads[1:]]
    assert len(constants) == 5 and len(set(constants)) == 1
