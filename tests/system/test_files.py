"""Paths, mapped files and access lists."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.system import files, memory
from iree_core.system.drafts import replacing
from iree_core.system.usage import peak_resident_bytes
from tests.support import api_models as models
from tests.support.systems import WINDOWS
from tflite_shim import Interpreter, cache

only_on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows has this")

# Wine allows any length, and so does a Windows that has been told to.
REFUSE_LONG_PATHS = r"""
import os, sys
def refuse(event, details):
    paths = [each for each in details[:2] if isinstance(each, (str, os.PathLike))]
    if event == "open" or event.startswith("os."):
        for path in map(os.fspath, paths):
            assert sys.platform != "win32" or path.startswith("\\\\?\\") or len(os.path.abspath(path)) < 260, path
sys.addaudithook(refuse)
from tflite_shim.commands.cli import main
sys.exit(main())
"""


def test_commands_take_long_paths_in_other_scripts_and_print_them_to_any_pipe(tmp_path):
    folder = tmp_path.joinpath(*["мои модели 模型 " + "x" * 60] * 4)
    os.makedirs(reached := Path(files.reachable(folder)))
    (reached / "модель.tflite").write_bytes(models.dense())
    np.save(reached / "вход.npy", x := models.sample(1, 4))
    variables = {"TFLITE_SHIM_CACHE": str(folder / "кэш"), "PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}

    def command(*words):
        line = [sys.executable, "-c", REFUSE_LONG_PATHS, *words]
        return subprocess.check_output(line, env=os.environ | variables).decode("cp1252")

    command("compile", folder / "модель.tflite", "-o", folder / "модуль.tfsm")
    for model in ("модель.tflite", "модуль.tfsm"):
        command("run", folder / model, "--input", folder / "вход.npy", "--output", folder / "выход.npz")
        with np.load(reached / "выход.npz") as saved:
            assert_array_equal(*saved.values(), models.dense_result(x))
    os.makedirs(reached / "набор/класс")
    for name in "яю":
        np.save(reached / f"набор/класс/{name}.npy", x)
    assert command("run", folder / "модель.tflite", "--input", folder / "набор").count(".npy") == 2
    command("compare", folder / "модуль.tfsm", "--against", folder / "модель.tflite", "--html", folder / "отчёт.html")
    assert "модуль.tfsm" in (reached / "отчёт.html").read_text(encoding="utf-8")
    assert r"\u043a\u044d\u0448: " in command("cache", "info")


def test_a_command_whose_reader_has_left_ends_quietly(tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.dense())
    command = [sys.executable, "-m", "tflite_shim", "inspect", "--json", tmp_path / "model.tflite"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@only_on_windows
@pytest.mark.parametrize(
    "path, expected",
    [
        ("C:/a/../{}", "\\\\?\\C:\\{}"),
        ("\\\\server\\share\\{}", "\\\\?\\UNC\\server\\share\\{}"),
        ("\\\\?\\C:\\{}", "\\\\?\\C:\\{}"),
        ("C:/short", "C:/short"),
    ],
)
def test_a_long_path_gets_the_prefix_that_lifts_the_limit(path, expected):
    assert files.reachable(path.format("x" * 250)) == expected.format("x" * 250)


def test_a_mapping_outlasts_its_stream_and_the_release_of_its_pages(tmp_path):
    (tmp_path / "file").write_bytes(content := np.random.default_rng(0).bytes(100_000))
    with files.open_regular(tmp_path / "file") as stream:
        mapping = memory.map_file(stream)
    memory.release_pages(mapping)
    assert mapping[:] == content and memoryview(mapping).readonly


def test_entries_in_use_can_be_written_again_cleared_and_evicted_without_harm(tmp_path, monkeypatch, recwarn):
    monkeypatch.setenv("TFLITE_SHIM_CACHE", str(tmp_path / "cache"))
    weights, x = models.sample(70_000, 4, seed=11), models.sample(1, 4)
    (tmp_path / "model.tflite").write_bytes(content := models.dense(weights))
    interpreter = Interpreter(tmp_path / "model.tflite")
    interpreter.allocate_tensors()
    (copy,) = cache.entry_names("", cache.MODEL)
    cache.write_entry(copy, lambda stream: stream.write(content))
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "10")
    cache.write_entry("other.tfsm", lambda stream: stream.write(b"x"))
    cache.clear()
    assert_array_equal(models.run(interpreter, x), models.dense_result(x, weights))
    del interpreter
    cache.clear()
    assert (os.listdir(tmp_path / "cache"), list(recwarn)) == ([], [])


def test_the_peak_follows_what_is_touched():
    assert 10 << 20 < (before := peak_resident_bytes()) < 1 << 36
    np.ones(1 << 20).sum()
    assert peak_resident_bytes() >= before


@only_on_windows
def test_a_replaced_file_keeps_its_access_list(tmp_path):
    from iree_core.system.windows_access import user
    from tests.support.windows import set_access_list, who_has_access

    (path := tmp_path / "private").write_bytes(b"old")
    set_access_list(path, f"D:P(A;;FA;;;{user()})(A;;FA;;;SY)")
    with replacing(path) as stream:
        stream.write(b"new")
    assert (path.read_bytes(), who_has_access(path)) == (b"new", {"user", "SY"})


@only_on_windows
@pytest.mark.parametrize(
    "descriptor, reason",
    [
        ("O:{me}D:(A;;FA;;;{me})(A;;FA;;;SY)(A;;FA;;;BA)", None),
        ("O:BAD:(A;;FA;;;BA)(A;;FR;;;WD)(A;OICIIO;GA;;;CO)(D;;FA;;;BG)", None),
        ("O:S-1-5-21-1-2-3-1002D:(A;;FA;;;{me})", "belongs to another user, S-1-5-21-1-2-3-1002"),
        ("O:{me}", "no access list"),
        ("O:{me}D:(A;;FA;;;{me})(A;ID;0x1301bf;;;AU)", "S-1-5-11 in its access list"),
        *(
            (f"O:SYD:(A;;{right};;;BU)", "S-1-5-32-545")
            for right in ("0x2", "0x4", "0x40", "SD", "WD", "WO", "GW", "GA")
        ),
    ],
)
def test_a_security_descriptor_is_trusted_only_if_no_stranger_can_change_its_file(descriptor, reason):
    from iree_core.system.windows_access import distrust, parse_descriptor, user

    found = distrust(parse_descriptor(descriptor.format(me=user())))
    assert found is None if reason is None else reason in found
