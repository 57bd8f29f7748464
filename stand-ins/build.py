"""Builds the stand-ins: distributions that have the names of TFLite's, and whose modules are tflite-shim's.

Their modules come from the table in tflite_shim/api/aliases.py.
`python stand-ins/build.py FOLDER` builds every version.
"""

from __future__ import annotations

import os
import re
import runpy
import sys
import tempfile
from pathlib import Path

from flit_core import buildapi

ROOT = Path(__file__).resolve().parents[1]
ALIASES = runpy.run_path(str(ROOT / "tflite_shim/api/aliases.py"))

# A wheel has one version, so each release that a project may pin gets a wheel of its own.
OLDER_RELEASES = {
    "tflite-runtime": "2.5.0 2.7.0 2.8.0 2.9.1 2.10.0 2.11.0 2.12.0 2.13.0",
    "ai-edge-litert": "1.0.0 1.0.1 1.1.0 1.1.1 1.1.2 1.2.0 1.3.0 1.4.0 2.0.2 2.0.3"
    " 2.1.0 2.1.1 2.1.2 2.1.3 2.1.4 2.1.5 2.1.6 2.2.0 2.3.0",
}
# Installers take the highest version that fits. Without this one, LiteRT's next release would displace its stand-in.
CEILINGS = {"ai-edge-litert": "2.99.0"}
# A version with this label satisfies a pin of the release, ranks above it, and is refused by PyPI.
LABEL = "shim"

PACKAGE = '''\
"""A stand-in for {name}, whose modules are tflite-shim's."""

from tflite_shim.api.aliases import stand_in_for

__version__ = "{version}"
stand_in_for(__name__)
'''

MODULE = '''\
"""A stand-in for `{alias}`."""

import sys

from {ours} import *  # For tools that read imports without running them.

sys.modules[__name__] = sys.modules["{ours}"]
'''


def followed_release(name: str) -> str:
    return str(ALIASES["VERSIONS"][_package(name)])


def build(name: str, version: str, folder: str | Path) -> str:
    """Writes a wheel into `folder`. Gives the file's name."""
    output, start = os.path.abspath(folder), os.getcwd()
    with tempfile.TemporaryDirectory() as sources:
        _write_sources(name, version, Path(sources))
        os.chdir(sources)  # Where flit looks for the project.
        try:
            return str(buildapi.build_wheel(output))
        finally:
            os.chdir(start)


def build_from_clone(
    name: str, wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Given a name, the `build_wheel` hook of that stand-in's folder."""
    return build(name, followed_release(name), wheel_directory)


def build_all(folder: Path) -> None:
    """Replaces any earlier stand-ins, which may require another version of tflite-shim."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, older in OLDER_RELEASES.items():
        for earlier in folder.glob(f"{_package(name)}-*+{LABEL}-*.whl"):
            earlier.unlink()
        for version in filter(None, [*older.split(), followed_release(name), CEILINGS.get(name)]):
            build(name, version, folder)


def _package(name: str) -> str:
    return name.replace("-", "_")


def _write_sources(name: str, version: str, folder: Path) -> None:
    package = _package(name)
    modules = {alias: module for alias, module in ALIASES["MODULES"].items() if alias.startswith(f"{package}.")}
    project = (ROOT / "stand-ins" / name / "pyproject.toml").read_text(encoding="utf-8")
    project = re.sub(r"(?m)^version = .*", f'version = "{version}+{LABEL}"', project)
    api_version = followed_release(name) if version == CEILINGS.get(name) else version
    files = {"pyproject.toml": project, f"{package}/__init__.py": PACKAGE.format(name=name, version=api_version)}
    for alias, module in modules.items():
        files[f"{alias.replace('.', '/')}.py"] = MODULE.format(alias=alias, ours=module)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    build_all(Path(sys.argv[1]))
