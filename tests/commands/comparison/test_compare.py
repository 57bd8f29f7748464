import numpy as np
import pytest

import tflite_shim
from tests.support.builder import ModelBuilder
from tests.support.faults import plant_fault, three_layers
from tflite_shim.commands.comparison.page import render_page


@pytest.fixture
def model(tmp_path):
    return three_layers(tmp_path / "model.tflite")


def test_a_right_model_matches_at_every_shape_and_signature(model):
    report = tflite_shim.compare(model, shapes=[[], (2, 6), {"x:0": (5, 6)}], layers=True)
    assert isinstance(report, tflite_shim.Report) and report.passed and report.verdict == "match"
    assert [(o.signature, o.shape[0]) for o in report.outputs] == [(None, 1), (None, 2), (None, 5), ("predict", 5)]
    assert all(o.max_error < 1e-5 and o.cosine > 0.99999 and o.top_k_agreement == 1 for o in report.outputs)
    assert [layer.node for layer in report.layers if not layer.skipped] == [1, 2, 4]
    assert report.first_divergence is None and report.speed.tflite.calls > 0
    assert sum(dispatch.share for dispatch in report.dispatches) == pytest.approx(1)


def test_a_planted_fault_fails_and_its_layer_is_named(model, monkeypatch, tmp_path):
    plant_fault(monkeypatch, tmp_path / "cache")
    report = tflite_shim.compare(model, layers=True, speed=False)
    assert not report and report.verdict == "mismatch" and not any(output.passed for output in report.outputs)
    assert [(layer.node, layer.operator) for layer in report.layers if not layer.passed] == [(2, "TANH")]
    assert "First divergence: node 2, TANH (squashed)" in render_page([report])
    assert tflite_shim.compare(model, rtol=0.011, atol=1e-5, speed=False).passed
    assert not tflite_shim.compare(model, rtol=0.009, speed=False).passed


def test_a_fault_that_needs_state_is_found_by_consecutive_invokes(monkeypatch, tmp_path):
    b = ModelBuilder()
    start = b.subgraph()
    handles = [g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="last") for g in (start, b)]
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant([0.0, 0.0])], [])
    b.op("CALL_ONCE", [], [], init_subgraph_index=1)
    b.output(b.op("NEG", [b.op("READ_VARIABLE", [handles[1]], b.tensor((2,)))], b.tensor((2,))))
    b.op("ASSIGN_VARIABLE", [handles[1], b.op("TANH", [b.input((2,))], b.tensor((2,)))], [])
    (path := tmp_path / "delay.tflite").write_bytes(b.build())
    plant_fault(monkeypatch, tmp_path / "cache")
    assert tflite_shim.compare(path, invokes=1, speed=False).passed
    assert not tflite_shim.compare(path, speed=False).passed


def test_supplied_inputs_set_the_shapes(model):
    report = tflite_shim.compare(model, inputs={"features": np.zeros((3, 6))}, speed=False)
    assert report.passed and report.outputs[0].input_shapes == ((3, 6),) and report.outputs[0].cosine is None


def test_a_shape_that_nobody_can_run_is_the_callers_mistake(tmp_path):
    b = ModelBuilder()
    b.output(b.op("ADD", [b.input((2,)), b.constant([1.0, 2.0])], b.tensor((2,))))
    (path := tmp_path / "add.tflite").write_bytes(b.build())
    with pytest.raises(ValueError, match=r"neither TFLite nor tflite-shim.*ADD"):
        tflite_shim.compare(path, shapes=[(3,)])
