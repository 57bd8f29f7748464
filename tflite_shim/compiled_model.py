"""LiteRT's `CompiledModel` API, for the CPU. docs/compatibility.md lists the differences."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from iree_core.hal.device import Device
from tflite_shim.cpu_kernel_mode import CpuKernelMode
from tflite_shim.environment import Environment, EnvironmentOptions
from tflite_shim.hardware_accelerator import HardwareAccelerator
from tflite_shim.options import CpuOptions, GpuOptions, IntelOpenVinoOptions, Options, QualcommOptions
from tflite_shim.runtime._fast_path import Lock
from tflite_shim.runtime.loading.arithmetic import HALF, Arithmetic, requested_precision
from tflite_shim.runtime.loading.interface import Shape
from tflite_shim.runtime.loading.program import Program, load_content, load_path
from tflite_shim.runtime.running.buffer_calls import SignaturePorts, signature_ports
from tflite_shim.runtime.running.ports import Port
from tflite_shim.runtime.running.shapes import check_strictly, checked_shape
from tflite_shim.runtime.running.workspace import Workspace
from tflite_shim.tensor_buffer import TensorBuffer

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "IntelOpenVinoOptions",
    "Options",
    "QualcommOptions",
    "TensorBuffer",
]

_HOST_MEMORY = 1
_FORCE_FP16 = 0x4  # Among the flags of XNNPACK.

_T = TypeVar("_T")
_loan = operator.attrgetter("_loan")


class AcceleratorDelegationMetrics(TypedDict):
    accelerator_name: str
    hardware_type: int
    delegated_node_count: int
    partition_count: int


class DelegationMetrics(TypedDict):
    total_node_count: int
    accelerators: list[AcceleratorDelegationMetrics]


class CompiledModel:
    """Runs a .tflite model or a .tfsm module on the caller's buffers. Each signature is compiled when first needed."""

    def __init__(self, program: Program, threads: int, environment: Environment) -> None:
        self._environment, self._lock = environment, Lock()
        self._program: Program | None = program
        self._signatures = list(signature_ports(Workspace(program, Device(threads))).values())  # Empty once closed.
        self._indices = {"": 0} | {ports.key: index for index, ports in enumerate(self._signatures)}

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> CompiledModel:
        path = os.fspath(model_path)
        return cls._load(lambda arithmetic: load_path(path, arithmetic), hardware_accel, environment, options)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> CompiledModel:
        if not isinstance(model_data, bytes):
            raise TypeError(f"`model_data` must be bytes, not {type(model_data).__name__}.")
        return cls._load(lambda arithmetic: load_content(model_data, arithmetic), hardware_accel, environment, options)

    @classmethod
    def _load(
        cls,
        load: Callable[[Arithmetic], Program],
        accelerators: HardwareAccelerator | None,
        environment: Environment | None,
        options: Options | None,
    ) -> CompiledModel:
        if options is not None and accelerators is not None:
            raise ValueError("Pass either options or hardware_accel, not both.")
        options = options or Options(HardwareAccelerator.CPU if accelerators is None else accelerators)
        if not options.hardware_accelerators & HardwareAccelerator.CPU:
            raise RuntimeError(
                "tflite-shim runs models on the CPU only, not on a GPU or an NPU. Allow HardwareAccelerator.CPU."
            )
        environment = environment or Environment.create()
        environment.capsule  # noqa: B018 (It raises if the environment has been closed.)
        arithmetic = _arithmetic(options.cpu_options)
        try:
            program = load(arithmetic)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        return cls(program, operator.index(options.cpu_options.num_threads), environment)

    def __enter__(self) -> CompiledModel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Buffers that it has made stay usable."""
        with self._lock:
            self._signatures, self._indices, self._program = [], {}, None

    @property
    def environment(self) -> Environment:
        return self._environment

    def is_fully_accelerated(self) -> bool:
        """Whether every operator runs as generated code. It compiles every signature."""
        with self._lock:
            return all(ports.calls.is_all_generated_code() for ports in self._open())

    def is_non_cpu_fully_accelerated(self) -> bool:
        """Only LiteRT's build for Windows has this method and the next."""
        return False

    def get_delegation_metrics(self) -> DelegationMetrics:
        """Nothing is delegated, so no accelerator is listed."""
        with self._lock:
            self._open()
            assert self._program is not None
            subgraphs = self._program.model.subgraphs
        return {"total_node_count": sum(len(subgraph.operators) for subgraph in subgraphs), "accelerators": []}

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {ports.key: _names(ports) for ports in self._open()}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        ports = self._by_index(index)
        return {"key": ports.key, **_names(ports)}

    def get_num_signatures(self) -> int:
        return len(self._open())

    def get_signature_index(self, key: str) -> int:
        """An empty key means the first signature. -1 for an unknown one."""
        self._open()
        return self._indices.get(key, -1)

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        ports = self._by_key(signature_key)
        return {port.name: _details(port, ports.calls.input_shape(port)) for port in ports.inputs}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        ports = self._by_key(signature_key)
        with self._lock:
            return {
                port.name: _details(port, ports.calls.output_shape(port, may_compile=False)) for port in ports.outputs
            }

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        ports = self._by_index(signature_index)
        port = _item(ports.inputs, input_index, "Input")
        return _requirements(port, ports.calls.input_shape(port))

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        ports = self._by_index(signature_index)
        port = _item(ports.outputs, output_index, "Output")
        with self._lock:
            return _requirements(port, ports.calls.output_shape(port))

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        ports = self._by_key(signature_key)
        port = ports.inputs[_index_of(ports.input_indices, input_name, "Input")]
        return TensorBuffer(port.new_loan(ports.calls.input_shape(port)))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        ports = self._by_key(signature_key)
        port = ports.outputs[_index_of(ports.output_indices, output_name, "Output")]
        with self._lock:
            return TensorBuffer(port.new_loan(ports.calls.output_shape(port)))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        ports = self._by_index(signature_index)
        return [TensorBuffer(port.new_loan(ports.calls.input_shape(port))) for port in ports.inputs]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        ports = self._by_index(signature_index)
        with self._lock:
            return [TensorBuffer(port.new_loan(ports.calls.output_shape(port))) for port in ports.outputs]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """With `strict`, only the input's -1 dimensions may change."""
        ports, shape = self._by_index(signature_index), checked_shape(list(dims))
        port = _item(ports.inputs, input_index, "Input")
        with self._lock:
            if strict and shape != ports.calls.input_shape(port):
                check_strictly(port.info, port.info.shape, shape)
            ports.calls.resize(port, shape)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        if (signature_index := self.get_signature_index(signature_key)) < 0:
            raise ValueError(f"Unknown signature: {signature_key}")
        if (input_index := self._by_key(signature_key).input_indices.get(input_name)) is None:
            raise ValueError(f"Unknown input '{input_name}' for signature '{signature_key}'")
        self.resize_input_tensor(input_index, dims, signature_index, strict)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        """Names that the signature does not have are ignored. One buffer may be both an input and an output."""
        ports = self._by_key(signature_key)
        try:
            buffers = [input_map[port.name] for port in ports.inputs] + [output_map[p.name] for p in ports.outputs]
        except KeyError as error:
            side = "output" if all(port.name in input_map for port in ports.inputs) else "input"
            raise RuntimeError(f"The given map is missing some {side} TensorBuffers, such as {error}.") from None
        self._run(ports, buffers)

    def run_by_index(
        self, signature_index: int, input_buffers: Iterable[TensorBuffer], output_buffers: Iterable[TensorBuffer]
    ) -> None:
        ports, inputs, outputs = self._by_index(signature_index), [*input_buffers], [*output_buffers]
        if len(inputs) != len(ports.inputs) or len(outputs) != len(ports.outputs):
            raise RuntimeError(
                f"The signature takes {len(ports.inputs)} input and {len(ports.outputs)} output buffers, "
                f"not {len(inputs)} and {len(outputs)}."
            )
        self._run(ports, inputs + outputs)

    def _run(self, ports: SignaturePorts, buffers: list[TensorBuffer]) -> None:
        with self._lock:
            try:
                loans = [*map(_loan, buffers)]
            except AttributeError:
                raise TypeError(
                    "A CompiledModel runs on TensorBuffers. See TensorBuffer.create_from_host_memory."
                ) from None
            if None in loans:
                raise ValueError("TensorBuffer has been destroyed")
            after = ports.calls.run(ports, loans)
            if after is not loans:
                for buffer, before, loan in zip(buffers, loans, after, strict=True):
                    if loan is not before:
                        buffer._loan = loan

    def _open(self) -> list[SignaturePorts]:
        if not self._signatures:
            raise RuntimeError("The CompiledModel has been closed.")
        return self._signatures

    def _by_index(self, index: int) -> SignaturePorts:
        return _item(self._open(), index, "Signature")

    def _by_key(self, key: str) -> SignaturePorts:
        signatures, index = self._open(), self._indices.get(key)
        if index is None:
            raise RuntimeError(f"Signature not found: {key!r} is not among {[ports.key for ports in signatures]}.")
        return signatures[index]


def _item(items: Sequence[_T], index: int, kind: str) -> _T:
    if not 0 <= operator.index(index) < len(items):
        raise RuntimeError(f"{kind} index out of range: {index}, where there are {len(items)}.")
    return items[index]


def _index_of(indices: dict[str, int], name: str, kind: str) -> int:
    if name not in indices:
        raise RuntimeError(f"{kind} tensor not found: {name!r} is not among {sorted(indices)}.")
    return indices[name]


def _arithmetic(options: CpuOptions) -> Arithmetic:
    """XNNPACK's flags count only where LiteRT would run XNNPACK. Negative ones stand for none."""
    is_delegated = options.kernel_mode not in (CpuKernelMode.REFERENCE, CpuKernelMode.BUILTIN)
    is_forced = is_delegated and max(options.xnnpack_flags or 0, 0) & _FORCE_FP16
    precision = HALF if is_forced else requested_precision()
    return Arithmetic(options.kernel_mode == CpuKernelMode.REFERENCE, precision, heeds_file=is_delegated)


def _names(ports: SignaturePorts) -> dict[str, list[str]]:
    return {"inputs": [port.name for port in ports.inputs], "outputs": [port.name for port in ports.outputs]}


def _details(port: Port, shape: Shape) -> dict[str, Any]:
    return {"name": port.info.name, "index": port.info.number, "dtype": port.dtype, "shape": list(shape)}


def _requirements(port: Port, shape: Shape) -> dict[str, Any]:
    return {"buffer_size": port.byte_count(shape), "supported_types": [_HOST_MEMORY]}
