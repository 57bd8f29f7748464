import json
from pathlib import Path

import numpy as np
import pytest

import tflite_shim
from tests.support import language_lookalike as language
from tests.support.builder import ModelBuilder, Out, single_op
from tests.support.faults import plant_fault


@pytest.fixture(autouse=True)
def _language_model(shim):
    Path("lm.tflite").write_bytes(language.language_lookalike())


def rows(out):
    return [" ".join(line.split()) for line in out.splitlines()]


def test_compare_takes_each_signature_once_and_folds_the_caches(shim):
    status, out, _ = shim("compare", "lm.tflite", "--invokes", 1)
    assert status == 0 and "Signature read, inputs 1x4, 4, 1x4x24, 14 of 1x24x8" in rows(out)
    assert [row.split()[0] for row in rows(out) if row.endswith(" ok")] == ["answer", "next_*"] * 2
    assert "next_* (14)" in out and "Speed of read: " in out and "Speed of write: " in out
    assert max(len(line) for line in out.splitlines() if not line.startswith("MATCH")) <= 120


def test_compare_gives_a_chosen_signature_the_inputs_and_finds_its_faulty_layer(shim, monkeypatch, tmp_path):
    plant_fault(monkeypatch, tmp_path / "cache")
    np.save("token.npy", [[7]])
    options = ["--signature", "write", "--input", "a=token.npy", "--no-speed", "--html", "page.html", "--json"]
    status, out, err = shim("compare", "lm.tflite", *options)
    (report,) = json.loads(out)["reports"]
    assert status == 1 and "state_* (14)" in err and {each["signature"] for each in report["outputs"]} == {"write"}
    assert [each["name"] for each in report["outputs"] if not each["passed"]] == ["answer"]
    assert [each["operator"] for each in report["layers"] if not each["passed"]] == ["TANH"]
    assert not any(each["skipped"] for each in report["layers"]) and "next_* (14)" in Path("page.html").read_text()


def test_a_signature_that_nobody_can_run_does_not_hide_the_others(shim):
    b = ModelBuilder()
    b.output(b.op("NEG", [b.input((2,))], b.tensor((2,))))
    b.signature("good")
    broken = b.subgraph()
    broken.output(
        broken.op("DIV", [broken.input((2,), "int32"), broken.constant([0, 0])], broken.tensor((2,), "int32"))
    )
    broken.signature("bad")
    Path("m.tflite").write_bytes(b.build())
    report = tflite_shim.compare("m.tflite", speed=False)
    assert report.verdict == "inconclusive" and [each.signature for each in report.outputs] == ["good"]
    assert any("can run signature bad" in note for note in report.notes)
    status, out, err = shim("bench", "m.tflite", "--seconds", 0, "--json")
    assert status == 0 and list(json.loads(out)["signatures"]) == ["good"] and "signature bad cannot run" in err


def test_bench_times_every_signature_and_its_profile_fits_the_terminal(shim, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    status, out, _ = shim("bench", "lm.tflite", "--seconds", 0, "--profile")
    assert status == 0 and [row.split()[0] for row in rows(out) if row.endswith("x")] == ["read", "write"]
    profile = out[out.index("Kind of dispatch") :]
    assert "\nOperators" in profile and max(map(len, profile.splitlines())) <= 60


def test_inspect_counts_shared_weights_once_and_folds_the_caches(shim):
    report = json.loads(shim("inspect", "lm.tflite", "--json")[1])
    assert report["constant_bytes"]["float32"] == 4 * language.VOCABULARY * language.WIDTH
    assert len(report["signatures"]["write"]["inputs"]) == 3 + language.LAYERS and report["metadata"] is None
    assert rows(shim("inspect", "lm.tflite")[1]).count("input state_* (14) float32 [1, 24, 8]") == 3


def test_run_folds_the_caches(shim):
    status, out, _ = shim("run", "lm.tflite", "--signature", "write")
    assert status == 0 and "next_* (14): float32[1, 24, 8]" in out and len(out.splitlines()) < 10


def test_litert_gets_its_registerer_for_a_cache_update(shim, tmp_path):
    cache, entry = np.zeros((1, 6, 1, 2), np.float32), np.zeros((1, 1, 1, 2), np.float32)
    operands, results = [cache, cache, np.int32([0]), entry, entry], [Out("float32", None, cache.shape)] * 2
    (tmp_path / "cache.tflite").write_bytes(single_op("odml.update_external_kv_cache", operands, results)[0])
    assert shim("compare", "cache.tflite", "--no-speed")[0] == 0
    assert "TFLite could not" not in shim("bench", "cache.tflite", "--seconds", "0.01")[1]
