"""For each row of the table of multiply instructions, a target and a layer on which the compiler chooses it."""

import itertools

import numpy as np

from iree_core.compiler.machine.instructions import TABLE, Use, choose, choose_for_half
from iree_core.compiler.machine.target import Target
from tests.support.builder import Const, single_op
from tests.support.contractions import Operands
from tests.support.networks import Network

TARGETS = [
    Target.named(name)
    for name in (
        *("x86-64-v2", "x86-64-v3", "x86-64-v3+avxvnni", "x86-64-v4", "x86-64-v4+avx512vnni"),
        *("x86-64-v4+amx-int8+avx512vnni", "aarch64", "aarch64+dotprod", "aarch64+dotprod+i8mm"),
        "aarch64+dotprod+fullfp16",
    )
]
ROWS = [(row, use) for row in TABLE for use in Use if use in row.uses]
HALF_USES = Use.HALF | Use.KEPT_HALVES
_ARITHMETICS = {Use.SHORTS: "int16", Use.NIBBLES: "dynamic"} | dict.fromkeys(Use.FLOATS | HALF_USES, "float32")


def layer_for(row, use, target, rows, depth, units):
    """A model of at least this depth, and its feeds. None if the target always has a better instruction."""
    for length, has_lowest in itertools.product(range(depth, depth + 16, 4), (False, True)):
        operands = Operands(_ARITHMETICS.get(use, "int8"), length)
        weights = operands.weights((1, 3, 3, units), 3) if use is Use.CHANNELS else operands.weights((units, length))
        columns = weights.value.reshape(9, units).T if use is Use.CHANNELS else weights.value
        if has_lowest:
            columns[0, :2] = -128
        if row.features <= target.features and (row.block or _chosen(target, use, columns, length) is row):
            return _model(use, operands, weights, rows, units)
    return None


def _chosen(target, use, columns, length):
    return choose_for_half(target.with_half()) if use is Use.HALF else choose(target, use, columns, length)


def _model(use, operands, weights, rows, units):
    if use is Use.CHANNELS:
        inputs = [operands.input((1, 5, rows, units)), weights, operands.bias(units)]
        return single_op("DEPTHWISE_CONV_2D", inputs, operands.output, stride_h=1, stride_w=1, depth_multiplier=1)
    if use is Use.KEPT_HALVES:  # It takes a second layer.
        network = Network((1, rows, 1, weights.value.shape[1]))
        return network.finish(network.conv(network.conv(network.x, weights.value.shape[1]), units)), [network.sample()]
    if use is Use.NIBBLES:
        weights = Const(np.right_shift(weights.value, 4), weights.quant, "int4")
    inputs = [operands.input((rows, weights.value.shape[1])), weights, operands.bias(units)]
    return single_op("FULLY_CONNECTED", inputs, operands.output)
