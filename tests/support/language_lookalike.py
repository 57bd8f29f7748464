"""A language model in miniature, whose names say nothing: two signatures with shared weights and many caches."""

import numpy as np

from tests.support.builder import ModelBuilder

VOCABULARY, WIDTH, CACHE_LENGTH, LAYERS = 50, 8, 24, 14
LENGTHS = {"read": 4, "write": 1}


def language_lookalike():
    """The inputs of each signature are a (tokens), b (positions), c (the mask) and the caches state_0 and so on."""
    b = ModelBuilder()
    table = np.random.default_rng(0).normal(size=(VOCABULARY, WIDTH)).astype(np.float32)
    graphs = [b, b.subgraph()]
    tables = [graph.constant(table) for graph in graphs]
    graphs[1].graph.tensors[tables[1]].buffer = b.graph.tensors[tables[0]].buffer
    for graph, embeddings, (key, length) in zip(graphs, tables, LENGTHS.items(), strict=True):
        _add_signature(graph, embeddings, key, length)
    return b.build()


def _add_signature(g, embeddings, key, length):
    rows, scores, cache_shape = (1, length, WIDTH), (1, length, CACHE_LENGTH), (1, CACHE_LENGTH, WIDTH)
    tokens, positions = g.input((1, length), "int32", name="a"), g.input((length,), "int32", name="b")
    mask = g.input(scores, name="c")
    flat = g.op("RESHAPE", [tokens, g.constant([length])], g.tensor((length,), "int32"))
    x = g.op("EMBEDDING_LOOKUP", [flat, embeddings], g.tensor(rows[1:]))
    x = g.op("RESHAPE", [x, g.constant(rows)], g.tensor(rows))
    first = g.op("SLICE", [positions, g.constant([0]), g.constant([1])], g.tensor((1,), "int32"))
    start = g.op("CONCATENATION", [g.constant([0]), first, g.constant([0])], g.tensor((3,), "int32"))
    for layer in range(LAYERS):
        old = g.input(cache_shape, name=f"state_{layer}")
        cache = g.op("DYNAMIC_UPDATE_SLICE", [old, x, start], g.tensor(cache_shape, name=f"next_{layer}"))
        weights = g.op("ADD", [g.op("BATCH_MATMUL", [x, cache], g.tensor(scores), adj_y=True), mask], g.tensor(scores))
        weights = g.op("SOFTMAX", [weights], g.tensor(scores), beta=1.0)
        x = g.op("BATCH_MATMUL", [weights, cache], g.tensor(rows))
        g.output(cache)
    g.output(g.op("TANH", [x], g.tensor(rows, name="answer")))
    g.signature(key)
