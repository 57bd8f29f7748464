"""Drives any module that has TFLite's `Interpreter`, so that both sides run the very same calls."""

from __future__ import annotations

import contextlib
import functools
import importlib
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, cast

import numpy as np

from iree_core.dtypes import Array
from iree_core.system.files import reachable
from iree_core.tuples import NamedTuple
from tflite_shim.file.paths import is_bundled, open_model

KERNEL_SETS = {"default": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}

_LEAST_CALLS = 3


class Invocation(NamedTuple):
    """One invoke. `inputs` and `outputs` are tensor indices, or names if there is a signature.

    One that runs `afresh` starts from the model's initial state.
    """

    signature: str | None
    inputs: dict[Any, Array]
    outputs: tuple[Any, ...]
    afresh: bool = False


class Stint(NamedTuple):
    """The seconds of each of some calls in a row, and those of all for which the calling thread had a core."""

    calls: list[float]
    running: float


Outcome: TypeAlias = "list[Array] | str"
"""An invoke's outputs, or why there are none."""


def _with_genai_operators(module: ModuleType) -> Callable[..., Any]:
    with contextlib.suppress(ImportError):
        if module.__package__ == "ai_edge_litert":
            registerer = importlib.import_module("ai_edge_litert.pywrap_genai_ops").GenAIOpsRegisterer
            return functools.partial(module.InterpreterWithCustomOps, [registerer])
    return cast("Callable[..., Any]", module.Interpreter)


def model_source(module: str, path: str) -> dict[str, Any]:
    """The argument that gives the model to this module's `Interpreter`.

    TFLite's opens no bundles, and on Windows no path that is long or in another script.
    """
    is_plain = path.isascii() and reachable(path) == path and not is_bundled(path)
    if is_plain or module.partition(".")[0] == "tflite_shim":
        return {"model_path": path}
    with open_model(path) as stream:
        return {"model_content": stream.read()}


class Driver:
    def __init__(self, module: ModuleType, interpreter: Any = None) -> None:
        self._module, self.interpreter = module, interpreter
        self._reload: Callable[[], None] | None = None

    def load(self, path: str, threads: int, kernel_set: str = "AUTO", keep_tensors: bool = False) -> None:
        if self._module.__package__ != "tflite_shim":  # Nothing else resets TFLite's resource variables.
            self._reload = functools.partial(self.load, path, threads, kernel_set, keep_tensors)
        self.interpreter = None  # Two large models may not fit in memory.
        # LiteRT's cache updates need its registerer. That also adds a faulty attention kernel, which XNNPACK replaces.
        create = _with_genai_operators(self._module) if kernel_set == "AUTO" else self._module.Interpreter
        self.interpreter = create(
            **model_source(self._module.__name__, path),
            num_threads=threads,
            experimental_op_resolver_type=self._module.OpResolverType[kernel_set],
            experimental_preserve_all_tensors=keep_tensors,
        )

    def run(self, invocation: Invocation) -> list[Array] | None:
        """The invocation's outputs, or None where TFLite will not give them: from a signature, if one is empty."""
        if invocation.afresh:
            (self._reload or self.interpreter.reset_all_variables)()
        if invocation.signature is None:
            self._allocate(invocation)
            self._invoke(invocation)
            return [self._read(index) for index in invocation.outputs]
        try:
            values = self.interpreter.get_signature_runner(invocation.signature)(**invocation.inputs)
        except ValueError as error:
            if "Invalid tensor size" in str(error):
                return None
            raise
        return [np.asarray(values[name]) for name in invocation.outputs]

    def run_each(self, invocations: Sequence[Invocation]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for invocation in invocations:
            try:
                outputs = self.run(invocation)
                outcomes.append("an output is empty, and TFLite will not give it" if outputs is None else outputs)
            except (RuntimeError, ValueError) as error:
                outcomes.append(" ".join(str(error).split()))
        return outcomes

    def tensors(self, indices: Sequence[int], subgraph: int) -> dict[int, Array]:
        """Those of the tensors that can be read."""
        found = {}
        for index in indices:
            with contextlib.suppress(ValueError):
                value = self.interpreter.get_tensor(index, subgraph) if subgraph else self._read(index)
                found[index] = np.asarray(value)
        return found

    def time(self, invocation: Invocation, seconds: float, calls: int = _LEAST_CALLS) -> Stint:
        """Rounds of set, invoke and get: at least `calls` of them, over at least `seconds`."""
        outputs = self.run(invocation) or ()
        readable = [index for index, value in zip(invocation.outputs, outputs, strict=False) if value.size]
        runner = invocation.signature and self.interpreter.get_signature_runner(invocation.signature)
        times: list[float] = []
        running, end = time.thread_time(), time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < calls:
            if runner:
                runner(**invocation.inputs)
            else:
                self._invoke(invocation)
                for index in readable:
                    self.interpreter.get_tensor(index)
            times.append(time.perf_counter() - start)
        return Stint(times, time.thread_time() - running)

    def _allocate(self, invocation: Invocation) -> None:
        for index, value in invocation.inputs.items():
            if value.ndim:  # On AArch64, LiteRT crashes when it resizes to a scalar.
                self.interpreter.resize_tensor_input(index, value.shape)
        self.interpreter.allocate_tensors()

    def _invoke(self, invocation: Invocation) -> None:
        for index, value in invocation.inputs.items():
            self.interpreter.set_tensor(index, value)
        self.interpreter.invoke()

    def _read(self, index: int) -> Array:
        try:
            return np.asarray(self.interpreter.get_tensor(index))
        except ValueError:
            details = next(each for each in self.interpreter.get_tensor_details() if each["index"] == index)
            if 0 not in details["shape"]:
                raise
            return np.empty(details["shape"], details["dtype"])  # TFLite refuses to read an empty tensor.
