"""A whole call of a signature runner: resize, allocate, set, invoke and read."""

from __future__ import annotations

from typing import Any

from tflite_shim.runtime.running.handover import ResultPool
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.slots import Slot
from tflite_shim.runtime.running.tensors import Tensors

_LEAST_HANDED_OVER = 32 << 10
_LEAST_HANDED_OVER_IN_ALL = 1 << 20  # Less is copied in the time that it takes to bind other buffers.


class SignatureCalls:
    def __init__(self, tensors: Tensors, sessions: dict[int, Session]) -> None:
        self._tensors, self._sessions, self._pool = tensors, sessions, ResultPool()

    def call(
        self, subgraph: int, inputs: dict[str, int], outputs: dict[str, int], values: dict[str, Any]
    ) -> dict[str, Any]:
        """`inputs` and `outputs` give tensor indices by name."""
        session, tensors = self._sessions[subgraph], self._tensors
        if session.requests.lost:
            session.requests.before_whole_request()
        for name, value in values.items():
            if not session.try_resize(inputs[name], value.shape):
                tensors.resize(subgraph, inputs[name], value.shape)
        if not session.ready:
            session.allocate()
        large = _outputs_to_hand_over(session)
        if large:
            for name, value in values.items():
                if slot := session.slots.get(inputs[name]):
                    slot.checked(value)
            session.last_run = 0  # Nothing can refuse the values now, so the old ones need not be kept.
        try:
            for name, value in values.items():
                if not session.try_write(inputs[name], value):
                    tensors.write(subgraph, inputs[name], value)
            handed_over = self._hand_over(session, large) if large else {}
            if not large and not session.try_invoke():
                session.invoke()
        finally:
            for slot in session.inputs:
                slot.thread = 0  # The request is over, and cannot be lost.
        if session.has_views:  # They may be written at any time.
            for slot in session.inputs:
                session.save(slot)
        results: dict[str, Any] = {}
        for name, index in outputs.items():
            if index in handed_over:
                result = handed_over[index]
                if any(result is each for each in results.values()):  # A tensor may have two names.
                    result = result.copy()
            elif (result := session.try_read(index)) is None:
                result = tensors.read(subgraph, index)
            results[name] = result
        return results

    def _hand_over(self, session: Session, slots: list[Slot]) -> dict[int, Any]:
        """Runs, and gives the values of these outputs by tensor index."""
        taken = dict(zip(slots, self._pool.take([(slot.dtype, slot.shape) for slot in slots]), strict=True))
        session.invoke_into({slot: buffer for slot, (buffer, _) in taken.items()})
        return {slot.info.number: array for slot, (_, array) in taken.items()}


def _outputs_to_hand_over(session: Session) -> list[Slot]:
    """Those that are worth getting without a copy, if the session could work them out again."""
    room = 0
    for slot in () if session.keeps_outputs else session.outputs:
        room += len(slot.ref.memory)
    if room < _LEAST_HANDED_OVER_IN_ALL or session.has_views or not session.knows_output_shapes:
        return []
    sizes = {
        slot: slot.byte_count(slot.shape) for slot in session.outputs if session.slots.get(slot.info.number) is slot
    }
    large = [slot for slot, size in sizes.items() if size >= _LEAST_HANDED_OVER]
    return large if sum(sizes[slot] for slot in large) >= _LEAST_HANDED_OVER_IN_ALL else []
