"""Runs models with 16-bit products, on each target that has them."""

import numpy as np

from iree_core.compiler.machine.instructions import choose_for_half
from iree_core.compiler.pipeline import plan
from tests.support.contractions import runnable_targets
from tests.support.emulation import run_dispatches
from tests.support.modules import Compiled
from tests.support.raw_kernels import CAN_EMULATE, HALF_NEON_TARGET
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

NATIVE = [half for target in runnable_targets() if choose_for_half(half := target.with_half())]
TARGETS = NATIVE + [HALF_NEON_TARGET.with_half()] * CAN_EMULATE


def run_half(data, feeds, target):
    """The first output."""
    return (Compiled(data, target=target).run(feeds) if target in NATIVE else run_dispatches(data, feeds, target))[0]


def run_exactly(data, feeds):
    with np.errstate(all="ignore"):
        return Compiled(data, reference=True).run(feeds)[0]


def narrows(data, target):
    """Whether the model gets other kernels than at full precision."""

    def kernels(target):
        steps = plan(import_entry(read_model(data), Request()), target).steps
        return [command.kernel for step in steps for command in step.commands if hasattr(command, "kernel")]

    return kernels(target) != kernels(target.with_half(False))


def relative_error(found, exact, axis=None):
    exact = exact.astype(np.float64)
    return np.linalg.norm(found - exact, axis=axis) / np.linalg.norm(exact, axis=axis)


def normal(seed, *shape):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
