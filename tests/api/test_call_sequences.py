"""Seeded random sequences of calls, made on LiteRT and on us side by side."""

# ruff: noqa: B023 (Each lambda is called at once.)

import os
import random

import numpy as np
import pytest
from ai_edge_litert import compiled_model as their_compiled_model
from ai_edge_litert import interpreter as their_interpreter
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter
from tflite_shim import compiled_model as our_compiled_model

SEEDS = range(*map(int, os.environ.get("CALL_SEQUENCES", "0:3").split(":")))
LARGE = 70_000  # Rows of a result that a runner hands over, and of an input that trades buffers.


def three_signatures():
    """All take rows of 4. "add" adds their sum to a variable, "scale" reads it, and "pair" has two of everything."""
    b = ModelBuilder()
    add, scale, initializer = b.subgraph(), b.subgraph(), b.subgraph()

    def rows(make, name):
        return make((1, 4), signature=(-1, 4), name=name)

    def handle(graph):
        return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), container="", shared_name="total")

    def total(graph):
        graph.op("CALL_ONCE", [], [], init_subgraph_index=initializer.index)
        return graph.op("READ_VARIABLE", [handle(graph)], graph.tensor((4,)))

    initializer.op("ASSIGN_VARIABLE", [handle(initializer), initializer.constant(sample(4))], [])
    x, y = rows(b.input, "x"), rows(b.input, "y")
    difference = b.op("SUB", [x, y], rows(b.tensor, "difference"))
    b.output(
        b.op("NEG", [difference], rows(b.tensor, "negated")),
        b.op("REDUCE_MAX", [x, b.constant([0])], b.tensor((4,), name="top")),
    )
    b.signature("pair")
    top = add.op("REDUCE_MAX", [rows(add.input, "x"), add.constant([0])], add.tensor((4,)))
    new = add.op("ADD", [total(add), top], add.tensor((4,)))
    add.op("ASSIGN_VARIABLE", [handle(add), new], [])
    add.output(add.op("NEG", [new], add.tensor((4,), name="total")))
    add.signature("add")
    scale.output(scale.op("MUL", [rows(scale.input, "x"), total(scale)], rows(scale.tensor, "scaled")))
    scale.signature("scale")
    return b.build()


def running_sums():
    """A variable tensor of state, and a sequence of open length."""
    b, identity = ModelBuilder(), np.eye(4, dtype=np.float32)
    x, y = (make((1, 1, 4), signature=(1, -1, 4), name=name) for make, name in [(b.input, "x"), (b.tensor, "y")])
    operands = [x, b.constant(identity), b.constant(identity), b.constant(np.zeros(4, "f4")), b.variable((1, 4))]
    b.output(b.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, y))
    b.signature()
    return b.build()


def fixed_pair():
    b = ModelBuilder()
    b.output(b.op("SUB", [b.input((2, 4), name="x"), b.input((2, 4), name="y")], b.tensor((2, 4), name="z")))
    b.signature()
    return b.build()


def rows_of(*counts):
    return [(count, 4) for count in counts]


# Each model, and shapes for its inputs. The last two suit few models or none.
SUBJECTS = {
    "dense": (models.dense, [*rows_of(1, 2, 3, 9), (4, 2), (2, 2, 4)]),
    "signatures": (three_signatures, [*rows_of(1, 2, 3, 9), (2, 5), (4, 2)]),
    "state": (running_sums, [(1, 1, 4), (1, 2, 4), (1, 7, 4), (1, 2, 5), (2, 2, 4)]),
    "fixed": (fixed_pair, [*rows_of(2, 2, 2, 1, 3), (4, 2), (2, 2, 2)]),
}


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except (RuntimeError, ValueError) as error:
        return f"refused with {'ValueError' if isinstance(error, ValueError) else 'RuntimeError'}"


def agreed(action, sides, history):
    """What `action` gives on both sides."""
    ours, theirs = (outcome(action, side) for side in sides)
    np.testing.assert_equal(ours, theirs, err_msg="\n".join(map(str, history[-12:])))
    return ours


class CompiledSide:
    """A model and its buffers. These come from a second model, so that they can have any shape."""

    def __init__(self, api, content):
        options = api.Options(cpu_options=api.CpuOptions(kernel_mode=api.CpuKernelMode.BUILTIN))
        self.model, self._api, self._buffers = api.CompiledModel.from_buffer(content, options=options), api, {}

    def buffer(self, role, shape):
        if (role, shape) not in self._buffers:
            b = ModelBuilder()
            b.output(b.op("NEG", [b.input(shape)], b.tensor(shape)))
            (self._buffers[role, shape],) = self._api.CompiledModel.from_buffer(b.build()).create_input_buffers(0)
        return self._buffers[role, shape]

    def destroy(self, role, shape):
        self.buffer(role, shape).destroy()
        del self._buffers[role, shape]

    def run(self, number, values, room, by_name):
        signature = self.model.get_signature_by_index(number)
        inputs = {name: self.buffer(name, x.shape) for name, x in zip(signature["inputs"], values, strict=True)}
        outputs = {name: self.buffer(name, (room,)) for name in signature["outputs"]}
        for buffer, value in zip([*inputs.values(), *outputs.values()], [*values, *[sample(room)] * 2], strict=False):
            buffer.write(value)
        if by_name:
            self.model.run_by_name(signature["key"], inputs, outputs)
        else:
            self.model.run_by_index(number, list(inputs.values()), list(outputs.values()))
        return [buffer.read(room, np.float32) for buffer in outputs.values()]

    def new_input_details(self, number):
        buffers, key = self.model.create_input_buffers(number), self.model.get_signature_by_index(number)["key"]
        needs = [self.model.get_input_buffer_requirements(position, number) for position in range(len(buffers))]
        return [buffer.get_tensor_details() for buffer in buffers], needs, self.model.get_input_tensor_details(key)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("subject", ["dense", "signatures", "fixed"])  # LiteRT's takes no variable tensors.
def test_a_compiled_model_with_buffers_of_right_and_wrong_shapes(subject, seed):
    (make, shapes), rng, history = SUBJECTS[subject], random.Random(seed), []
    sides = [CompiledSide(api, make()) for api in (our_compiled_model, their_compiled_model)]
    results = []
    for step in range(80):
        number = rng.randrange(sides[0].model.get_num_signatures())
        names, shape = sides[0].model.get_signature_by_index(number)["inputs"], rng.choice(shapes)
        kind = rng.choice(["resize", "destroy", "new buffers", *["run"] * 5])
        history.append((kind, number, shape))
        if kind == "resize":
            for position in range(len(names)):
                agreed(lambda side: side.model.resize_input_tensor(position, shape, number), sides, history)
        elif kind == "destroy":
            agreed(lambda side: side.destroy(names[0], shape), sides, history)
        elif kind == "new buffers":
            agreed(lambda side: side.new_input_details(number), sides, history)
        else:
            for repeat in range(rng.choice([1, 3])):
                values = [sample(*shape, seed=1000 * repeat + 2 * step + i) for i in range(len(names))]
                by_name = rng.random() < 0.5
                results.append(agreed(lambda side: side.run(number, values, 64, by_name), sides, history))
    assert {isinstance(result, str) for result in results} == {False, True}


def described(details):
    return [(each["index"], each["shape"].tolist(), each["shape_signature"].tolist()) for each in details]


def through_main(interpreter, values):
    models.resize_and_invoke(interpreter, values)
    return main_outputs(interpreter)


def main_outputs(interpreter):
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("subject", SUBJECTS)
def test_signature_runners_mixed_with_the_main_graph(subject, seed):
    (make, shapes), rng, history = SUBJECTS[subject], random.Random(seed), []
    shapes = [*shapes, *rows_of(LARGE, 2 * LARGE)] if len(shapes[0]) == 2 else shapes
    resolver = their_interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    theirs = their_interpreter.Interpreter(
        model_content=make(), experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True
    )
    sides = Interpreter(model_content=make()), theirs
    signatures, sources = theirs.get_signature_list(), [details["index"] for details in theirs.get_input_details()]
    main_key = next(key for key in signatures if key in ("pair", "serving_default"))
    has_run, kept = False, []  # Until then, LiteRT's tensors hold anything.
    for step in range(100):
        kind = rng.choice(["runner", "runner", "runner", "main", "set", "view", "invoke", "allocate", "resize", "read"])
        key, shape = rng.choice(list(signatures)), rng.choice(shapes)
        present = tuple(theirs.get_input_details()[0]["shape"].tolist())
        history.append((kind, key, shape))
        if kind == "runner":
            values = {name: sample(*shape, seed=2 * step + i) for i, name in enumerate(signatures[key]["inputs"])}
            result = agreed(lambda side: side.get_signature_runner(key)(**values), sides, history)
            has_run = isinstance(result, dict) if key == main_key else has_run
            kept = [
                *kept[-2:],
                *[(each, each.copy()) for each in (result.values() if isinstance(result, dict) else ())],
            ]
            agreed(lambda side: described(side.get_signature_runner(key).get_input_details().values()), sides, history)
        elif kind == "main":
            values = [sample(*shape, seed=2 * step + i) for i in range(len(sources))]
            has_run = isinstance(agreed(lambda side: through_main(side, values), sides, history), list)
        elif kind == "resize":
            agreed(lambda side: side.resize_tensor_input(sources[0], shape), sides, history)
            if has_run:
                agreed(main_outputs, sides, history)
            has_run = has_run and shape == present
        elif not has_run:
            continue
        elif kind == "set":
            value = sample(*rng.choice([present, present, shape]), seed=step)
            agreed(lambda side: side.set_tensor(sources[0], value), sides, history)
        elif kind == "view":
            agreed(lambda side: side.tensor(sources[0])().fill(step), sides, history)
        elif kind == "read":
            agreed(lambda side: [main_outputs(side), *map(side.get_tensor, sources)], sides, history)
            agreed(lambda side: described(side.get_output_details()), sides, history)
        else:
            agreed(lambda side: side.invoke() if kind == "invoke" else side.allocate_tensors(), sides, history)
        for result, as_returned in kept:
            assert_array_equal(result, as_returned)
