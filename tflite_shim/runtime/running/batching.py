"""Batches for models whose RESHAPE has a batch of 1 baked in.

Each sample runs on its own, so the result is the stacked single results whatever the model does across its first axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from iree_core.errors import ShapeError
from iree_core.hal.buffers import Buffer
from tflite_shim.file.tensor_types import NUMPY_TYPES
from tflite_shim.runtime.loading.interface import Shape, Shapes
from tflite_shim.runtime.running.plans import Plan, Refs, WrappingPlan

if TYPE_CHECKING:
    from tflite_shim.runtime.running.executor import Executor

_TRIAL_SIZE = 3  # A batch of 2 that is folded into another axis may broadcast by chance.


class Samples(NamedTuple):
    """How shapes divide. Inputs that keep their batch of 1 are shared by all samples."""

    number: int
    batched: list[int]  # The positions of the inputs that have one item for each sample.
    shapes: Shapes
    single: Plan

    def stacked(self, shape: Shape) -> Shape:
        """A leading 1 is the batch axis; any other shape gets one."""
        return (self.number, *(shape[1:] if shape[:1] == (1,) else shape))

    @property
    def output_shapes(self) -> list[Shape | None]:
        return [None if shape is None else self.stacked(shape) for shape in self.single.output_shapes]


def split(executor: Executor, shapes: Shapes, refusal: ShapeError) -> Samples:
    """Raises the refusal of these shapes, unless a baked batch explains it and the samples are independent."""
    entry = executor.entry
    batched = [
        position
        for position, (info, shape) in enumerate(zip(entry.inputs, shapes, strict=False))
        if info.shape[:1] == (1,) and len(shape) == len(info.shape) and shape[0] != 1
    ]
    numbers = {shapes[position][0] for position in batched}
    at_reshape = refusal.origin is not None and refusal.origin.name == "RESHAPE"
    # A target such as [1, -1] folds the batch into another axis, and then it is a later operator that fails.
    after_reshape = entry.has_reshape and len(batched) == len(shapes)
    has_strings = any(info.type == "STRING" for info in entry.inputs + entry.outputs)
    if len(numbers) != 1 or not (at_reshape or after_reshape) or not entry.is_stateless or has_strings:
        raise refusal

    def plan_for(size: int) -> Plan | None:
        resized = tuple((size, *shape[1:]) if position in batched else shape for position, shape in enumerate(shapes))
        inputs, outputs = [Buffer() for _ in entry.inputs], [Buffer() for _ in entry.outputs]
        try:
            return executor.new_module_plan(resized, inputs, outputs)
        except RuntimeError:
            return None

    # An axis that takes other sizes has a limit, as tokens have in a table of positions, and is no baked batch.
    is_open = any(0 in entry.inputs[position].dynamic_axes for position in batched)
    if plan_for(_TRIAL_SIZE) is not None or (is_open and not at_reshape and plan_for(2) is not None):
        raise refusal
    single = plan_for(1)
    if single is None or single.decided_by_runs:
        raise refusal
    return Samples(numbers.pop(), batched, shapes, single)


class SamplePlan(WrappingPlan):
    def __init__(self, executor: Executor, samples: Samples, inputs: Refs, outputs: Refs) -> None:
        self.samples, self.inner = samples, samples.single
        single, entry = samples.single, executor.entry
        self._feeds, self._results = [], []
        for position, (ref, single_ref) in enumerate(zip(inputs, single.inputs, strict=True)):
            dtype, is_new = NUMPY_TYPES[entry.inputs[position].type], not ref.length
            whole, one = _sized(ref, dtype, samples.shapes[position]), single_ref.array(dtype, single.shapes[position])
            if is_new:  # The module has given the single sample any initial contents.
                whole[...] = one
            self._feeds.append((one, whole, position in samples.batched))
        for info, ref, single_ref, shape in zip(
            entry.outputs, outputs, single.outputs, single.output_shapes, strict=True
        ):
            assert shape is not None
            dtype = NUMPY_TYPES[info.type]
            self._results.append((_sized(ref, dtype, (samples.number, *shape)), single_ref.array(dtype, shape)))
        super().__init__(samples.shapes, inputs, outputs, samples.output_shapes)

    def run(self, run_inner: Callable[[Plan], None]) -> None:
        for sample in range(self.samples.number):
            for one, whole, is_batched in self._feeds:
                one[...] = whole[sample] if is_batched else whole
            run_inner(self.inner)
            for whole, one in self._results:
                whole[sample] = one


def _sized(buffer: Buffer, dtype: type, shape: Shape) -> np.ndarray:
    buffer.resize(math.prod(shape) * np.dtype(dtype).itemsize)
    return buffer.array(dtype, shape)
