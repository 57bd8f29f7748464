import pytest

from iree_core.hal.commands import CommandBuffer
from iree_core.hal.device import Device
from iree_core.hal.executable import Executable
from tests.support.hal import build_test_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_test_library(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def create(library):
    """Makes a command buffer from a recorder, on a device of its own."""

    def create(recorder, threads=1, guard_pages=False):
        return CommandBuffer(Device(threads, guard_pages=guard_pages), Executable(library), recorder.finish())

    return create
