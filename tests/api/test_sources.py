"""The compiler's fingerprint follows the content of its files, however few of them a start reads."""

import os
import time

import pytest

from tflite_shim import cache
from tflite_shim.runtime.loading import sources
from tflite_shim.runtime.loading.sources import Sources

LONG_AGO = 1_500_000_000


@pytest.fixture
def edit(tmp_path, cache_folder, monkeypatch):
    """Writes a source file, and gives it and its folders a time."""
    folder = tmp_path / "package/kernels"
    folder.mkdir(parents=True)
    cache_folder.mkdir(mode=0o700)
    monkeypatch.setattr(sources, "_folders", lambda: [str(tmp_path / "package")])

    def write(text, seconds=LONG_AGO, name="first.py"):
        is_new = not (folder / name).exists()
        (folder / name).write_text(text, "utf-8")
        for each in [folder / name, *[folder, folder.parent] * is_new]:
            os.utime(each, (seconds, seconds))

    return write


def next_start():
    recalled = Sources.recall()
    return (recalled.refreshed() if recalled else Sources.read()).fingerprint


def remembered():
    Sources.read().remember(bool)
    return next_start()


def test_it_follows_content_and_not_times(edit):
    edit("a = 1")
    first = remembered()
    edit("a = 1", LONG_AGO + 5)
    assert remembered() == first
    edit("a = 2", LONG_AGO + 9)
    assert next_start() != first


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of a file's last change of status")
def test_a_change_that_keeps_the_size_and_the_time_is_noticed(edit):
    edit("a = 1")
    first = remembered()
    time.sleep(2 * sources._TICK_SECONDS)
    edit("a = 2")
    assert next_start() != first


def test_a_new_file_is_noticed(edit):
    edit("a = 1")
    first = remembered()
    edit("b = 1", LONG_AGO + 5, "second.py")
    assert next_start() != first


def test_it_pushes_no_other_entry_out(edit, monkeypatch):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "2000")
    cache.write_entry("model.tfsm", lambda stream: stream.write(bytes(1990)))
    edit("a = 1")
    remembered()
    assert cache.entry_names("", "") == ["model.tfsm"]


def test_a_later_start_reads_no_file(edit, monkeypatch):
    edit("a = 1")
    first = remembered()
    monkeypatch.setattr(sources, "read_small", None)
    assert next_start() == first


def test_a_file_that_has_just_changed_is_not_trusted_by_its_status(edit, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLING_SECONDS", 1000)
    edit("a = 1", time.time() - 1)
    remembered()
    assert cache.entry_names("", cache.SOURCES) == []


def test_a_damaged_entry_is_not_believed(edit, cache_folder):
    edit("a = 1")
    first = remembered()
    (entry,) = cache_folder.iterdir()
    intact = entry.read_bytes()
    for position in range(len(intact)):
        for damaged in (intact[:position], intact[:position] + b"7" + intact[position + 1 :]):
            entry.write_bytes(damaged)
            assert next_start() == first
