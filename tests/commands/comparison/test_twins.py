import numpy as np
import pytest
from PIL import Image

import tflite_shim
from tests.support.builder import ModelBuilder
from tests.support.classifiers import colour_folder, dense_twin
from tflite_shim.commands.comparison import wording
from tflite_shim.export import compile_to_file

SAMPLES = np.random.default_rng(1).uniform(-1, 1, (50, 16)).astype(np.float32)


@pytest.fixture(autouse=True)
def _in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def compare(quantized, exact, **options):
    return tflite_shim.compare(quantized, against=exact, speed=False, **{"inputs": SAMPLES, **options})


def tops(model):
    return np.array([each.top[0][0].index for each in tflite_shim.Predictor(model, kind="classes").each(SAMPLES)])


def test_agreement_and_accuracy_are_those_of_running_each_model():
    twins = dense_twin("q.tflite", quantized=True, spoil=(3, "weights")), dense_twin("f.tflite", quantized=False)
    ours, theirs = map(tops, twins)
    report = compare(*twins, truth=theirs)
    found = report.dataset
    assert 0 < found.agreement == found.accuracy == np.mean(ours == theirs) < 1 == found.reference_accuracy
    assert report.verdict == "mismatch" and found.differing == np.sum(ours != theirs) and found.worst[0].agreement == 0
    assert compare(*twins, min_agreement=found.agreement).passed
    assert not compare(*twins, min_agreement=found.agreement + 0.01).passed
    assert compare(*twins, atol=100).passed and not compare(*twins, atol=0.001).passed


@pytest.mark.parametrize("fault", ["weights", "range"])
@pytest.mark.parametrize("layer", [0, 2])
def test_the_spoilt_layer_alone_adds_much_error(layer, fault):
    spoilt = dense_twin("q.tflite", quantized=True, spoil=(layer, fault), names=False)
    report = compare(spoilt, dense_twin("f.tflite", quantized=False), layers=True)
    worst, *others = report.layers
    assert report.worst_layer == worst and worst.node == layer and worst.added_error > 0.3
    assert len(others) == 3 and all(0 < each.added_error < 0.1 for each in others)


@pytest.mark.parametrize("separate", ["ours", "theirs"])
def test_layers_are_matched_though_only_one_model_fuses_its_activations(separate):
    spoilt = dense_twin("q.tflite", quantized=True, spoil=(1, "weights"), names=False, separate_relu=separate == "ours")
    report = compare(spoilt, dense_twin("f.tflite", quantized=False, separate_relu=separate == "theirs"), layers=True)
    worst, *others = (each for each in report.layers if each.skipped is None)
    assert worst.node == (2 if separate == "ours" else 1) and worst.operator == "FULLY_CONNECTED"
    assert len(others) == 3 and all(each.added_error < 0.1 for each in others)


@pytest.mark.parametrize("inputs", [(), np.int8(SAMPLES * 127)], ids=["seeded", "stored"])
def test_both_get_the_same_real_values(inputs):
    report = compare(dense_twin("q.tflite", quantized=True), dense_twin("f.tflite", quantized=False), inputs=inputs)
    (output,) = report.outputs
    assert 0 < output.max_error < 0.2 * output.value_range and "the same" not in wording.verdict_text(report)


def test_a_float_twin_gets_pictures_in_the_quantised_range_and_outputs_in_any_order():
    for name, dtype, quant in ("q", "int8", (4 / 255, -128)), ("f", "float32", None):
        b = ModelBuilder()
        x = b.input((1, 8, 8, 3), dtype, quant)
        outputs = [x, b.op("MEAN", [x, b.constant([1, 2])], b.tensor((1, 3), dtype, quant))]
        b.output(*(outputs if quant else outputs[::-1]))
        with open(f"{name}.tflite", "wb") as stream:
            stream.write(b.build())
    report = compare("q.tflite", "f.tflite", inputs=colour_folder("photos"), labels=["red", "lime", "blue"])
    assert report.passed and report.dataset.accuracy == report.dataset.reference_accuracy == 6 / 7
    assert len(report.outputs) == 2 and all(each.max_error < 0.02 and each.value_range > 3.9 for each in report.outputs)
    assert compare("q.tflite", "f.tflite", inputs=Image.new("RGB", (3, 3), "red"), std=255).outputs[0].value_range == 1


def test_a_model_is_the_same_as_itself_and_strangers_are_refused():
    model = dense_twin("f.tflite", quantized=False)
    report = compare(model, model, layers=True)
    assert (
        wording.verdict_text(report) == "MATCH: the same answers as f.tflite." and report.worst_layer.added_error == 0
    )
    b = ModelBuilder()
    b.output(b.op("SUM", [b.input((1, 16)), b.constant([1])], b.tensor((1,))))
    with open("other.tflite", "wb") as stream:
        stream.write(b.build())
    with pytest.raises(ValueError, match="no twins"):
        compare(model, "other.tflite")


def test_half_precision_is_held_against_tflite_and_ranked_against_full():
    model = dense_twin("f.tflite", quantized=False)
    report = tflite_shim.compare(model, inputs=SAMPLES, precision="half", layers=True, speed=False)
    assert report.passed and report.precision == "half" and "at half precision" in wording.verdict_text(report)
    assert report.outputs[0].allowed > 0.005 * report.outputs[0].value_range / 2
    assert len(report.layers) == 4 and 0 <= report.worst_layer.added_error < 0.01


def test_a_module_is_held_against_its_source_on_tflite_and_against_a_twin_here():
    compile_to_file(dense_twin("source.tflite", quantized=True), "q.tfsm")
    assert compare("q.tfsm", "source.tflite").against is None
    report = compare("q.tfsm", dense_twin("f.tflite", quantized=False), layers=True)
    assert report.against == "f.tflite" and report.dataset.agreement > 0.8 and not report.layers
