"""Builds exported folders, and runs their models through a C program."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.systems import LINUX
from tflite_shim.file.tensor_types import NUMPY_TYPES

SOURCES = Path(__file__).parents[1] / "export"
WARNINGS = "-Wall -Wextra -Wno-unused-parameter -Werror"
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def succeed(*command, **options):
    if not LINUX:
        pytest.skip("exported libraries are built and run on Linux")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_program(folder, name, flags, compiler="cc"):
    """Links one of the tests' C programs with the static library."""
    library, program = folder / "libtensorflowlite_c.a", folder / name
    succeed("make", "-C", folder, f"CC={compiler}", f"CFLAGS={WARNINGS} {flags}", library.name)
    options = f"{WARNINGS} {flags} -pthread".split()
    succeed(compiler, *options, f"-I{folder}/include", SOURCES / f"{name}.c", library, "-lm", "-o", program)
    return program


class CClient:
    """Talks to driver.c. Leaving the context checks that it ends cleanly, which under ASan means without leaks."""

    def __init__(self, *command):
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=1"}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.quantization = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)
        assert self._process.returncode == 0

    def send(self, *words, payload=b""):
        """Gives the tensors that the command wrote, or raises the error that the library reported."""
        self._process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + payload)
        self._process.stdin.flush()
        tensors, self.quantization = [], []
        while (line := self._process.stdout.readline().decode()).startswith("tensor "):
            _, type_name, scale, zero_point, *extents = line.split()
            dtype, shape = np.dtype(NUMPY_TYPES[type_name]), tuple(map(int, extents))
            content = self._process.stdout.read(math.prod(shape) * dtype.itemsize)
            tensors.append(np.frombuffer(content, dtype).reshape(shape))
            self.quantization.append((float.fromhex(scale), int(zero_point)))
        if line.startswith("error"):
            raise RuntimeError(line)
        assert line.startswith("ok"), "the program has crashed"
        return tensors

    def open(self, path, threads=1):
        self.send("open", threads, path)

    def resize(self, position, shape):
        self.send("resize", position, len(shape), *shape)

    def run(self, *feeds):
        for position, feed in enumerate(feeds):
            self.resize(position, feed.shape)
        self.send("allocate")
        for position, feed in enumerate(feeds):
            self.send("set", position, feed.nbytes, payload=feed.tobytes())
        self.send("invoke")
        return self.send("get")
