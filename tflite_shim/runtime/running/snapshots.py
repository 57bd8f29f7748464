"""An interpreter's shapes, tensors and state as plain data, for pickling.

Tensors are stored as bytes, so that a snapshot crosses NumPy versions. The compiled code is not stored: the receiving
machine finds or makes its own.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.arithmetic import FULL, Arithmetic
from tflite_shim.runtime.loading.program import load_content
from tflite_shim.runtime.running.engine import Engine, Settings
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.slots import Slot

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION = 1

Snapshot = dict[str, Any]
_Contents = bytes | list[bytes]
_Engine = TypeVar("_Engine", bound=Engine)


def take_snapshot(engine: Engine) -> Snapshot:
    engine.tensors.fill_outputs()
    state = engine.workspace.state.items()
    return {
        "version": VERSION,
        "model": engine.program.content(),
        "settings": engine.settings._asdict(),
        "precision": engine.program.precision,
        "sessions": {subgraph: _session_snapshot(session) for subgraph, session in engine.sessions.items()},
        "buffers": {key: ref.array(np.uint8, (ref.length,)).tobytes() for key, ref in state if isinstance(ref, Buffer)},
        "host_values": {key: copy.deepcopy(ref.value) for key, ref in state if not isinstance(ref, Buffer)},
    }


def restore_snapshot(snapshot: Snapshot, engine_type: type[_Engine]) -> _Engine:
    if snapshot.get("version") != VERSION:
        raise ValueError(
            f"The interpreter was pickled in format version {snapshot.get('version')}; this reads {VERSION}."
        )
    settings = Settings(**snapshot["settings"])
    arithmetic = Arithmetic(settings.reference, snapshot.get("precision", FULL))
    engine = engine_type(load_content(snapshot["model"], arithmetic), settings)
    for subgraph, saved in snapshot["sessions"].items():
        _restore_session(engine.sessions[subgraph], saved)
    for key, contents in (_generators_as_buffers(snapshot["host_values"]) | snapshot["buffers"]).items():
        buffer = engine.workspace.state_ref(key)
        buffer.resize(len(contents))
        buffer.copy_from(Buffer.wrap(contents))
    for key, value in snapshot["host_values"].items():
        engine.workspace.state_ref(key, on_host=True).value = value
    return engine


def _generators_as_buffers(host_values: dict[str, Any]) -> dict[str, bytes]:
    """The first snapshots hold a random generator as a key, a counter and a stream."""
    buffers: dict[str, bytes] = {}
    for name, value in host_values.items():
        if name.startswith(("generator:", "flex generator:")) and value is not None:
            key, counter, stream = np.array(value, np.uint64)
            buffers |= {f"{name}:counter": counter.tobytes(), f"{name}:seeds": key.tobytes() + stream.tobytes()}
    return buffers


def _session_snapshot(session: Session) -> Snapshot:
    return {
        "allocated_shapes": session.allocated_shapes if session.is_allocated else None,
        "ready": session.ready,
        "last_inputs": list(map(_contents, session.last_inputs())) if session.last_run else None,
        "tensors": [
            (slot.shape, None if slot.array is None else _contents(slot.array))
            for slot in session.resizable + session.outputs
        ],
    }


def _restore_session(session: Session, saved: Snapshot) -> None:
    if saved["allocated_shapes"] is not None:
        for slot, shape in zip(session.resizable, saved["allocated_shapes"], strict=True):
            session.resize(slot, shape)
        session.allocate()
    if saved["last_inputs"] is not None:
        session.count_run()
        for slot, contents in zip(session.inputs, saved["last_inputs"], strict=True):
            _fill(slot, slot.shape, contents)
            session.save(slot)
    for slot, (shape, contents) in zip(session.resizable + session.outputs, saved["tensors"], strict=True):
        if contents is None:
            slot.shape, slot.array = shape, None
        else:
            _fill(slot, shape, contents)
    if not saved["ready"]:
        session.ready, session.plan = False, None


def _contents(array: NDArray[Any]) -> _Contents:
    return list(array.flat) if array.dtype.hasobject else array.tobytes()


def _fill(slot: Slot, shape: tuple[int, ...], contents: _Contents) -> None:
    if isinstance(contents, list):
        slot.hold(np.array(contents, object).reshape(shape))
    else:
        slot.hold(np.frombuffer(contents, slot.dtype).reshape(shape))
