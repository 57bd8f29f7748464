"""Describes a model, and shows the compiler's stages for it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from iree_core.errors import ShapeError
from iree_core.vm.disassembler import disassemble
from iree_core.vm.module import Module
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.file.metadata.records import Metadata, TensorMetadata
from tflite_shim.file.records import Model
from tflite_shim.interpreter import Interpreter
from tflite_shim.runtime.details import Details
from tflite_shim.runtime.loading.arithmetic import HALF
from tflite_shim.runtime.loading.program import ModuleProgram

STAGES = ("graph", "vm", "llvm", "asm")


def describe(interpreter: Interpreter, main: Ports, metadata: Metadata) -> dict[str, Any]:
    """What `inspect --json` prints. No kernel is compiled. `main` has the input shapes to plan for."""
    program = interpreter._interpreter.program
    signatures = {key: _ports(Ports.of(interpreter, key)) for key in interpreter.get_signature_list()}
    model = program.model if program.can_compile else None
    operators = Counter(each.name for graph in (model.subgraphs if model else ()) for each in graph.operators)
    try:
        fallbacks, problem = _numpy_operators(_planned(interpreter, main)[0]), None
    except RuntimeError as error:
        fallbacks, problem = [], error
    return {
        **_ports(main),
        "signatures": signatures,
        "metadata": _metadata(metadata, main),
        "subgraphs": interpreter.num_subgraphs(),
        "operators": dict(operators.most_common()),
        "constant_bytes": _constant_bytes(model) if model else {},
        "unsupported": _unsupported(model) if model else [],
        "numpy_operators": dict(Counter(fallbacks).most_common()),
        "problem": problem and str(problem),
        "problem_is_shape": isinstance(problem, ShapeError),
    }


def dump(interpreter: Interpreter, main: Ports, stage: str) -> Iterator[str]:
    if stage != "vm" and not interpreter._interpreter.program.can_compile:
        raise ValueError(f"a compiled module keeps no {stage} stage; use --dump vm, or its .tflite file")
    module, entries, kernels = _planned(interpreter, main)
    if stage == "vm":
        yield disassemble(module)
    elif stage == "graph":
        from iree_core.compiler.ir.printer import format_graph

        yield from (f"# {entry.name}\n{format_graph(entry.graph)}" for entry in entries)
    else:
        from iree_core.compiler.backend.llvm import kernel_assembly, kernel_ir

        yield from ((kernel_ir if stage == "llvm" else kernel_assembly)(*pair) for pair in kernels)


def _planned(interpreter: Interpreter, main: Ports) -> tuple[Module, list[Any], list[Any]]:
    """The module without its machine code, its rewritten entry points, and its kernels, each with the target."""
    program = interpreter._interpreter.program
    if isinstance(program, ModuleProgram):
        return program.module, [], []
    from iree_core.compiler.machine.target import Target
    from iree_core.compiler.pipeline import compile_module
    from tflite_shim.runtime.loading.compilation import import_variant

    entries, kernels = [], list[Any]()
    for subgraph, entry in program.interface.entries.items():
        inputs = [tuple(each["shape"].tolist()) for each in main.inputs]
        inputs = [info.shape for info in entry.inputs] if subgraph else inputs
        entries.append(import_variant(program.model, entry, (*inputs, *(info.shape for info in entry.variables))))

    def note_kernels(found: Sequence[Any], target: Target) -> bytes:
        kernels.extend((kernel, target) for kernel in found)
        return b""

    host = Target.host().with_half(program.precision == HALF)
    return compile_module(entries, host, library_builder=note_kernels), entries, kernels


def _unsupported(model: Model) -> list[str]:
    from tflite_shim.importer.entry import unsupported_operators
    from tflite_shim.importer.registry import converters_for
    from tflite_shim.importer.survey import Survey

    roots = {0, *(signature.subgraph for signature in model.signatures)}
    known = converters_for(Survey(model).kinds)
    return sorted({each.name for root in roots for each in unsupported_operators(model, root, known)})


def _numpy_operators(module: Module) -> list[str]:
    lists = (json.loads(function.attributes.get("tfl.numpy_operators", "[]")) for function in module.functions)
    return [name for name, *_ in {tuple(origin) for origins in lists for origin in origins}]


def _constant_bytes(model: Model) -> dict[str, int]:
    """Tensors that share their bytes, as the weights of several signatures do, count once."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors)
    types = {_place(tensor.data): tensor.type for tensor in tensors if tensor.data is not None}
    sizes: Counter[str] = Counter()
    for (_, size), type_name in types.items():
        sizes[type_name.lower()] += size
    return dict(sizes.most_common())


def _place(data: memoryview) -> tuple[int, int]:
    return np.frombuffer(data, np.uint8).ctypes.data, data.nbytes


def _metadata(metadata: Metadata, main: Ports) -> dict[str, Any] | None:
    if metadata == Metadata():
        return None
    sides = {"inputs": (main.inputs, metadata.inputs), "outputs": (main.outputs, metadata.outputs)}
    return {
        **{key: getattr(metadata, key) for key in ("name", "version", "description", "author", "license")},
        **{
            side: [_tensor_metadata(stated[each["index"]]) for each in tensors if each["index"] in stated]
            for side, (tensors, stated) in sides.items()
        },
        "anchors": len(metadata.anchors.boxes) if metadata.anchors else None,
        "files": dict(metadata.files),
    }


def _tensor_metadata(tensor: TensorMetadata) -> dict[str, Any]:
    mean, std = tensor.normalization or (None, None)
    return {
        "name": tensor.name,
        "description": tensor.description,
        "content": tensor.content,
        "mean": mean,
        "std": std,
        "range": tensor.value_range,
        "sample_rate": tensor.sample_rate,
        "channels": tensor.channels,
        "box": tensor.box_format._asdict() if tensor.box_format else None,
        "labels": tensor.labels,
        "calibrated": tensor.calibration is not None,
        "threshold": tensor.threshold,
    }


def _ports(ports: Ports) -> dict[str, list[dict[str, Any]]]:
    return {"inputs": [_tensor(each) for each in ports.inputs], "outputs": [_tensor(each) for each in ports.outputs]}


def _tensor(details: Details) -> dict[str, Any]:
    parameters = details["quantization_parameters"]
    return {
        "name": details["name"],
        "index": details["index"],
        "dtype": details["dtype"].__name__.removesuffix("_").replace("bytes", "string"),
        "shape": details["shape"].tolist(),
        "shape_signature": details["shape_signature"].tolist(),
        "scales": parameters["scales"].tolist(),
        "zero_points": parameters["zero_points"].tolist(),
    }
