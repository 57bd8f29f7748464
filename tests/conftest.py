import dataclasses
import os
import platform
import signal
import tempfile
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

from iree_core.compiler.machine.target import Target
from iree_core.compiler.passes import rewrite
from tests.support import software_amx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run a fixed sample of the tests")
    parser.addoption("--whole", action="append", default=[], metavar="PATH", help="and all that start so")
    parser.addoption("--tuned-for", metavar="CPU,L1,L2", help="as if on that CPU of LLVM's, with caches of so many KiB")
    parser.addoption("--software-amx", action="store_true", help="with a stand-in for AMX in place of the CPU's own")


def pytest_collection_modifyitems(config, items):
    one_in, whole = config.getoption("one_in"), tuple(config.getoption("whole"))
    items[:] = [
        item for item in items if zlib.crc32(item.nodeid.encode()) % one_in == 0 or item.nodeid.startswith(whole)
    ]
    if config.getoption("software_amx") and not software_amx.is_possible():
        for item in items:
            item.add_marker(pytest.mark.skip("the stand-in for AMX needs AVX-512 and VNNI"))


def pytest_configure(config):
    """Tests neither read nor fill the user's cache."""
    folder = tempfile.TemporaryDirectory(prefix="tflite-shim-tests-", ignore_cleanup_errors=True)  # Mapped on Windows.
    config.add_cleanup(folder.cleanup)
    os.environ["TFLITE_SHIM_CACHE"] = os.path.join(folder.name, "cache")
    if config.getoption("software_amx") and software_amx.is_possible():
        software_amx.install()
    if tuning := config.getoption("tuned_for"):
        cpu, l1, l2 = tuning.split(",")
        pretended = dataclasses.replace(Target.host(), cpu=cpu, l1_bytes=int(l1) << 10, l2_bytes=int(l2) << 10)
        real = Target.host
        Target.host = staticmethod(lambda: pretended if real().name == pretended.name else real())


@pytest.fixture(autouse=True, scope="session")
def handle_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and child processes inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def verify_after_each_rewrite(monkeypatch):
    monkeypatch.setattr(rewrite, "verifies_graphs", True)


@pytest.fixture(autouse=platform.machine() == "aarch64", scope="session")
def spare_litert_scalar_resizes():
    """On AArch64, LiteRT 2.4.1 crashes when it resizes a tensor to a scalar."""
    from ai_edge_litert.interpreter import Interpreter

    resize = Interpreter.resize_tensor_input

    def careful_resize(self, input_index, tensor_size, strict=False):
        if np.shape(tensor_size) != (0,):
            resize(self, input_index, tensor_size, strict)
        elif any(len(details["shape"]) for details in self.get_input_details() if details["index"] == input_index):
            pytest.skip("LiteRT would crash")

    with mock.patch.object(Interpreter, "resize_tensor_input", careful_resize):
        yield
