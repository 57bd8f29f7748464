"""Builds manylinux wheels of tflite-shim, for both architectures, on either. `make wheels` installs what it needs.

Zig's C compiler brings the headers and symbol tables of old glibc releases for each architecture, so the wheels need
no container and do not depend on this machine's C library.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ziglang

ROOT = Path(__file__).resolve().parents[1]
ARCHITECTURES = ("x86_64", "aarch64")
GLIBC = "2.28"  # That of NumPy's wheels.

_DESCRIBE_PYTHON = """
import json, sys, sysconfig
print(json.dumps([sys.executable, *sysconfig.get_config_vars("INCLUDEPY", "EXT_SUFFIX", "MULTIARCH")]))
"""


@dataclass(frozen=True)
class Python:
    executable: str
    headers: str
    extension_suffix: str
    multiarch: str  # As in "x86_64-linux-gnu".


def run(*command: str | Path, **variables: str) -> str:
    """Gives what the command printed. If it fails, that ends the build."""
    tools = os.path.dirname(sys.executable)  # auditwheel looks for patchelf on the PATH.
    environment = {**os.environ, "PATH": os.environ["PATH"] + os.pathsep + tools, **variables}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis failed: {shlex.join(map(str, command))}")
    return done.stdout


def describe(name: str) -> Python:
    python = Python(*json.loads(run(name, "-c", _DESCRIBE_PYTHON)))
    if not Path(python.headers, "Python.h").exists():
        sys.exit(f"{name} has no C headers in {python.headers}. Debian and Ubuntu have them in python3-dev.")
    return python


def compiler_variables(python: Python, architecture: str, scratch: Path) -> dict[str, str]:
    """Makes setuptools build for `architecture`. Python's and NumPy's headers describe the same ABI on both."""
    triple = f"{architecture}-linux-gnu"
    zig = Path(ziglang.__file__).with_name("zig")
    compiler = shlex.join([str(zig), "cc", "-target", f"{triple}.{GLIBC}"])
    # Debian's pyconfig.h includes a file of the target's, and has installed only the host's.
    headers = Path(python.headers)
    (scratch / triple).mkdir()
    (scratch / triple / headers.name).symlink_to(headers.parent / python.multiarch / headers.name)
    return {
        "CC": compiler,
        "LDSHARED": f"{compiler} -shared -s",
        "CFLAGS": f"-DNDEBUG -fno-strict-overflow -I{shlex.quote(str(scratch))}",
        "CPPFLAGS": "",
        "LDFLAGS": "",
        "SETUPTOOLS_EXT_SUFFIX": python.extension_suffix.replace(python.multiarch, triple),
    }


def build_wheel(python: Python, architecture: str, sdist: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        pip = [sys.executable, "-m", "pip", "--python", python.executable]
        platform = f"--config-settings=--build-option=--plat-name=linux_{architecture}"
        variables = compiler_variables(python, architecture, scratch)
        run(*pip, "wheel", "--no-deps", platform, "--wheel-dir", scratch, sdist, **variables)
        (wheel,) = scratch.glob("*.whl")
        run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", output, wheel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON", help="each gets wheels of its own")
    parser.add_argument("--output", type=Path, required=True, metavar="FOLDER")
    arguments = parser.parse_args()
    pythons = [describe(name) for name in arguments.pythons]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(ARCHITECTURES)) as pool:
        # Building from a source archive keeps what a checkout has built for itself out of the wheels.
        run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
        (sdist,) = Path(folder).glob("*.tar.gz")
        builds = [
            pool.submit(build_wheel, python, architecture, sdist, arguments.output)
            for python in pythons
            for architecture in ARCHITECTURES
        ]
        for build in builds:
            build.result()
    print(*sorted(arguments.output.glob("tflite_shim-*.whl")), sep="\n")


if __name__ == "__main__":
    main()
