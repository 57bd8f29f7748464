import numpy as np
import pytest

from iree_core.compiler import limits
from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ir.printer import format_graph
from tests.support.builder import ModelBuilder
from tests.support.differential import check
from tests.support.modules import Compiled
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


def imported(b, **request):
    return import_entry(read_model(b.build()), Request(**request))


def test_all_unsupported_operators_are_listed_at_once():
    b = ModelBuilder()
    x = b.input((2,))
    for name in ("Mystery", "FlexDet", "ADD", "Mystery"):
        x = b.custom_op(name, [x], b.tensor((2,)))
    b.output(x)
    with pytest.raises(CompileError) as raised:
        imported(b)
    assert str(raised.value).splitlines()[1:] == [
        "Encountered unresolved custom op: Mystery.",
        "Select TensorFlow op(s) are not built in: FlexDet.",
        "Encountered unresolved custom op: ADD.",
        "A custom or Flex operator can be written in Python: see tflite_shim.register_operator.",
    ]


def test_an_operand_that_nothing_writes_is_refused():
    b = ModelBuilder()
    b.output(b.op("NEG", [b.tensor((2,))], b.tensor((2,))))
    with pytest.raises(CompileError, match=r"Input tensor 0 lacks data.*Node number 0 \(NEG\)"):
        imported(b)


@pytest.mark.parametrize("shape", [(1,) * (limits.MAX_RANK + 1), (1 << 16, 1 << 16), (0, 1 << 16, 1 << 16)])
def test_a_tensor_past_the_limits_is_refused(shape):
    b = ModelBuilder()
    b.output(b.input((1,)))
    with pytest.raises(CompileError, match="has more than"):
        imported(b, shapes=(shape,))


def test_an_output_may_be_an_input_a_constant_or_repeated():
    b = ModelBuilder()
    x = b.input((3,))
    y = b.op("NEG", [x], b.tensor((3,)))
    b.output(x, b.constant([1, 2]), y, y, b.constant(np.array([b"a", b"\0b"], object)))
    results = Compiled(b.build()).run([np.float32([1, 2, 3])])
    assert [r.tolist() for r in results] == [[1, 2, 3], [1, 2], [-1, -2, -3], [-1, -2, -3], [b"a", b"\0b"]]


def test_constants_and_shape_arithmetic_cost_nothing_at_invoke():
    b = ModelBuilder()
    x = b.input((2, 3, 4))
    shape = b.op("SHAPE", [x], b.tensor((3,), "int32"), out_type="INT32")
    rows = b.op("GATHER", [shape, b.constant([0])], b.tensor((1,), "int32"))
    columns = b.op("MUL", [b.constant([3]), b.constant([4])], b.tensor((1,), "int32"))
    b.output(b.op("RESHAPE", [x, b.op("CONCATENATION", [rows, columns], b.tensor((2,), "int32"))], b.tensor((2, 12))))
    model = check(b.build(), *([np.ones((n, 3, 4), np.float32)] for n in (2, 5)))
    assert format_graph(model.entry.graph).splitlines() == [
        "graph(%0: float32[in0.0, 3, 4]):",
        "  %1: float32[in0.0, 12] = Reshape(shape=(in0.0, 12)) %0  # RESHAPE 4",
        "  return %1",
    ]


@pytest.mark.parametrize("name, chip", [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Vela"), ("DISPATCH_OP", "NPU")])
def test_a_file_for_an_accelerator_is_refused_as_such(name, chip):
    b = ModelBuilder()
    b.output(b.custom_op(name, [b.input((2,))], b.tensor((2,)), bytes(16)))
    with pytest.raises(CompileError, match=f"(?s)custom op: {name}.*{chip}.*original .tflite file") as raised:
        imported(b)
    assert "register_operator" not in str(raised.value)
