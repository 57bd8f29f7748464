"""Where the cache is, whose entries it uses, and who may read them."""

import copy
import os
import pickle
import stat
import struct
import sys
import tempfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import run, sample
from tests.support.systems import WINDOWS, needs_modes, needs_root, not_on_windows
from tflite_shim import Interpreter, cache

LARGE_WEIGHTS = sample(70_000, 4)
X = sample(1, 4)
NOBODY = 65534


def check(weights=models.WEIGHTS):
    assert_array_equal(run(Interpreter(model_content=models.dense(weights)), X), models.dense_result(X, weights))


def modes(folder):
    return {stat.S_IMODE(entry.stat().st_mode) for entry in folder.iterdir()}


def let_others_write(path):
    if WINDOWS:
        from tests.support.windows import set_access_list

        set_access_list(path, "D:(A;;FA;;;WD)")
    else:
        path.chmod(0o777)


@pytest.fixture
def unset(monkeypatch, tmp_path):
    """No variable names a folder, and no folder has been warned of."""
    for name in ("TFLITE_SHIM_CACHE", "XDG_CACHE_HOME", "HOME", "LOCALAPPDATA", "USERPROFILE", "HOMEPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(cache, "_warned_of", set())
    monkeypatch.chdir(tmp_path)
    if not WINDOWS:
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)


@pytest.fixture
def model(monkeypatch):
    """A model that all can read, with a cache of root's beside it. pytest's own folders are private."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("TFLITE_SHIM_CACHE", f"{folder}/cache")
        path = Path(folder, "outer/inner/model.tflite")
        path.parent.mkdir(parents=True)
        path.write_bytes(models.dense(LARGE_WEIGHTS))
        yield path
    os.umask(umask)


def test_the_default_folder_is_where_the_system_keeps_caches_and_is_private(unset, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA" if WINDOWS else "HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    check()
    folder = tmp_path / {"win32": "", "darwin": "Library/Caches"}.get(sys.platform, ".cache") / "tflite-shim"
    assert (cache.info().folder, cache.info().entries) == (str(folder), len(list(folder.iterdir())))
    if WINDOWS:
        from tests.support.windows import who_has_access

        assert {who for path in (folder, *folder.iterdir()) for who in who_has_access(path)} == {"user", "SY"}
    else:
        assert (stat.S_IMODE(folder.stat().st_mode), modes(folder)) == (0o700, {0o600})


@pytest.mark.parametrize("setting", ["X=", "HOME=", "HOME=relative", "HOME={}/missing", "TFLITE_SHIM_CACHE=~/cache"])
def test_a_user_without_a_home_gets_no_cache_and_is_told(unset, tmp_path, monkeypatch, setting):
    monkeypatch.setenv(*setting.format(tmp_path).split("="))
    with pytest.warns(RuntimeWarning, match="no home folder"):
        check()
    assert (cache.info().problem, cache.clear(), os.listdir()) == ("this user has no home folder", 0, [])


def test_a_tilde_is_the_home(unset, tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", str(tmp_path))
    monkeypatch.setenv("TFLITE_SHIM_CACHE", "~/cache")
    check()
    assert os.listdir() == ["cache"]


def test_a_folder_that_others_can_write_is_neither_read_nor_written(compiled, cache_folder):
    check()
    before = set(cache_folder.iterdir())
    let_others_write(cache_folder)
    with pytest.warns(RuntimeWarning, match="other users .*can write") as caught:
        check(), check(2 * models.WEIGHTS)
    assert (len(compiled), set(cache_folder.iterdir()), len(caught)) == (3, before, 1)
    assert cache.info().problem in str(caught[0].message)


def test_entries_that_others_can_write_are_not_used(compiled, cache_folder):
    check()
    for entry in cache_folder.iterdir():
        let_others_write(entry)
    check(), check()
    assert len(compiled) == 2


@needs_modes
def test_a_folder_that_its_group_can_write_is_not_used(cache_folder):
    cache_folder.mkdir()
    cache_folder.chmod(0o770)
    assert "other users of its group can write" in cache.info().problem


@not_on_windows("user numbers")
def test_another_users_folder_is_not_used(compiled, cache_folder, monkeypatch):
    check()
    if os.geteuid() == 0:
        os.chown(cache_folder, 12345, 12345)
    monkeypatch.setattr(os, "geteuid", lambda: cache_folder.stat().st_uid + 1)
    with pytest.warns(RuntimeWarning, match="belongs to another user"):
        check()
    assert len(compiled) == 2


def behind_a_link(model):
    model.parent.chmod(0o700)
    (link := model.parents[2] / "link").symlink_to(model)
    return Interpreter(link)


def from_a_removed_file(model):
    with model.open("rb") as stream:
        model.unlink()
        return Interpreter(f"/proc/self/fd/{stream.fileno()}")


def with_an_access_list(model):
    owner, user, group, mask, others, read, anyone = 1, 2, 4, 0x10, 0x20, 4, 2**32 - 1
    entries = [(owner, 6, anyone), (user, 0, NOBODY), *((tag, read, anyone) for tag in (group, mask, others))]
    try:
        listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        os.setxattr(model, "system.posix_acl_access", listed)
    except OSError:
        pytest.skip("this file system has no access lists")
    return Interpreter(model)


def copied(duplicate):
    return lambda model: (model.chmod(0o600), duplicate(Interpreter(model)))[1]


def with_mode(level, mode):
    return lambda model: ([model, *model.parents][level].chmod(mode), Interpreter(model))[1]


PRIVATE_WAYS = {
    "a private file": with_mode(0, 0o600),
    "a file that shuts out its group": with_mode(0, 0o604),
    "a private folder": with_mode(1, 0o700),
    "a folder further up": with_mode(2, 0o750),
    "a folder that cannot be listed": with_mode(1, 0o711),
    "a link": behind_a_link,
    "a removed file": from_a_removed_file,
    "an access list": with_an_access_list,
    "bytes": lambda model: Interpreter(model_content=model.read_bytes()),
    "a copy": copied(copy.deepcopy),
    "a pickle": copied(lambda interpreter: pickle.loads(pickle.dumps(interpreter))),
}


@needs_root
@pytest.mark.parametrize("way", PRIVATE_WAYS)
def test_root_keeps_private_what_some_user_cannot_read(model, way):
    run(PRIVATE_WAYS[way](model), X)
    assert modes(Path(cache.folder())) == {0o600}


@needs_root
def test_what_is_compiled_after_a_file_has_become_private_is_private(model):
    interpreter = Interpreter(model)
    cache.clear()
    model.parent.chmod(0o700)
    run(interpreter, X)
    assert modes(Path(cache.folder())) == {0o600}


@needs_root
def test_a_folder_that_root_has_warmed_serves_another_user_and_says_what_it_lacks(model, python):
    source = f"""
        import os, sys, warnings
        from tflite_shim import Interpreter, cache
        import iree_core.system.drafts
        if sys.argv[2] == "serve":
            os.seteuid({NOBODY})
        Interpreter(sys.argv[1]).allocate_tensors()
        print("llvmlite" in sys.modules, cache.info().problem)
        if sys.argv[2] == "serve":
            with warnings.catch_warnings(record=True) as caught:
                for name in "ab":
                    cache.write_entry(name + cache.MODULE, lambda stream: stream.write(b"x"))
            print(len(caught), "Permission denied" in str(caught[0].message))
    """
    assert python(source, model, "warm") == "True None"
    assert modes(Path(cache.folder())) == {0o644}
    assert python(source, model, "serve") == "False None\n1 True"
