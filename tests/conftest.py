import os
import tempfile
import zlib

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run a fixed sample of the tests")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % config.getoption("one_in") == 0]


def pytest_configure(config):
    """Tests neither read nor fill the user's cache."""
    folder = tempfile.TemporaryDirectory(prefix="tflite-shim-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TFLITE_SHIM_CACHE"] = folder.name
