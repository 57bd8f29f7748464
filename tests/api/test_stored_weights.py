"""A model's weights are stored once, at their own width, for all its signatures and shapes."""

import gc

import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from tests.support.api_models import run, sample
from tests.support.builder import Blocks, ModelBuilder
from tests.support.contractions import runnable_targets
from tflite_shim import Interpreter

WIDTH = 512
ROWS = {"one": 1, "few": 3, "many": 70}


def layers(kind):
    """Two layers under three signatures. Gives the file, and the type of its inputs."""
    b, rng = ModelBuilder(), np.random.default_rng(0)
    matrices = rng.integers(*((-8, 8) if "int4" in kind else (-127, 128)), (2, WIDTH, WIDTH), np.int8)
    scales = Blocks(np.full((WIDTH, WIDTH // 32), 0.01), 32) if kind == "int4 in blocks" else (np.full(WIDTH, 0.01), 0)
    element = ("int8", (0.5, 1)) if kind == "full int8" else ("float32",)
    buffers = {}
    for graph, (key, rows) in zip([b, b.subgraph(), b.subgraph()], ROWS.items(), strict=True):
        x = graph.input((rows, WIDTH), *element, name="x")
        for number, matrix in enumerate(matrices):
            weights = graph.constant(matrix, "int4" if "int4" in kind else "int8", scales)
            if (shared := buffers.setdefault(number, len(b.model.buffers) - 1)) != len(b.model.buffers) - 1:
                graph.graph.tensors[weights].buffer = shared
                b.model.buffers.pop()
            x = graph.op("FULLY_CONNECTED", [x, weights, None], graph.tensor((rows, WIDTH), *element))
        graph.output(x)
        graph.signature(key)
    return b.build(), element[0]


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("kind", ["full int8", "int8", "int4", "int4 in blocks"])
def test_other_signatures_and_sizes_store_no_weights(cache_folder, monkeypatch, kind, target):
    monkeypatch.setenv("TFLITE_SHIM_TARGET", target.name)
    content, dtype = layers(kind)
    interpreter = Interpreter(model_content=content)

    def stored_after(key, rows):
        interpreter.get_signature_runner(key)(x=np.ones((rows, WIDTH), dtype))
        return {path.name: path.stat().st_size for path in cache_folder.glob("*.weights")}

    first = stored_after("one", 1)
    assert 0.7 < sum(first.values()) / len(content) < 1.1
    for key, rows in [*ROWS.items(), ("one", 200), ("many", 2)]:
        assert stored_after(key, rows) == first


@pytest.mark.parametrize("width, row_counts", [(1024, (100, 1)), (256, (1, 100, 3)), (256, (100, 1))])
def test_float16_weights_are_stored_once_as_halves(cache_folder, width, row_counts):
    b, matrix = ModelBuilder(), np.random.default_rng(0).integers(-9, 9, (width, width)).astype("float16")
    weights = b.op("DEQUANTIZE", [b.constant(matrix)], b.tensor(matrix.shape))
    b.output(b.op("FULLY_CONNECTED", [b.input((100, width)), weights, None], b.tensor((100, width))))
    interpreter = Interpreter(model_content=b.build())
    for rows in row_counts:
        x = sample(rows, width)
        np.testing.assert_array_equal(run(interpreter, x), x @ matrix.T.astype("float32"))
    (pack,) = cache_folder.glob("*.weights")
    assert pack.stat().st_size < matrix.nbytes * (1.1 if Target.host().converts_halves else 2.1)


@pytest.mark.parametrize("source", ["path", "bytes", "a damaged copy"])
def test_a_large_table_is_read_from_the_model_itself(cache_folder, tmp_path, source):
    b, table, path = ModelBuilder(), sample(1 << 14, 128) / 7, tmp_path / "model.tflite"
    b.output(b.op("GATHER", [b.constant(table), b.input((3,), "int32")], b.tensor((3, 128))))
    picks, content = np.array([0, 77, len(table) - 1], np.int32), b.build()
    path.write_bytes(content)
    for _ in ("cold", "warm"):
        interpreter = Interpreter(model_content=content) if source == "bytes" else Interpreter(path)
        np.testing.assert_array_equal(run(interpreter, picks), table[picks])
        if source == "a damaged copy":
            del interpreter
            gc.collect()  # Windows lets no mapped file be removed.
            (copy,) = cache_folder.glob("*.model")
            copy.unlink()
            copy.write_bytes(bytes(len(content)))
            copy.chmod(0o600)
    assert not list(cache_folder.glob("*.weights"))


def test_a_float16_table_stays_so(cache_folder):
    b, table = ModelBuilder(), sample(1 << 12, 128).astype("float16")
    floats = b.op("DEQUANTIZE", [b.constant(table)], b.tensor(table.shape))
    b.output(b.op("GATHER", [floats, b.input((2,), "int32")], b.tensor((2, 128))))
    picks = np.array([9, 4000], np.int32)
    np.testing.assert_array_equal(
        run(Interpreter(model_content=b.build()), picks), table[picks].astype("f"), strict=True
    )
    assert sum(pack.stat().st_size for pack in cache_folder.glob("*.weights")) < 1.1 * table.nbytes
