"""Checkpoints under savers that race, stall or die."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from iree_core.vmla.checkpoints import files

FORMS = {"save_slices": ["model"], "save_bundle": ["model.data-00000-of-00001", "model.index"]}
SAVER = """
import os, sys, numpy as np
from iree_core.vmla.checkpoints import files
save, path = getattr(files, sys.argv[1]), os.fsencode(sys.argv[2])
def save_all(number):
    save(path, {b"a": np.full(1000, number), b"b": np.full(1000, number)})
"""

each_form = pytest.mark.parametrize("form", FORMS)


def save(form, path, number):
    getattr(files, form)(os.fsencode(path), {b"a": np.full(1000, number), b"b": np.full(1000, number)})


def saved_number(path):
    checkpoint = files.open_checkpoint(os.fsencode(path), may_be_bundle=True)
    (number,) = {*checkpoint.read(b"a").tolist(), *checkpoint.read(b"b").tolist()}
    return number


def start_saver(form, path, source):
    command = [sys.executable, "-c", SAVER + source, form, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_bundle_gets_its_folders_as_in_tensorflow(tmp_path):
    save("save_bundle", tmp_path / "runs/first/model", 3)
    assert saved_number(tmp_path / "runs/first/model") == 3


@each_form
def test_threads_that_save_at_once_leave_one_whole_checkpoint(form, tmp_path):
    start = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        for first in range(0, 60, 3):
            numbers, path = range(first, first + 3), tmp_path / str(first // 9) / "model"
            path.parent.mkdir(exist_ok=True)
            list(pool.map(lambda number, path=path: (start.wait(), save(form, path, number)), numbers))
            assert saved_number(path) in numbers
            assert sorted(os.listdir(path.parent)) == FORMS[form]


@each_form
def test_a_reader_gets_one_whole_checkpoint_while_processes_save(form, tmp_path):
    path = tmp_path / "model"
    save(form, path, 0)
    savers = [start_saver(form, path, f"for _ in range(30): save_all({number})") for number in (1, 2)]
    while any(saver.poll() is None for saver in savers):
        assert saved_number(path) in (0, 1, 2)
        threading.Event().wait(0.002)
    assert [(saver.communicate(), saver.returncode)[1] for saver in savers] == [0, 0]
    assert saved_number(path) in (1, 2)


@pytest.mark.parametrize("form, renamings", [("save_slices", 0), *(("save_bundle", count) for count in range(4))])
def test_a_killed_save_loses_nothing_and_the_next_clears_up(form, renamings, tmp_path):
    path = tmp_path / "model"
    save(form, path, 1)
    source = f"""
left = iter(range({renamings}))
sys.addaudithook(lambda event, _: event == "os.rename" and next(left, None) is None and os._exit(9))
save_all(2)
"""
    with start_saver(form, path, source) as saver:
        assert saver.wait() == 9
    assert saved_number(path) == (2 if renamings >= 2 else 1)
    assert any(name.startswith(".") for name in os.listdir(tmp_path))
    save("save_slices", tmp_path / "other", 0)
    assert not any(name.startswith(".") for name in os.listdir(tmp_path))
    save(form, path, 3)
    assert (saved_number(path), sorted(os.listdir(tmp_path))) == (3, [*FORMS[form], "other"])


@each_form
def test_a_saver_that_stalls_while_it_writes_neither_blocks_another_nor_is_swept_up(form, tmp_path):
    path = tmp_path / "model"
    source = "os.fsync = lambda _: (print(flush=True), sys.stdin.read())\nsave_all(1)"
    with start_saver(form, path, source) as saver:
        saver.stdout.readline()
        save(form, path, 2)
        assert saved_number(path) == 2
        saver.communicate()
    assert (saver.returncode, saved_number(path), sorted(os.listdir(tmp_path))) == (0, 1, FORMS[form])
