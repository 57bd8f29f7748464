"""Each row of the table is chosen somewhere, becomes its instruction, and gives LiteRT's results."""

import pytest

from iree_core.compiler.backend.llvm import kernel_assembly
from iree_core.compiler.machine.formats import Nibbles
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.pipeline import plan
from iree_core.hal.cpu import host_features
from tests.support.differential import ORACLE_STEPS, LiteRT, assert_outputs
from tests.support.emulation import run_dispatches
from tests.support.instructions import HALF_USES, ROWS, TARGETS, layer_for
from tests.support.raw_kernels import CAN_EMULATE
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


@pytest.mark.parametrize("row, use", ROWS, ids=lambda each: each.name)
def test_instruction(row, use):
    units = 520 if use is Use.NIBBLES else 40  # Smaller weights are kept as bytes.
    layers = ((target, layer_for(row, use, target, rows=37, depth=64, units=units)) for target in TARGETS)
    target, (data, feeds) = next(found for found in layers if found[1])
    is_runnable, target = (
        target.features <= host_features() or (CAN_EMULATE and not target.is_x86),
        target.with_half(use in HALF_USES),
    )
    (segment,) = plan(import_entry(read_model(data), Request()), target).steps
    kernel = segment.commands[-1].kernel
    assert use is not Use.NIBBLES or isinstance(kernel.tile.format, Nibbles)
    assembly = kernel_assembly(kernel, target)
    assert row.name in assembly or (use is Use.CHANNELS and row.is_planar and "smlal" in assembly)
    if is_runnable:
        tolerance = 0.1 if use in HALF_USES else 1e-4
        assert_outputs(run_dispatches(data, feeds, target), LiteRT(data).run(feeds), [ORACLE_STEPS], atol=tolerance)
