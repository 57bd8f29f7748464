"""Comparisons with TFLite on many samples."""

import os
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import tflite_shim
from tests.support.builder import ModelBuilder
from tests.support.classifiers import colour_model
from tests.support.faults import plant_fault
from tflite_shim.commands.comparison import wording

STACK = np.random.default_rng(0).random((40, 8, 8, 3), np.float32)
TOPS = STACK.mean((1, 2)).argmax(1)


@pytest.fixture(autouse=True)
def _in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def save(b):
    with open("m.tflite", "wb") as stream:
        stream.write(b.build())
    return "m.tflite"


@pytest.mark.parametrize("batch", [1, -1])
def test_a_stack_is_fed_one_at_a_time_and_as_a_batch_where_the_model_takes_one(batch):
    truth = np.where(np.arange(40) < 10, (TOPS + 1) % 3, TOPS)
    report = tflite_shim.compare(colour_model("m.tflite", batch=batch), inputs=STACK, truth=truth, speed=False)
    assert report.passed and (report.dataset.samples, report.dataset.agreement, report.dataset.accuracy) == (
        40,
        1,
        0.75,
    )
    assert [output.shape[0] for output in report.outputs] == ([1] if batch == 1 else [40, 1])


def test_an_archive_may_hold_the_truth_beside_the_samples():
    np.savez("data.npz", images=STACK, labels=np.eye(3)[TOPS])
    assert tflite_shim.compare(colour_model("m.tflite"), inputs="data.npz", speed=False).dataset.accuracy == 1


def test_a_fault_on_one_sample_of_many_is_found_and_named(monkeypatch, tmp_path):
    plant_fault(monkeypatch, tmp_path / "cache")
    stack = np.zeros_like(STACK)
    stack[29] = 0.5
    report = tflite_shim.compare(colour_model("m.tflite", squash=True), inputs=stack, speed=False)
    assert report.verdict == "mismatch" and [each.input for each in report.dataset.worst] == ["sample[29]"]
    assert tflite_shim.compare("m.tflite", inputs=stack, rtol=0.011, speed=False).passed


def test_each_sample_starts_from_the_initial_state():
    b = ModelBuilder()
    start = b.subgraph()
    handles = [g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="sum") for g in (start, b)]
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant([[0.0, 0.0]])], [])
    b.op("CALL_ONCE", [], [], init_subgraph_index=1)
    total = b.op("ADD", [b.op("READ_VARIABLE", [handles[1]], b.tensor((1, 2))), b.input((1, 2))], b.tensor((1, 2)))
    b.op("ASSIGN_VARIABLE", [handles[1], total], [])
    b.output(total)
    report = tflite_shim.compare(save(b), inputs=np.float32([[9, 0], [0, 1], [0, 1]]), truth=[0, 1, 1], speed=False)
    assert report.passed and report.dataset.accuracy == report.dataset.reference_accuracy == 1


def test_one_chance_decides_between_two_folders(tmp_path):
    b = ModelBuilder()
    mean = b.op("MEAN", [b.input((1, 8, 8, 3)), b.constant([1, 2, 3])], b.tensor((1,)))
    b.output(b.op("LOGISTIC", [mean], b.tensor((1,))))
    for name, colour in ("dark", "black"), ("light", "white"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (4, 4), colour).save(tmp_path / "photos" / name / "1.png")
    report = tflite_shim.compare(save(b), inputs="photos", speed=False)
    assert report.dataset.accuracy == 1 and any("in the order of their names" in note for note in report.notes)
    assert tflite_shim.compare("m.tflite", inputs="photos", labels=["light", "dark"], speed=False).dataset.accuracy == 0


def test_an_embedding_is_no_decision():
    b = ModelBuilder()
    b.output(b.op("NEG", [b.input((1, 128))], b.tensor((1, 128))))
    report = tflite_shim.compare(save(b), inputs=np.ones((3, 128)), speed=False)
    assert report.passed and (report.dataset.samples, report.dataset.agreement) == (3, None)
    assert wording.verdict_text(report).startswith("MATCH: the same answers as")
    assert tflite_shim.compare("m.tflite", inputs=np.ones((3, 128)), min_agreement=0.9, speed=False).verdict != "match"


def test_memory_does_not_grow_with_the_samples(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    b = ModelBuilder()
    b.output(b.op("NEG", [b.input((1, 32, 32, 3))], b.tensor((1, 32, 32, 3))))
    np.save("few.npy", np.ones((2, 32, 32, 3), np.float32))
    np.save("many.npy", np.ones((4000, 32, 32, 3), np.float32))
    tflite_shim.compare(save(b), inputs="few.npy", speed=False)
    tracemalloc.start()
    try:
        assert tflite_shim.compare("m.tflite", inputs="many.npy", speed=False).dataset.samples == 4000
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize("many.npy") / 3
    finally:
        tracemalloc.stop()


def test_a_signature_that_tflite_cannot_run_leaves_those_that_share_its_state():
    b = ModelBuilder()
    start, train = b.subgraph(), b.subgraph()
    handles = [g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name="w") for g in (start, b, train)]
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant([1.0, 2.0])], [])
    b.op("CALL_ONCE", [], [], init_subgraph_index=1)
    b.output(b.op("ADD", [b.op("READ_VARIABLE", [handles[1]], b.tensor((2,))), b.input((2,))], b.tensor((2,))))
    b.signature("infer")
    train.output(train.custom_op("Unknown", [train.input((2,))], train.tensor((2,))))
    train.signature("train")
    report = tflite_shim.compare(save(b), speed=False)
    assert [(each.signature, each.passed) for each in report.outputs] == [("infer", True)]
    assert report.verdict == "inconclusive" and any("signature train" in note for note in report.notes)


def test_a_lone_kernel_set_shows_its_rounding_on_nudged_inputs(monkeypatch, tmp_path):
    monkeypatch.setattr("tflite_shim.commands.comparison.tflite.KERNEL_SETS", {"default": "AUTO"})
    plant_fault(monkeypatch, tmp_path / "cache")
    for offset, steepness, verdict in (0.5, 1, "mismatch"), (2**-22, 2**21, "match"):  # A last bit is then worth 1/8.
        b = ModelBuilder()
        x = b.op("SUB", [b.input((4,)), b.constant(np.float32(1 - offset))], b.tensor((4,)))
        b.output(b.op("TANH", [b.op("MUL", [x, b.constant(np.float32(steepness))], b.tensor((4,)))], b.tensor((4,))))
        assert tflite_shim.compare(save(b), inputs=np.ones(4), speed=False).verdict == verdict
