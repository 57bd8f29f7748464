import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import metadata as m
from tests.support.builder import ModelBuilder

GREY = (90, 90, 90)
PETS = {"labels.txt": "cat\ndog\nbird\n"}
BOXES = np.float32([[[0.5, 0.1, 0.9, 0.4], [-0.1, 0.5, 0.5, 1.2], [0, 0, 1, 1], [0, 0, 1, 1]]])  # Top, left, ...
CLASSES, SCORES, COUNT = np.float32([[1, 0, 2, 2]]), np.float32([[0.75, 0.5, 0.25, 0.9]]), np.float32([3])
DOG, CAT = ("dog", 0.75, [20, 50, 80, 90]), ("cat", 0.5, [100, 0, 200, 50])
CLASS_MAP = np.int64([[0] * 6 + [2] * 2] * 8)[None]
LOGITS = np.eye(3, dtype=np.float32)[CLASS_MAP] * 9 - 4


@pytest.fixture
def run(shim):
    """Runs a model on a grey picture of 200 by 100, with labels.txt at hand."""
    Image.new("RGB", (200, 100), GREY).save("in.png")
    Path("labels.txt").write_text(PETS["labels.txt"])

    def run_model(b, options="", outputs=None, files=PETS, custom=()):
        content = None if outputs is None else m.metadata(outputs=outputs, custom=custom)
        Path("m.tflite").write_bytes(m.packed(b, content, files))
        return shim("run", "m.tflite", "--input", "in.png", *options.split())

    return run_model


def results(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out)["results"]


def objects(outcome):
    (result,) = results(outcome)
    assert (result["kind"], result["width"], result["height"]) == ("detections", 200, 100)
    return [(each["label"], round(each["score"], 4), list(each["box"].values())) for each in result["detections"]]


def shares(outcome):
    (result,) = results(outcome)
    assert result["kind"] == "segmentation"
    return {each["label"]: each["share"] for each in result["classes"]}


def labelled(kind=m.AXIS_LABELS, **others):
    return m.tensor(files=[m.attached("labels.txt", kind)], **others)


def test_classes_take_the_models_labels_unless_a_file_is_given(run):
    def classifier():
        return m.answering(np.float32([[5, 6]]), m.Quantized(np.uint8([[32, 160, 64]]), (1 / 256, 0)))

    outputs = [m.tensor(), labelled()]
    assert run(classifier(), "--top 2", outputs)[1] == "dog   0.6250\nbird  0.2500\ny0: float32[1, 2]\n[[5. 6.]]\n"
    Path("own.txt").write_text("a\nb\nc")
    report = json.loads(run(classifier(), "--labels own.txt --threshold 0.5 --json", outputs)[1])
    assert report["top"] == report["results"][0]["rows"] == [[{"index": 1, "label": "b", "score": 0.625}]]
    assert "[[ 32 160  64]]" in run(classifier(), "--as values", outputs)[1]


def test_scores_are_calibrated_as_the_metadata_says(run):
    output = m.tensor(units=[m.calibration(2, 0.125)], files=[m.attached("labels.txt"), m.attached("c", m.CALIBRATION)])
    files = {**PETS, "c": "0.5,1,0\n\n1,1,0,0.95\n"}
    ((row,),) = (each["rows"] for each in results(run(m.answering([[0.6, 0.7, 0.9]]), "--json", [output], files)))
    assert {each["label"]: each["score"] for each in row} == pytest.approx({"cat": 0.3, "dog": 0.125, "bird": 0.125})


def test_a_model_that_gives_only_the_class_has_it_named(run):
    assert run(m.answering(np.int64([2])), "--labels labels.txt")[1] == "bird\n"
    assert run(m.answering([[2.0, 0.0]]), "", [labelled(m.VALUE_LABELS)])[1] == "bird\ncat\n"


def test_chances_without_labels_show_their_largest(run):
    out = run(m.answering(np.eye(300, dtype=np.float32)[[123]]))[1]
    assert "the largest are [123] 1," in out and "--labels" in out


def test_labels_that_do_not_fit_their_own_model_get_a_note(run):
    status, out, err = run(m.answering([[0.5, 0.25]]), "", [labelled()])
    assert status == 0 and "cat" not in out and "3 labels do not fit" in err


def test_damaged_metadata_does_not_stop_a_command(shim):
    Path("m.tflite").write_bytes(m.packed(m.answering([[0.5, 0.25]]), m.metadata()[:24]))
    for command in (["run"], ["inspect"], ["compile", "-o", "m.tfsm"]):
        status, out, err = shim(*command, "m.tflite")
        assert status == 0 and out and (command[0] == "compile" or "metadata, which is damaged" in err)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_detections_are_found_in_any_order_of_outputs(run, order):
    b = m.answering(*([BOXES, CLASSES, SCORES, COUNT][i] for i in order))
    assert objects(run(b, "--labels labels.txt --json")) == [DOG, CAT]


def test_detections_as_a_table_and_a_picture(run):
    status, out, _ = run(m.answering(BOXES, CLASSES, SCORES, COUNT), "--labels labels.txt --top 1 --image out.png")
    assert status == 0 and out.splitlines()[2].split() == ["dog", "0.75", "20", "50", "80", "90"] and "cat" not in out
    picture = Image.open("out.png")
    assert picture.size == (200, 100) and picture.getpixel((50, 70)) == picture.getpixel((150, 50)) == GREY
    assert GREY not in [picture.getpixel(edge) for edge in [(20, 70), (80, 70), (50, 50), (50, 90)]]
    assert "No detection scores 0.8" in run(m.answering(BOXES, CLASSES, SCORES, COUNT), "--threshold 0.8")[1]


@pytest.mark.parametrize(
    "content, row",
    [
        (m.boxes(), [0.1, 0.5, 0.4, 0.9]),
        (m.boxes([1, 0, 3, 2]), [0.5, 0.1, 0.9, 0.4]),
        (m.boxes([3, 0, 1, 2]), [0.5, 0.4, 0.9, 0.1]),
        (m.boxes(layout=2), [0.1, 0.5, 0.3, 0.4]),
        (m.boxes(layout=3), [0.25, 0.7, 0.3, 0.4]),
        (m.boxes(in_pixels=True), [0.8, 4, 3.2, 7.2]),
    ],
)
def test_boxes_are_read_as_the_metadata_says(run, content, row):
    b = m.answering([[0.75, 0.6]], [[row, row]], [[1.0, 0.0]])
    outputs = [m.tensor(units=[m.threshold(0.7)]), m.tensor(content=content), labelled(m.VALUE_LABELS)]
    assert objects(run(b, "--json", outputs)) == [DOG]


def post_processed():
    """Two anchors, of which the first moves onto the dog."""
    b = ModelBuilder()
    b.input((1, 8, 8, 3))
    offsets = np.float32([[[2, -2.5, 5 * np.log(0.4), 5 * np.log(0.3)], [0, 0, 0, 0]]])
    operands = [offsets, np.float32([[[0, 0, 0.75, 0], [0, 0.25, 0, 0]]]), np.float32([[0.5, 0.5, 1, 1]] * 2)]
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 3, "nms_score_threshold": 0.0}
    options |= {"nms_iou_threshold": 0.6, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    outputs = [b.tensor() for _ in range(4)]
    b.custom_op("TFLite_Detection_PostProcess", [b.constant(each) for each in operands], outputs, options)
    b.output(*(outputs[i] for i in (2, 0, 3, 1)))
    return b, offsets


@pytest.mark.parametrize(
    "labels, label",
    [
        ("cat\ndog\nbird", "dog"),
        ("???\ncat\ndog\nbird", "dog"),
        ("1: cat\n2: dog\n3: bird", "dog"),
        ("a\nb", "class 1"),
    ],
)
def test_a_detectors_labels_may_start_with_the_background_but_must_fit(run, labels, label):
    Path("labels.txt").write_text(labels)
    outcome = run(post_processed()[0], "--labels labels.txt --json")
    assert objects(outcome) == [(label, *DOG[1:])] and ("has 3 classes" in outcome[2]) == (label != "dog")


def test_offsets_from_anchors_decode_as_tflites_own_operator_does(run):
    offsets = post_processed()[1][:, [0, 0, 1]]
    logits = np.float32([[[-9, np.log(3), -9], [-9, 1, -9], [-1, -9, -9]]])
    anchors = m.anchors([[0.5, 0.5, 1, 1]] * 3, [10, 10, 5, 5], sigmoid=True)
    outputs = [labelled(), m.tensor(content=m.boxes([1, 0, 3, 2]))]
    assert objects(run(m.answering(logits, offsets), "--json", outputs, custom=[anchors])) == [DOG]


@pytest.mark.parametrize(
    "answer, picture",
    [
        (LOGITS, (1, 8, 8, 3)),
        (LOGITS.transpose(0, 3, 1, 2), (1, 3, 8, 8)),
        (m.Quantized(np.int8(LOGITS), (0.5, 3)), (1, 8, 8, 3)),
        (CLASS_MAP, (1, 8, 8, 3)),
        (np.float32(CLASS_MAP[..., None]), (1, 16, 16, 3)),
        (np.uint8(CLASS_MAP), (1, 8, 8, 3)),
    ],
)
def test_a_segmentation_gives_each_classes_share(run, answer, picture):
    expected = {"cat": 0.75, "bird": 0.25}
    assert shares(run(m.answering(answer, picture=picture), "--labels labels.txt --json")) == expected
    assert shares(run(m.answering(answer, picture=picture), "--json", [labelled(content=m.IMAGE)])) == expected


@pytest.mark.parametrize(
    "answer, expected",
    [
        (CLASS_MAP, {"class 0": 0.75, "class 2": 0.25}),
        (np.eye(3, dtype=np.float32)[CLASS_MAP], {"class 0": 0.75, "class 2": 0.25}),
        (np.float32(0.02 + CLASS_MAP[..., None] * 0.48), {"background": 0.75, "foreground": 0.25}),
        (LOGITS.repeat(8, 1).repeat(8, 2), {"class 0": 0.75, "class 2": 0.25}),
    ],
)
def test_a_segmentation_without_labels_is_recognised_and_drawn(run, answer, expected):
    outcome = run(m.answering(answer), "--json --image out.png")
    assert shares(outcome) == expected and "looks like a segmentation" in outcome[2]
    picture = Image.open("out.png")
    assert picture.size == (200, 100) and picture.getpixel((100, 80)) == GREY != picture.getpixel((180, 80))


@pytest.mark.parametrize(
    "scale, shift, output",
    [
        (1 / 255, 0, m.tensor(content=m.IMAGE, units=[m.normalization([0], [1 / 255])])),
        (1 / 127.5, -1, m.tensor(content=m.IMAGE, units=[m.normalization([-1], [1 / 127.5])])),
        (1 / 127.5, -1, m.tensor(content=m.IMAGE, units=[m.normalization([127.5], [127.5])])),
        (4 / 255, 2, m.tensor(content=m.IMAGE, value_range=(2, 6))),
        (1 / 255, 0, None),
        (1 / 127.5, -1, None),
        (1, 0, None),
    ],
)
def test_an_output_picture_is_saved_at_its_own_scale(run, scale, shift, output):
    pixels = np.random.default_rng(0).integers(20, 160, (1, 16, 16, 3))
    b = m.answering(np.float32(pixels * scale + shift))
    status, out, err = run(b, "--image out.png --std 255", output and [output])
    assert status == 0 and "16x16" in out and ("is a guess" in err) == (output is None)
    np.testing.assert_array_equal(Image.open("out.png"), pixels[0])


def test_an_output_that_contradicts_its_metadata_is_told_and_stretched(run):
    Image.linear_gradient("L").save("in.png")
    ramp = np.linspace(-1, -0.8, 64, dtype=np.float32).reshape(1, 8, 8, 1)
    _, _, err = run(m.answering(ramp), "--image out.png", [m.tensor(content=m.IMAGE, value_range=(0, 1))])
    assert "not what the model's metadata says" in err and Image.open("out.png").getextrema() == (0, 255)


NOISE = np.random.default_rng(0).normal(size=(1, 8, 8, 40)).astype(np.float32)


@pytest.mark.parametrize(
    "answers",
    [
        pytest.param([NOISE[0, :1, :, :4], NOISE[0, :1, :, :3]], id="anchors"),
        pytest.param([NOISE[:, :4, :4, :3], NOISE[:, :4, :4, :6]], id="heat maps"),
        pytest.param([np.int32([[7, 1, 4]])], id="indices"),
        pytest.param([BOXES, SCORES, SCORES + 3], id="no classes"),
        pytest.param([NOISE[0, 0, :1]], id="embedding"),
        pytest.param([NOISE], id="features"),
    ],
)
def test_other_outputs_are_never_dressed_up(run, answers):
    def model():
        return m.answering(*answers, picture=(1, 64, 64, 3))

    assert results(run(model(), "--json")) == []
    for options in ("--labels labels.txt", "--as detections"):
        status, out, err = run(model(), options)
        assert (status, out) == (2, "") and "error: " in err


@pytest.mark.parametrize(
    "options, message",
    [
        ("--image out.png", "nothing for --image to show"),
        ("--image out.npz", "ending of a picture format"),
        ("--image in.png", "is read by this command"),
        ("--output m.tflite", "is read by this command"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused(run, options, message):
    status, _, err = run(m.answering([[0.5]]), options)
    assert status == 2 and message in err and Image.open("in.png").getpixel((0, 0)) == GREY


def test_a_map_with_nans_is_no_segmentation(run):
    outcome = run(m.answering(LOGITS * np.nan), "--labels labels.txt --json")
    assert results(outcome) == [] and "holds NaN" in outcome[2] and len(outcome[1].splitlines()) < 20


def test_each_item_of_a_batch_has_its_result(run):
    b = m.answering(np.concatenate([LOGITS, -LOGITS]), picture=(2, 8, 8, 3))
    found = results(run(b, "--labels labels.txt --json"))
    assert [(each["item"], each["classes"][0]["label"]) for each in found] == [(0, "cat"), (1, "dog")]


def test_a_module_and_a_signature_give_the_same_results(shim):
    b = ModelBuilder()
    x = b.input((1, 2, 2, 3))
    b.output(b.op("MEAN", [x, b.constant([1, 2])], b.tensor((1, 3))))
    b.signature("colour")
    content = m.metadata([m.tensor(units=[m.normalization([0], [255])])], [labelled()])
    Path("m.tflite").write_bytes(m.packed(b, content, PETS))
    Image.new("RGB", (4, 4), (0, 255, 51)).save("in.png")
    shim("compile", "m.tflite", "-o", "m.tfsm")
    for model in (["m.tflite"], ["m.tfsm"], ["m.tflite", "--signature", "colour"]):
        assert shim("run", *model, "--input", "in.png") == (0, "dog   1.0000\nbird  0.2000\ncat   0.0000\n", "")


def test_inspect_shows_the_metadata(shim):
    picture = m.tensor("photo\x1b", m.IMAGE, [m.normalization([1, 2, 3], [255])])
    Path("m.tflite").write_bytes(m.packed(m.answering([[0.5] * 3]), m.metadata([picture], [labelled()]), PETS))
    out = shim("inspect", "m.tflite")[1]
    for fragment in ("Metadata: Example v2", "(photo\\x1b): image; mean 1,2,3, std 255", "3 labels", "labels.txt (13"):
        assert fragment in out
    found = json.loads(shim("inspect", "m.tflite", "--json")[1])["metadata"]
    assert found["inputs"][0]["std"] == [255] and found["outputs"][0]["labels"] == ["cat", "dog", "bird"]
