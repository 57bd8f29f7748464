"""The stand-ins' wheels. .ci/check-wheel installs them with pip and uv."""

import importlib.metadata
import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from tflite_shim.api.aliases import MODULES, VERSIONS

FOLDER = Path(__file__).parents[2] / "stand-ins"
NAMES = ["tflite-runtime", "ai-edge-litert"]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """By name, and then by version."""
    folder = tmp_path_factory.mktemp("dist")
    (folder / "tflite_runtime-2.15.0+shim-py3-none-any.whl").write_text("left by an earlier build")
    runpy.run_path(str(FOLDER / "build.py"))["build_all"](folder)
    found = {name: {} for name in NAMES}
    for path in folder.iterdir():
        name, version, *_ = parse_wheel_filename(path.name)
        found[name][version] = path
    return found


def metadata_of(wheel):
    (folder,) = (entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info"))
    return importlib.metadata.PathDistribution(folder).metadata


@pytest.mark.parametrize(
    "text, best_real_release",
    [
        ("tflite-runtime", "2.14.0"),
        ("tflite-runtime==2.14.0", "2.14.0"),
        ("tflite-runtime==2.13.0", "2.13.0"),
        ("tflite-runtime>=2.5,<2.12", "2.11.0"),
        ("ai-edge-litert==2.4.1", "2.4.1"),
        ("ai-edge-litert~=1.2", "1.4.0"),
        ("ai-edge-litert==2.1.*", "2.1.6"),
        ("ai-edge-litert>=2.0.2,<3", "2.10.0"),
    ],
)
def test_a_stand_in_outranks_the_release_that_a_requirement_would_get(wheels, text, best_real_release):
    requirement = Requirement(text)
    assert max(requirement.specifier.filter(wheels[requirement.name])) > Version(best_real_release)


@pytest.mark.parametrize("name", NAMES)
def test_the_metadata_says_what_they_are_and_requires_this_release(wheels, name):
    ours = importlib.metadata.metadata("tflite-shim")
    for version, wheel in wheels[name].items():
        metadata = metadata_of(wheel)
        assert version.local and Version(metadata["Version"]) == version
        assert "stand-in" in metadata["Summary"] and "Private :: Do Not Upload" in metadata.get_all("Classifier")
        assert metadata.get_all("Requires-Dist") == [f"tflite-shim=={ours['Version']}"]
        assert metadata["Requires-Python"] == ours["Requires-Python"]


@pytest.mark.parametrize("name", NAMES)
def test_every_module_of_the_table_is_ours(wheels, name):
    package = name.replace("-", "_")
    modules = {alias: ours for alias, ours in MODULES.items() if alias.startswith(package)}
    source = f"""
import importlib, {package}
for alias, ours in {modules}.items():
    assert importlib.import_module(alias) is importlib.import_module(ours), alias
print({package}.__version__, {package}.interpreter.__name__)
try:
    from {package} import metrics_portable
except ImportError as error:
    assert "install the real {name}" in str(error)
else:
    raise SystemExit("the real package was imported")
"""
    environment = {**os.environ, "PYTHONPATH": str(wheels[name][max(wheels[name])])}
    printed = subprocess.check_output([sys.executable, "-c", source], env=environment, text=True)
    assert printed.split() == [VERSIONS[package], "tflite_shim.interpreter"]


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_of_the_clone_builds_the_version_that_it_states(name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER / name)
    wheel = runpy.run_path("backend.py")["build_wheel"](str(tmp_path), None, None)
    metadata = metadata_of(tmp_path / wheel)
    assert metadata["Name"] == name and f'version = "{metadata["Version"]}"' in Path("pyproject.toml").read_text()
