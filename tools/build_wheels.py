"""Builds tflite-shim's wheels for every system, on Linux. `make wheels` installs what it needs.

Zig's C compiler brings the headers and symbol tables of each system, so the wheels need no container or SDK. They use
Python's stable ABI, so one serves every version.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy

ROOT = Path(__file__).resolve().parents[1]
OLDEST_PYTHON = "cp310"


class Platform(NamedTuple):
    zig_target: str
    uv_name: str
    tag: str


# The glibc is that of NumPy's wheels, and macOS 12 is the first to tell its CPU's features.
PLATFORMS = {
    "linux-x86_64": Platform("x86_64-linux-gnu.2.28", "x86_64-manylinux_2_28", "linux_x86_64"),
    "linux-aarch64": Platform("aarch64-linux-gnu.2.28", "aarch64-manylinux_2_28", "linux_aarch64"),
    "windows": Platform("x86_64-windows-gnu", "x86_64-pc-windows-msvc", "win_amd64"),
    "macos": Platform("aarch64-macos.12.0", "aarch64-apple-darwin", "macosx_12_0_arm64"),
}


def run(module: str, *arguments: str | Path, **variables: str) -> None:
    """If the module's command fails, that ends the build."""
    tools = os.path.dirname(sys.executable)  # auditwheel looks for patchelf on the PATH.
    environment = {**os.environ, "PATH": os.environ["PATH"] + os.pathsep + tools, **variables}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis failed: {shlex.join(command)}")


def describe_python(platform: Platform, folder: Path) -> None:
    """Lays out what setup.py needs of that system's Python and NumPy."""
    own_headers, headers = Path(sysconfig.get_path("include")), folder / "include"
    if not (own_headers / "Python.h").exists():
        sys.exit(f"This Python has no C headers in {own_headers}. Debian and Ubuntu have them in python3-dev.")
    shutil.copytree(own_headers, headers)
    shutil.copy(ROOT / "tools/pyconfig.h", headers)
    options = ["--python", sys.executable, "--python-platform", platform.uv_name, "--only-binary=:all:"]
    run("uv", "pip", "install", *options, "--target", folder / "packages", f"numpy=={numpy.__version__}")
    shutil.copytree(folder / "packages/numpy/_core/include", headers, dirs_exist_ok=True)
    if "windows" in platform.zig_target:
        write_import_library(headers, folder / "libs")


def write_import_library(headers: Path, folder: Path) -> None:
    """Tells the linker that python3.dll has what the headers declare. Only what is used gets imported."""
    text = "".join(header.read_text(encoding="utf-8") for header in headers.glob("*.h"))
    functions = re.findall(r"PyAPI_FUNC\([^)]*\)\s*(?:_Py_NO_RETURN\s+)?(_?Py\w+)", text)
    functions += re.findall(r"_Py\w+_SizeT", text)  # Macros give some functions these names.
    variables = [f"{name} DATA" for name in re.findall(r"PyAPI_DATA\([^)]*\)\s*(_?Py\w+)", text)]
    folder.mkdir()
    definition = folder / "python3.def"
    definition.write_text("\n".join(["LIBRARY python3.dll", "EXPORTS", *sorted({*functions, *variables})]), "utf-8")
    run("ziglang", "dlltool", "-m", "i386:x86-64", "-d", definition, "-l", folder / "python3.lib")


def build_wheel(platform: Platform, sdist: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        describe_python(platform, scratch / "python")
        shutil.unpack_archive(sdist, scratch / "source")
        (source,) = (scratch / "source").iterdir()
        tags = f"-C--build-option=--plat-name={platform.tag} --py-limited-api={OLDEST_PYTHON}"
        variables = {"TFLITE_SHIM_ZIG_TARGET": platform.zig_target, "TFLITE_SHIM_TARGET_PYTHON": f"{scratch}/python"}
        run("build", "--wheel", "--no-isolation", "--skip-dependency-check", tags, "-o", scratch, source, **variables)
        (wheel,) = scratch.glob("*.whl")
        if "linux" in platform.zig_target:
            run("auditwheel", "repair", "--wheel-dir", output, wheel)
        else:
            shutil.copy(wheel, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PLATFORMS, nargs="+", default=list(PLATFORMS))
    parser.add_argument("--output", type=Path, required=True, metavar="FOLDER")
    arguments = parser.parse_args()
    output = arguments.output
    for earlier in output.glob("tflite_shim-*"):  # An installer would prefer one that names a version of Python.
        earlier.unlink()
    # Building from a source archive keeps what a checkout has built for itself out of the wheels. It stays in the
    # folder: where no wheel fits, an installer then builds it or fails, and does not turn to the real TFLite.
    run("build", "--sdist", "--no-isolation", "--skip-dependency-check", "-o", output, ROOT)
    (sdist,) = output.glob("tflite_shim-*.tar.gz")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: build_wheel(PLATFORMS[name], sdist, output), arguments.only))
    print(*sorted(output.glob("tflite_shim-*")), sep="\n")


if __name__ == "__main__":
    main()
