"""Times each multiply instruction that this CPU has against the core's peak: `python -m tools.benchmark_instructions`.

The peak is the rate of float multiply-adds on registers alone, at the target's width, times the products that the
instruction takes in their place. The rate is that of a whole dense layer, on one thread.
"""

import functools
import operator
import timeit
from collections.abc import Callable

import numpy as np

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.machine.target import Target
from iree_core.hal.cpu import host_features
from tests.support.instructions import ROWS, TARGETS, layer_for
from tests.support.modules import Compiled
from tests.support.raw_kernels import load

_ROWS, _DEPTH, _UNITS = 336, 512, 512
_SUMS, _ROUNDS = 12, 1 << 20


def seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=20))


@functools.cache
def float_peak(target: Target) -> float:
    """Multiply-adds per second."""
    lanes = target.lanes(np.float32)

    def emit(k: Builder) -> None:
        numbers = k.binding("numbers", np.float32)
        factor, *sums = (k.variable(numbers.load(row * lanes, lanes)) for row in range(1 + _SUMS))
        with k.loop(_ROUNDS):
            for total in sums:
                total.value = k.fma(total.value, factor.value, factor.value)
        numbers.store(0, functools.reduce(operator.add, (total.value for total in sums)))

    run = load(emit, target, bindings=("numbers",))
    return _ROUNDS * _SUMS * lanes / seconds(lambda: run(np.zeros((1 + _SUMS) * lanes, np.float32)))


def rate(data: bytes, feeds: list[np.ndarray], target: Target) -> float:
    model = Compiled(data, target=target, guard_pages=False)
    model.run(feeds)
    return feeds[0].size * _UNITS / seconds(lambda: model.call("", model.inputs, model.outputs, model.state))


def main() -> None:
    print("| Target | Instruction | Use | GMAC/s | Peak | Share |\n| --- | --- | --- | --- | --- | --- |")
    for target in (each for each in TARGETS if each.features <= host_features()):
        for row, use in ROWS:
            if use is not Use.CHANNELS and (layer := layer_for(row, use, target, _ROWS, _DEPTH, _UNITS)):
                peak = float_peak(target) * row.product.per_word * row.rows_at_once * row.gain
                reached = rate(*layer, target.with_half(use is Use.HALF))
                figures = f"{reached / 1e9:.0f} | {peak / 1e9:.0f} | {reached / peak:.0%}"
                print(f"| {target.name} | {row.name} | {use.name.lower()} | {figures} |")


if __name__ == "__main__":
    main()
