"""TFLite's Python interpreter API. docs/compatibility.md lists the differences."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from iree_core.system import forks
from tflite_shim.api.lacking import Delegate, Lacking, load_delegate
from tflite_shim.api.wrapper import InterpreterWrapper
from tflite_shim.runtime.details import Details
from tflite_shim.runtime.loading.arithmetic import Arithmetic, requested_precision
from tflite_shim.runtime.loading.program import Program, load_content, load_path
from tflite_shim.runtime.running.engine import Settings
from tflite_shim.signature_runner import SignatureRunner

if TYPE_CHECKING:
    from iree_core.hal.profiling import CommandTiming

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]

_VIEWS_ARE_HELD = (
    "There is at least 1 reference to internal data in the interpreter in the form of a numpy array or slice. "
    "Keep only the function that tensor() returns, not the arrays that it gives."
)


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` runs the NumPy reference kernels. The others all run generated code."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a .tflite model or a compiled .tfsm module. Calls from several threads take turns."""

    _custom_op_registerers = Lacking("Use tflite_shim.register_operator().")
    _delegates = Lacking("There are no delegates: models run on the CPU.")
    _signature_defs = Lacking("Use get_signature_list().")

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        precision: str | None = None,
    ) -> None:
        """With `precision="half"`, products of floats may have 16-bit operands. docs/api.md tells what that costs."""
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"Unrecognized passed in op resolver type: {experimental_op_resolver_type}")
        if num_threads is not None and not isinstance(num_threads, int):
            raise ValueError("type of num_threads should be int")
        if num_threads is not None and num_threads < 1:
            raise ValueError("num_threads should >= 1")
        reference = experimental_op_resolver_type is OpResolverType.BUILTIN_REF
        heeds_file = experimental_op_resolver_type is not OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        program = _load(model_path, model_content, Arithmetic(reference, requested_precision(precision), heeds_file))
        if experimental_delegates:
            raise AttributeError(f"{experimental_delegates[0]!r} cannot be applied: delegates are not supported.")
        flags = bool(experimental_preserve_all_tensors), bool(experimental_compress_quantization_zero_points)
        # The only attribute, under TFLite's name for it, so that it collides with none of a subclass.
        self._interpreter = InterpreterWrapper(program, Settings(num_threads or 1, reference, *flags))

    def __getstate__(self) -> dict[str, Any]:
        with forks.importing:
            from tflite_shim.runtime.running.snapshots import take_snapshot
        attributes = {name: value for name, value in vars(self).items() if name != "_interpreter"}
        with self._interpreter.lock:
            return {**take_snapshot(self._interpreter), "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with forks.importing:
            from tflite_shim.runtime.running.snapshots import restore_snapshot
        self._interpreter = restore_snapshot(state, InterpreterWrapper)
        vars(self).update(state["attributes"])

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._interpreter.settings.compress_zero_points

    def allocate_tensors(self) -> None:
        """Prepares for the present input shapes. This is where a model is compiled, or loaded from the cache."""
        engine = self._interpreter
        with engine.lock:
            if engine.main.has_views:
                raise RuntimeError(_VIEWS_ARE_HELD)
            engine.main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """Gives the tensor of this index a new shape. With `strict`, only its -1 dimensions may change."""
        engine = self._interpreter
        if strict or not engine.main.try_resize(input_index, tensor_size):
            with engine.lock:
                self._ensure_safe()
                engine.tensors.resize(0, input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies `value`, which must have the tensor's type and shape."""
        engine = self._interpreter
        if not engine.main.try_write(tensor_index, value):
            with engine.lock:
                engine.tensors.write(0, tensor_index, value)

    def invoke(self) -> None:
        """Runs the model, with the GIL released."""
        engine = self._interpreter
        if not engine.main.try_invoke():
            with engine.lock:
                if engine.main.has_views:
                    raise RuntimeError(_VIEWS_ARE_HELD)
                engine.main.invoke()

    def profile(self, runs: int = 1) -> list[CommandTiming]:
        """Invokes `runs` times, and gives the total time of each dispatch under its source operators' names."""
        with self._interpreter.profiling() as profile:
            self._ensure_safe()
            for _ in range(runs):
                self._interpreter.main.invoke()
        return profile.commands

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of any tensor. An intermediate one has its value of the last invoke."""
        if subgraph_index == 0 and (array := self._interpreter.main.try_read(tensor_index)) is not None:
            return array
        with self._interpreter.lock:
            return self._interpreter.tensors.read(subgraph_index, tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Any]:
        """A function that gives a view of the tensor's memory. Drop the view before invoking or resizing."""
        engine = self._interpreter

        def view() -> Any:
            if (array := engine.main.try_view(tensor_index)) is not None:
                return array
            with engine.lock:
                return engine.tensors.view(tensor_index)

        return view

    def reset_all_variables(self) -> None:
        """Restores the initial state: variable tensors, resource variables and tables."""
        with self._interpreter.lock:
            self._interpreter.reset_variables()

    def get_input_details(self) -> list[Details]:
        return [self._get_tensor_details(info.number, 0) for info in self._interpreter.interface.entries[0].inputs]

    def get_output_details(self) -> list[Details]:
        return [self._get_tensor_details(info.number, 0) for info in self._interpreter.interface.entries[0].outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        if not 0 <= subgraph_index < self.num_subgraphs():
            raise ValueError(f"subgraph_index is out of range: {subgraph_index} for {self.num_subgraphs()} subgraphs")
        count = self._interpreter.tensors.count(subgraph_index)
        return [self._get_tensor_details(index, subgraph_index) for index in range(count)]

    def num_subgraphs(self) -> int:
        return self._interpreter.interface.subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list().items()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A callable for one signature. The key may be left out if there is only one."""
        if signature_key is None:
            keys = list(self._interpreter.interface.signatures)
            if len(keys) != 1:
                raise ValueError(
                    f"SignatureDef signature_key is None and model has {len(keys)} Signatures. "
                    "None is only allowed when the model has 1 SignatureDef"
                )
            signature_key = keys[0]
        return SignatureRunner(self, signature_key)

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        signatures = self._interpreter.interface.signatures.items()
        return {key: {"inputs": dict(each.inputs), "outputs": dict(each.outputs)} for key, each in signatures}

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int) -> Details:
        with self._interpreter.lock:
            return self._interpreter.tensors.details(int(subgraph_index), int(tensor_index))

    def _get_op_details(self, op_index: int) -> Details:
        return self._interpreter.operator_details(op_index)

    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(index) for index in range(self._interpreter.NumNodes())]

    def _native_handle(self) -> int:
        """There is no C++ interpreter to point to."""
        return 0

    def _safe_to_run(self) -> bool:
        return not self._interpreter.main.has_views

    def _ensure_safe(self) -> None:
        if self._interpreter.main.has_views:
            raise RuntimeError(_VIEWS_ARE_HELD)


class InterpreterWithCustomOps(Interpreter):
    """TFLite's door for operators written in C++, which cannot be used here. See `register_operator`.

    LiteRT's GenAI registerer is accepted, and never called: its operators are built in.
    """

    def __init__(self, custom_op_registerers: Sequence[str | Callable[[int], object]] | None = None, **kwargs: Any):
        for registerer in custom_op_registerers or ():
            if not _is_genai_registerer(registerer):
                raise ValueError(
                    f"Looking up symbol '{registerer}' failed: operators written in C++ are not supported. "
                    "Write the operator in Python with tflite_shim.register_operator."
                )
        super().__init__(**kwargs)


def _is_genai_registerer(registerer: object) -> bool:
    """Its name, or the function of LiteRT, TensorFlow or this package."""
    return getattr(registerer, "__name__", registerer) == "GenAIOpsRegisterer"


def _load(path: str | bytes | os.PathLike[str] | None, content: bytes | None, arithmetic: Arithmetic) -> Program:
    if path and content:
        raise ValueError("Can't both provide `model_path` and `model_content`")
    if path:
        return load_path(os.fspath(path), arithmetic)
    if not content:
        raise ValueError("`model_path` or `model_content` must be specified.")
    if not isinstance(content, bytes):
        raise TypeError(f"`model_content` must be bytes, not {type(content).__name__}.")
    return load_content(content, arithmetic)
