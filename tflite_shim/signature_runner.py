"""Calls a model by the names in one of its signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from tflite_shim.runtime.details import Details
from tflite_shim.runtime.running.engine import Engine

if TYPE_CHECKING:

    class _Interpreter(Protocol):
        @property
        def _interpreter(self) -> Engine: ...
        def _get_tensor_details(self, tensor_index: int, subgraph_index: int) -> Details: ...


class SignatureRunner:
    """It shares tensors and state with its interpreter."""

    def __init__(self, interpreter: _Interpreter | None = None, signature_key: str | None = None) -> None:
        if not interpreter:
            raise ValueError("None interpreter provided.")
        if not signature_key:
            raise ValueError("None signature_key provided.")
        signatures = interpreter._interpreter.interface.signatures
        if signature_key not in signatures:
            raise ValueError(f"Invalid signature_key provided: {signature_key!r} is not among {list(signatures)}.")
        self._interpreter = interpreter
        self._subgraph_index, self._inputs, self._outputs = signatures[signature_key]

    def __call__(self, /, **kwargs: Any) -> dict[str, Any]:
        """Resizes the inputs to the values' shapes, runs, and gives copies of the outputs."""
        if len(kwargs) != len(self._inputs):
            raise ValueError(
                "Invalid number of inputs provided for running a SignatureDef, "
                f"expected {len(self._inputs)} vs provided {len(kwargs)}"
            )
        for name in kwargs:
            if name not in self._inputs:
                raise ValueError(f"Invalid Input name ({name}) for SignatureDef")
        engine = self._interpreter._interpreter
        with engine.lock:
            return engine.signature_calls().call(self._subgraph_index, self._inputs, self._outputs, kwargs)

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, indices: dict[str, int]) -> dict[str, Details]:
        return {name: self._interpreter._get_tensor_details(i, self._subgraph_index) for name, i in indices.items()}
