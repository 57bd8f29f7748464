"""Variables that have no value when they are read."""

import pickle

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.export_models import run
from tests.support.flex import flex, flex_variable
from tflite_shim import Interpreter

ONES = np.ones(2, np.float32)
either_kind = pytest.mark.parametrize("is_flex", [False, True])


def handle(g, is_flex):
    return flex_variable(g, "w", [2]) if is_flex else g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="w")


def add_reader(g, is_flex):
    held = handle(g, is_flex)
    value = flex(g, "ReadVariableOp", [held]) if is_flex else g.op("READ_VARIABLE", [held], g.tensor((2,)))
    g.output(g.op("ADD", [g.input((2,), name="x"), value], g.tensor((2,), name="y")))


def reader_and_writer(is_flex):
    b = ModelBuilder()
    add_reader(b, is_flex)
    b.signature("read")
    g = b.subgraph()
    operands = [handle(g, is_flex), g.input((2,), name="x")]
    flex(g, "AssignVariableOp", operands, []) if is_flex else g.op("ASSIGN_VARIABLE", operands, [])
    g.output(operands[1])
    g.signature("write")
    return Interpreter(model_content=b.build())


@either_kind
def test_a_variable_that_nothing_assigns_is_refused(is_flex):
    b = ModelBuilder()
    add_reader(b, is_flex)
    with pytest.raises(RuntimeError, match=r"variable 'w', which nothing in the file ever assigns.*Keras 3"):
        run(Interpreter(model_content=b.build()), ONES)


@either_kind
def test_a_variable_can_only_be_read_once_it_has_been_assigned(is_flex):
    interpreter = reader_and_writer(is_flex)
    read, write = map(interpreter.get_signature_runner, ("read", "write"))
    for value in (0, 3):
        for _ in range(2):
            with pytest.raises(RuntimeError, match="'w' is read before it is assigned"):
                read(x=ONES)
        write(x=ONES * value)
        for each in (read, read, pickle.loads(pickle.dumps(read))):
            assert each(x=ONES)["y"].tolist() == [value + 1] * 2
        interpreter.reset_all_variables()
