"""Random models of many operators, with feeds of several shapes.

Each tensor knows its shape in every round of feeds, so only operators that suit all rounds are added. It also carries
a rough bound on how far rewriting may move it, which becomes the tolerance of an output. Rewrites keep integer
arithmetic exact, so that bound is 0 until a float has been rounded.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from tests.support.builder import ModelBuilder, pack, unpack

ROUNDS = 3
CHANNELS = (1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 32, 33, 48, 64, 70, 96)
EXTENTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 19, 28)
MOST_ELEMENTS = 150_000
FLOAT_ERROR = 1e-5
MOST_ERROR = 0.1  # Of a tensor's peak.
MOST_STEPS = 2  # Of a quantised tensor.
ZERO_POINTS = {"int8": 0, "uint8": 128}
HOSTILE = {"zeros": 0, "outliers": 3000, "NaNs": np.nan, "infinities": np.inf}


class Unsuitable(Exception):
    """The operator does not suit the tensors that were drawn."""


class Tensor(NamedTuple):
    index: int
    shapes: np.ndarray  # [round, axis]
    dtype: str
    quant: Any
    peak: float  # Roughly the largest magnitude.
    error: float = 0.0

    @property
    def rank(self):
        return self.shapes.shape[1]

    def fixed(self, axis):
        """An extent that is the same in all rounds."""
        need(len(set(self.shapes[:, axis])) == 1 and self.shapes[0, axis] > 0)
        return int(self.shapes[0, axis])


def need(condition):
    if not condition:
        raise Unsuitable


class Graph:
    """A subgraph that grows by one random operator at a time."""

    def __init__(self, rng, model, builder, operators):
        self.rng, self.model, self.b, self.operators = rng, model, builder, operators
        self.tensors = []
        self.inputs = []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def recent(self):
        """Mostly the last tensor, since rewrites look for chains."""
        return self.tensors[-1] if self.chance(0.7) else self.pick(self.tensors)

    def quant(self, dtype, peak):
        if dtype == "float32":
            return None
        return float(peak / 127 * self.rng.uniform(0.8, 1.2)), ZERO_POINTS[dtype] + int(self.rng.integers(-20, 20))

    def values(self, shape, dtype):
        if dtype == "float32":
            return self.rng.uniform(-1, 1, shape).astype(dtype)
        return (self.rng.integers(-128, 128, shape) + ZERO_POINTS[dtype]).astype(dtype)

    def input(self, shapes, dtype, quant=None, peak=1.0, error=0.0):
        quant = quant or self.quant(dtype, peak)
        self.inputs.append(Tensor(self.b.input(shapes[0], dtype, quant), shapes, dtype, quant, peak, error))
        return self.inputs[-1]

    def constant(self, shape, dtype, quant=None):
        quant = quant or self.quant(dtype, 1)
        index = self.b.constant(self.values(shape, dtype), quant=quant)
        return Tensor(index, np.tile(np.array(shape, int), (ROUNDS, 1)), dtype, quant, 1.0)

    def integers(self, values):
        return self.b.constant(np.array(values, np.int32))

    def keep(self, x):
        """Lets later operators use a step of an idiom too, and lets it be an output."""
        self.tensors.append(x)
        return x

    def move(self, name, operands, like, shapes, **options):
        """An operator that only rearranges the elements of `like`."""
        return self._add(name, operands, like._replace(shapes=shapes), options)

    def compute(self, name, operands, shapes, dtype, peak, error, quant=None, **options):
        """An operator that rounds. `error` is what it inherits from its operands."""
        quant = quant or self.quant(dtype, peak)
        error += quant[0] * (error > 0) if quant else peak * FLOAT_ERROR
        need(quant is None or error < (MOST_STEPS + 1) * quant[0])
        need(error < MOST_ERROR * peak and 0.01 < peak < 100)
        return self._add(name, operands, Tensor(-1, shapes, dtype, quant, peak, error), options)

    def grow(self, count):
        for _ in itertools.islice(self._attempts(20 * count), count):
            pass

    def _attempts(self, limit):
        for _ in range(limit):
            try:
                self.tensors.append(self.pick(self.operators)(self, self.recent()))
            except Unsuitable:
                continue
            yield

    def _add(self, name, operands, result, options):
        need((result.shapes >= 0).all() and result.rank <= 5)
        need(np.maximum(result.shapes, 1).prod(axis=1).max() <= MOST_ELEMENTS)
        result = result._replace(index=self.b.tensor(result.shapes[0], result.dtype, result.quant))
        self.b.op(name, [x.index if isinstance(x, Tensor) else x for x in operands], result.index, **options)
        return result


class Case(NamedTuple):
    model: bytes
    rounds: list  # Of lists of feeds. Each set of shapes comes twice, as the second run takes a shorter path.
    tolerances: list
    hostile: dict  # Feeds like the last round's, by what was done to them.


def random_case(seed, operators):
    model = ModelBuilder()
    g = Graph(np.random.default_rng(seed), model, model, operators)
    dtype = g.pick(("float32", "float32", "float32", "int8", "int8", "uint8"))
    shapes = _input_shapes(g)
    g.tensors += [g.input(shapes, dtype) for _ in range(g.pick((1, 1, 2)))]
    g.grow(g.pick((2, 3, 4, 6, 8, 12)))
    used = {index for operator in model.graph.operators for index in operator.inputs}
    outputs = [x for x in g.tensors if x.index not in used or g.chance(0.06)]
    model.output(*(x.index for x in outputs))
    rounds = [[g.values(x.shapes[r], x.dtype) for x in g.inputs] for r in range(ROUNDS) for _ in range(2)]
    tolerances = [x.error // x.quant[0] if x.quant else x.error for x in outputs]
    hostile = {kind: [_spoiled(g, *pair, kind) for pair in zip(g.inputs, rounds[-1], strict=True)] for kind in HOSTILE}
    return Case(model.build(), rounds, tolerances, hostile)


def _spoiled(g, x, values, kind):
    values = values.copy()
    flat = values.reshape(-1)
    if kind == "zeros":
        flat[flat.size // 4 : flat.size * 3 // 4 + 1] = x.quant[1] if x.quant else 0
    elif flat.size:
        flat[g.rng.integers(flat.size, size=2)] = np.iinfo(x.dtype).max if x.quant else HOSTILE[kind]
    return values


def exposed(data):
    """The same model, in which the results of all operators are further outputs."""
    model = unpack(data)
    graph = model.subgraphs[0]
    graph.outputs = [*graph.outputs, *(index for operator in graph.operators for index in operator.outputs)]
    return pack(model)


def cut_apart(data):
    """A model in which no operator reads another's result, and for each input the tensor that it stands for."""
    model = unpack(data)
    graph = model.subgraphs[0]
    graph.outputs = [index for operator in graph.operators for index in operator.outputs]
    sources = [*graph.inputs, *graph.outputs]
    stand_ins = {index: len(graph.tensors) + position for position, index in enumerate(sources)}
    graph.tensors += [graph.tensors[index] for index in sources]
    graph.inputs = list(stand_ins.values())
    for operator in graph.operators:
        operator.inputs = [stand_ins.get(index, index) for index in operator.inputs]
    return pack(model), sources


def _input_shapes(g):
    rank = g.pick((4, 4, 4, 4, 3, 3, 2))
    smallest = g.pick((0, 0, 8))  # Some kernels are only chosen for large layers.
    extents = [g.pick(EXTENTS[smallest:]) for _ in range(rank - 2)]
    first = [g.pick((1, 1, 2, 3)), *extents, g.pick(CHANNELS[smallest:])]
    shapes = np.tile(first, (ROUNDS, 1))
    if g.chance(0.6):
        for axis in range(rank):
            if g.chance(0.1 if axis == rank - 1 else 0.5):
                shapes[1:, axis] = [g.pick((0, 1, 1, *EXTENTS[: 4 if axis == 0 else None])) for _ in range(ROUNDS - 1)]
    return shapes
