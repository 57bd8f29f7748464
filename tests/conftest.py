import os
import tempfile

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests neither read nor fill the user's cache."""
    folder = tempfile.TemporaryDirectory(prefix="tflite-shim-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TFLITE_SHIM_CACHE"] = folder.name
