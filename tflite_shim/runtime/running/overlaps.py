"""Makes it safe for a caller to bind one piece of memory to several tensors."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Container

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.running.plans import Plan, Refs, WrappingPlan


def unsafe_outputs(inputs: Refs, outputs: Refs, in_place: Container[tuple[int, int]]) -> list[int]:
    """The positions of the outputs that overlap another tensor, other than one input that they may update in place."""
    refs = [*inputs, *outputs]
    spans = sorted(
        (ref.address, ref.address + ref.length, number) for number, ref in enumerate(refs) if _has_bytes(ref)
    )
    starts, unsafe = [start for start, _, _ in spans], set[int]()
    for index, (start, end, number) in enumerate(spans):
        for other_start, other_end, other in itertools.islice(spans, index + 1, bisect.bisect_left(starts, end)):
            first, last = sorted((number, other))
            is_update = (start, end) == (other_start, other_end) and (last - len(inputs), first) in in_place
            if not (is_update and first < len(inputs)):
                unsafe.update(each - len(inputs) for each in (first, last) if each >= len(inputs))
    return sorted(unsafe)


class StagingPlan(WrappingPlan):
    """Computes some outputs aside, and copies them to their places, in order, once no input is needed."""

    def __init__(self, inputs: Refs, outputs: Refs, staged: list[int], bind: Callable[[Refs], Plan]) -> None:
        aside = {position: Buffer() for position in staged}
        self.inner = bind([aside.get(position, ref) for position, ref in enumerate(outputs)])
        self._copies = [(outputs[position], buffer) for position, buffer in aside.items()]
        super().__init__(self.inner.shapes, inputs, outputs, self.inner.output_shapes)

    def run(self, run_inner: Callable[[Plan], None]) -> None:
        run_inner(self.inner)
        for target, source in self._copies:
            target.copy_from(source)


def _has_bytes(ref: object) -> bool:
    return isinstance(ref, Buffer) and ref.length > 0
