"""Small models for tests of the interpreter, each with one feature."""

from functools import cache

import numpy as np

from tests.support.builder import ModelBuilder

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
X, HIDDEN, SQUARED, Y, CONSTANT = range(5)  # The tensors of `dense`.


def sample(*shape, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32)


def resize_and_invoke(interpreter, values):
    indices = [details["index"] for details in interpreter.get_input_details()]
    for index, value in zip(indices, values, strict=True):
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in zip(indices, values, strict=True):
        interpreter.set_tensor(index, value)
    interpreter.invoke()


def run(interpreter, *values):
    """Resizes, feeds and invokes. Gives the first output."""
    resize_and_invoke(interpreter, values)
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def dense_result(x, weights=WEIGHTS):
    return -np.square(x @ weights.T)


def dense(weights=WEIGHTS):
    """y = -(x @ weights.T) ** 2, with a dynamic batch and a signature."""
    b, (units, depth) = ModelBuilder(), weights.shape
    x = b.input((1, depth), signature=(-1, depth), name="x")
    hidden, squared, y = (b.tensor((1, units), signature=(-1, units), name=n) for n in ("hidden", "squared", "y"))
    b.op("FULLY_CONNECTED", [x, b.constant(weights, name="weights"), None], hidden)
    b.op("SQUARE", [hidden], squared)
    b.output(b.op("NEG", [squared], y))
    b.signature()
    return b.build()


@cache
def binary(name="ADD", shape=(2, 3), dtype="float32"):
    b = ModelBuilder()
    b.output(b.op(name, [b.input(shape, dtype), b.input(shape, dtype)], b.tensor(shape, dtype)))
    return b.build()


@cache
def reshaped(target, shape=(1, 2, 2)):
    """y = (-x).reshape(target) ** 2."""
    b = ModelBuilder()
    negated = b.op("NEG", [b.input(shape)], b.tensor(shape))
    result = np.empty(shape).reshape(target).shape
    flat = b.op("RESHAPE", [negated, b.constant(list(target))], b.tensor(result))
    b.output(b.op("SQUARE", [flat], b.tensor(result)))
    return b.build()


@cache
def gather(dtype="float32"):
    """Tensors 0 and 1 are the table and the indices, and 2 the result."""
    b = ModelBuilder()
    b.output(b.op("GATHER", [b.input((3,), dtype), b.input((2,), "int32")], b.tensor((2,), dtype)))
    return b.build()


@cache
def where():
    b = ModelBuilder()
    b.output(b.op("WHERE", [b.input((4,), "bool")], b.tensor((1, 1), "int64", signature=(-1, 1))))
    return b.build()


@cache
def recurrent():
    """state = x + state. Tensors 0 to 2 are x, the state and the result."""
    b, identity = ModelBuilder(), np.eye(2, dtype=np.float32)
    x, state, y = b.input((1, 2)), b.variable((1, 2)), b.tensor((1, 2))
    b.output(b.op("RNN", [x, b.constant(identity), b.constant(identity), b.constant([0.0, 0.0]), state], y))
    return b.build()


@cache
def accumulator():
    """Signature "add" does total += -x and gives -total; "peek" gives total * x. The total starts as [10, 20].

    Tensors 0 to 3 are x, -x, the new total and the result.
    """
    b = ModelBuilder()
    initializer, peek = b.subgraph(), b.subgraph()

    def handle(graph):
        return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), container="", shared_name="total")

    initializer.op("ASSIGN_VARIABLE", [handle(initializer), initializer.constant([10.0, 20.0])], [])
    x, negated, total, y = b.input((2,), name="x"), b.tensor((2,)), b.tensor((2,)), b.tensor((2,), name="y")
    b.op("CALL_ONCE", [], [], init_subgraph_index=initializer.index)
    variable = handle(b)
    b.op("ADD", [b.op("READ_VARIABLE", [variable], b.tensor((2,))), b.op("NEG", [x], negated)], total)
    b.op("ASSIGN_VARIABLE", [variable, total], [])
    b.output(b.op("NEG", [total], y))
    b.signature("add")
    peek.op("CALL_ONCE", [], [], init_subgraph_index=initializer.index)
    held = peek.op("READ_VARIABLE", [handle(peek)], peek.tensor((2,)))
    peek.output(peek.op("MUL", [held, peek.input((2,), name="x")], peek.tensor((2,), name="total")))
    peek.signature("peek")
    return b.build()


@cache
def counting_loop():
    """while i < 10: i += step, which never ends if step is 0."""
    b = ModelBuilder()
    condition, body = b.subgraph(), b.subgraph()
    inputs, (i, _), (j, step) = ([g.input((1,), "int32"), g.input((1,), "int32")] for g in (b, condition, body))
    results = [b.tensor((1,), "int32"), b.tensor((1,), "int32")]
    b.output(*b.op("WHILE", inputs, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index))
    condition.output(condition.op("LESS", [i, condition.constant([10])], condition.tensor((1,), "bool")))
    body.output(body.op("ADD", [j, step], body.tensor((1,), "int32")), step)
    return b.build()


def custom(name, options=None, dtype="float32"):
    """y = -name(x), for a matrix x of any number of rows."""
    b = ModelBuilder()
    result = b.custom_op(name, [b.input((2, 3), signature=(-1, 3))], b.tensor((2, 3), dtype), options)
    b.output(b.op("NEG", [result], b.tensor((2, 3), dtype)))
    return b.build()
