"""Module files of format version 1 must keep working. tools/store_modules.py wrote the ones here."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from iree_core import system
from iree_core.hal.cpu import host_architecture
from iree_core.vm.module_format import load_module
from iree_core.vm.verifier import verify_module
from iree_core.vmla.call import find_kernel
from tests.support.export_models import run
from tests.support.systems import only_on_linux
from tflite_shim import Interpreter
from tools.store_modules import FEEDS, LINUX_ONLY, NEWEST, SIGNATURES, TARGETS, parameters

NAMES = [model.__name__ for model in FEEDS]
FOLDERS = [pytest.param(LINUX_ONLY, marks=only_on_linux("room for code without stack probes")), NEWEST]
OWN_TARGET, OTHER_TARGET = TARGETS if host_architecture() == "x86_64" else reversed(TARGETS)


@pytest.mark.parametrize("folder", FOLDERS, ids=["first", "portable"])
@pytest.mark.parametrize("name", NAMES)
def test_it_gives_litert_s_results(name, folder):
    with np.load(folder / f"{name}.npz") as arrays:
        feeds, expected = ([arrays[key] for key in arrays if key.startswith(side)] for side in ("input", "output"))
    for got, wanted in zip(run(Interpreter(folder / f"{name}.{OWN_TARGET}.tfsm"), *feeds), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_one_for_another_cpu_is_sound_but_refused(name):
    content = (LINUX_ONLY / f"{name}.{OTHER_TARGET}.tfsm").read_bytes()
    module = load_module(content)
    assert content[8:12] == b"\1\0\0\0"
    assert len(verify_module(module)) == len(module.functions)
    assert any(each.name.startswith("vmla.") for each in module.imports) == (name == "distinct_squares")
    with pytest.raises(ValueError, match=f"compiled for {OTHER_TARGET}, but this CPU is"):
        Interpreter(model_content=content)


def test_one_of_the_first_release_is_refused_where_its_code_is_unsafe(monkeypatch):
    monkeypatch.setattr(system, "NEEDS_PORTABLE_KERNELS", True)
    Interpreter(NEWEST / f"digits.{OWN_TARGET}.tfsm").allocate_tensors()
    with pytest.raises(ValueError, match=r"safe only on Linux\. Compile it again"):
        Interpreter(LINUX_ONLY / f"digits.{OWN_TARGET}.tfsm")


def accepts_calls_to(pinned, present):
    """Parameters may be added at the end if they have defaults."""
    added = present[len(pinned) :]
    return present[: len(pinned)] == pinned and all(name == "*" or name.endswith("=") for name in added)


def test_numpy_kernels_keep_the_names_and_parameters_that_modules_use():
    pinned = json.loads(SIGNATURES.read_text())
    present = {name: parameters(kernel) for name in pinned if (kernel := find_kernel(name))}
    assert pinned.keys() - present.keys() == set()
    assert {name: now for name, now in present.items() if not accepts_calls_to(pinned[name], now)} == {}
