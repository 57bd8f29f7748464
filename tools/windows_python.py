"""Runs a Windows Python on this checkout under Wine: `.venv-wheels/bin/python -m tools.windows_python -m pytest`.

It needs Wine 8 or newer, and micromamba. The first run puts conda-forge's Python, the dependencies and Wine's own
files into `.venv-windows`, or the folder that WINDOWS_ROOT names. The extensions come from the Windows wheel.
"""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

from tools.build_wheels import PLATFORMS, ROOT, run

RIG = Path(os.environ.get("WINDOWS_ROOT") or ROOT / ".venv-windows").resolve()
HOME = RIG / "python"
PACKAGES = HOME / "Lib/site-packages"
NATIVE, TEST_KERNELS = ROOT / "iree_core/hal/native", ROOT / "tests/hal/kernels.c"
VERSION = "3.11"  # Later ones ask Windows for its version in a way that Wine 8 does not answer.
DEBIAN_WINE = "/usr/lib/wine"  # Its commands on the PATH complain that the 32-bit Wine is missing.

RANDOM_LIBRARY = """
unsigned char SystemFunction036(void* bytes, unsigned long count);  // RtlGenRandom
__declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
"""

ENVIRONMENT = {
    "WINEDEBUG": "-all",
    **{name: value for name, value in os.environ.items() if name not in ("DISPLAY", "PYTHONDONTWRITEBYTECODE")},
    "WINEPREFIX": str(RIG / "wine"),
    "WINEPATH": f"Z:{HOME}/Library/bin",
    # Wine's own C runtime lacks functions that NumPy calls. The rest would ask for downloads or open windows.
    "WINEDLLOVERRIDES": "ucrtbase=native,builtin;mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe=",
    "HAL_TEST_KERNELS": f"Z:{RIG}/kernels.o",
    "LC_ALL": "C.UTF-8",  # Wine reads file names in the locale's encoding.
}


def find_program(*names: str) -> str:
    found = (shutil.which(name, path=DEBIAN_WINE + os.pathsep + os.environ["PATH"]) for name in names)
    return next(filter(None, found), None) or sys.exit(
        f"The tests for Windows need {names[-1]}, which is not installed."
    )


def run_detached(*command: str) -> int:
    """For whatever starts Wine's services, which stay, and would keep any pipe of ours open."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return subprocess.run(command, env=ENVIRONMENT, **streams).returncode


def install(*requirements: str | Path) -> None:
    platform = ["--python-platform", PLATFORMS["windows"].uv_name, "--python-version", VERSION, "--only-binary=:all:"]
    run("uv", "pip", "install", "--python", sys.executable, *platform, "--target", PACKAGES, *requirements)


def install_python() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    source = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge", f"python={VERSION}"]
    with tempfile.TemporaryDirectory(dir=RIG) as downloads:
        create = [
            find_program("micromamba"),
            "create",
            "--quiet",
            "--yes",
            "--root-prefix",
            downloads,
            "--prefix",
            HOME,
        ]
        subprocess.run([*create, *source], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(HOME / "lib", ignore_errors=True)  # Linux's place for packages. To Wine, it has the name of Lib.
    if run_detached(find_program("wine64", "wine"), "winecfg", "-v", "win10"):
        sys.exit("Wine could not set itself up.")


def add_missing_library() -> None:
    """Extensions in Rust, such as tokenizers, take random numbers from a library of Windows 10 that Wine 8 lacks."""
    (source := RIG / "random.c").write_text(RANDOM_LIBRARY, "utf-8")
    library = HOME / "Library/bin/bcryptprimitives.dll"
    run("ziglang", "cc", "-target", PLATFORMS["windows"].zig_target, "-shared", "-s", source, "-o", library)


def install_dependencies() -> None:
    (unused := RIG / "unused.txt").write_text("\n".join(["import-linter", "mypy", "ruff", "ziglang"]), "utf-8")
    install("--requirements", ROOT / "pyproject.toml", "--extra", "dev", "--excludes", unused)


def install_checkout() -> None:
    """Leaves only the wheel's metadata and hook installed, and its extensions beside their sources."""
    with tempfile.TemporaryDirectory() as folder:
        run("tools.build_wheels", "--only", "windows", "--output", folder, PYTHONPATH=str(ROOT))
        install("--no-deps", "--reinstall", *Path(folder).glob("*.whl"))
    for package in (PACKAGES / "tflite_shim", PACKAGES / "iree_core"):
        for extension in package.rglob("*.pyd"):
            place = ROOT / extension.relative_to(PACKAGES)
            place.unlink(missing_ok=True)  # A running Python may have it mapped.
            shutil.copy(extension, place)
        shutil.rmtree(package)
    (PACKAGES / "checkout.pth").write_text(f"Z:{ROOT}\n", encoding="utf-8")


def compile_test_kernels() -> None:
    """On Windows the tests would do this, but Zig does not run under Wine 8."""
    flags = ["-target", "x86_64-linux-gnu", "-g0", "-O2", "-fPIC", "-fno-stack-protector", f"-I{NATIVE}"]
    run("ziglang", "cc", *flags, "-c", TEST_KERNELS, "-o", RIG / "kernels.o")


def set_up() -> None:
    RIG.mkdir(parents=True, exist_ok=True)
    steps = {
        install_python: [],
        add_missing_library: [],
        install_dependencies: [ROOT / "pyproject.toml"],
        install_checkout: [ROOT / "setup.py", *ROOT.glob("*/*/native/*.*")],
        compile_test_kernels: [TEST_KERNELS, NATIVE / "library.h"],
    }
    for step, sources in steps.items():
        stamp = RIG / f"{step.__name__}.stamp"
        if not stamp.exists() or any(source.stat().st_mtime > stamp.stat().st_mtime for source in sources):
            step()
            stamp.touch()


def copy(pipe: IO[bytes], descriptor: int) -> None:
    with open(descriptor, "wb", buffering=0, closefd=False) as file:
        shutil.copyfileobj(pipe, file)


def main() -> int:
    wine = find_program("wine64", "wine")
    set_up()
    if run_detached(find_program("wineserver"), "--persistent=20") == 0:  # Otherwise it is running already.
        run_detached(wine, "wineboot")
    # Windows' Python cannot start on a stream that Wine has made from a regular file.
    is_file = [stat.S_ISREG(os.fstat(descriptor).st_mode) for descriptor in range(3)]
    stdin = subprocess.DEVNULL if is_file[0] else None
    stdout, stderr = (subprocess.PIPE if each else None for each in is_file[1:])
    command = [wine, HOME / "python.exe", *sys.argv[1:]]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=stdin, stdout=stdout, stderr=stderr, bufsize=0) as python:
        pipes = [(python.stdout, 1), (python.stderr, 2)]
        copiers = [threading.Thread(target=copy, args=pair) for pair in pipes if pair[0]]
        for copier in copiers:
            copier.start()
        for copier in copiers:
            copier.join()
    return python.returncode


if __name__ == "__main__":
    sys.exit(main())
