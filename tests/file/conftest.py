import numpy as np
import pytest

from tests.support.builder import Blocks, ModelBuilder


@pytest.fixture(scope="session")
def make_varied_model():
    """Makes builders of a model that uses every part of the format. It is for reading, not for running."""

    def make():
        b = ModelBuilder("varied")
        x = b.input((1, 8), "int8", (0.5, 3), signature=(-1, 8), name="größe")
        weights = b.constant(np.arange(32).reshape(4, 8), "int8", ([0.5, 1, 2, 4], 0, 0))
        y = b.op("FULLY_CONNECTED", [x, weights, None], b.tensor((1, 4), "int8", (1, 0)), version=5, keep_num_dims=True)
        state = b.variable((1, 4))
        words = b.constant(["a", "", "words"])
        sparse = b.constant(np.eye(4), "float32", sparse=(1, 2))
        narrow = b.constant([[-8, 7, 1, -1]], "int4", Blocks([[0.5, 2]], 2))
        z = b.custom_op("Mine", [y, state, words, sparse, narrow], b.tensor((2,)), {"gain": 1.5})
        body = b.subgraph("body")
        body.output(body.op("RESHAPE", [body.input((2,))], body.tensor((2, 1)), new_shape=(2, 1)))
        result = b.tensor((2, 1))
        b.op("STABLEHLO_COMPOSITE", [z], result, intermediates=[state], name="lift", decomposition_subgraph_index=1)
        b.output(result)
        b.signature("run", {"x": x}, {"result": result})
        body.signature("lift")
        b.metadata("note", b"some metadata")
        return b

    return make
