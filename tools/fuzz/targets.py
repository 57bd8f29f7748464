"""What is fuzzed. A target returns if the input works or is refused on purpose, and raises otherwise."""

import contextlib
import dis
import io
import math
import zlib
from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np
import xxhash

from iree_core.compiler.backend.llvm import kernel_ir
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from iree_core.compiler.registry import load_package
from iree_core.vm.context import translated
from iree_core.vm.disassembler import disassemble
from iree_core.vm.module_format import load_module
from iree_core.vmla.checkpoints import bundles, table
from iree_core.vmla.checkpoints.slices import SlicesFile
from tests.flex.examples import CHECKPOINTED
from tests.generation.test_sandbox import MESSAGES
from tests.support.modules import Compiled
from tflite_shim.file.bundles.members import Kind, Member
from tflite_shim.file.constants import constant_array
from tflite_shim.file.flex_attributes import read_node_def
from tflite_shim.file.flexbuffer import read_flexbuffer
from tflite_shim.file.paths import model_in
from tflite_shim.file.reader import read_model
from tflite_shim.file.records import Model
from tflite_shim.file.state import resizable_tensors
from tflite_shim.file.versions import check_operator_versions
from tflite_shim.generation.metadata import read_state_settings, read_task_settings, read_text_settings
from tflite_shim.generation.sources import read_message
from tflite_shim.generation.text.sandbox import BoundedTemplate
from tflite_shim.importer.entry import Request, import_entry
from tflite_shim.importer.registry import converters

CPUS = ("x86-64-v2", "x86-64-v3", "x86-64-v4+avx512vnni", "aarch64", "aarch64+dotprod")
SIZE_FIELD = 24
GENERATE_ONE_IN = 3
RUN_ONE_IN = 5
MOST_ELEMENTS_TO_RUN = 1 << 18


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Swallows the errors that the product raises on purpose, unlike those that escape from a library."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        last = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        frame = last.tb_frame
        is_ours = frame.f_globals.get("__name__", "iree_core").startswith(("iree_core", "tflite_shim"))
        is_raised = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        if not (is_ours and is_raised and str(error)):
            raise


def fuzz_file(data: bytes) -> None:
    with refusals():
        model = read_model(data)
        check_operator_versions(model)
        for subgraph in model.subgraphs:
            for tensor in subgraph.tensors:
                constant_array(tensor)


def fuzz_flexbuffer(data: bytes) -> None:
    with refusals():
        read_flexbuffer(data)


def fuzz_attributes(data: bytes) -> None:
    with refusals():
        read_node_def(data)


def fuzz_checkpoint(data: bytes) -> None:
    """It serves as either format, and as a bundle's data. Checksums always match, or no change would get past them."""
    with mock.patch.object(table, "checksum", _AnyChecksum), mock.patch.object(bundles, "checksum", _AnyChecksum):
        for read in (SlicesFile, lambda data: bundles.Bundle(lambda suffix: data)):
            for name in CHECKPOINTED:
                with refusals():
                    read(data).read(name)


class _AnyChecksum(bytes):
    def __new__(cls, *pieces: bytes) -> "_AnyChecksum":
        return super().__new__(cls, 4)

    def __ne__(self, other: object) -> bool:
        return False


def fuzz_bundle(data: bytes) -> None:
    """Every file in it is read, and its metadata as each kind of message."""
    with refusals():
        for member in Member.outermost(io.BytesIO(data), "bundle").walk():
            with refusals():
                member.open().read()
            for parse in (read_text_settings, read_task_settings, read_state_settings) * (member.kind is Kind.METADATA):
                with refusals():
                    read_message(member, parse)
    with refusals():
        model_in(data)


def fuzz_template(data: bytes) -> None:
    with refusals():
        BoundedTemplate(data.decode(errors="replace")).render({"messages": MESSAGES})


def fuzz_module(data: bytes) -> None:
    """The size and the checksum are put right, or no change would get past them."""
    content = data[:SIZE_FIELD] + len(data).to_bytes(8, "little") + data[SIZE_FIELD + 8 : -8]
    with refusals():
        module = load_module(content + xxhash.xxh3_64_intdigest(content).to_bytes(8, "little"))
        disassemble(module)
        for index in range(len(module.functions)):
            translated(module, index)


def fuzz_compile(data: bytes) -> None:
    """The input's checksum decides the CPU, the symbolic axes, and whether machine code is made and run."""
    rng = np.random.default_rng(zlib.crc32(data))
    with refusals():
        model = read_model(data)
        request = _request(model, rng)
        entry = import_entry(model, request)
        values = [value for graph in entry.graph.walk() for node in graph.nodes for value in node.outputs]
        is_small = all(dims.estimate(value.size) <= MOST_ELEMENTS_TO_RUN for value in entry.graph.inputs + values)
        library_builder = _generate_ir if rng.integers(GENERATE_ONE_IN) == 0 else lambda kernels, target: b""
        compile_module([entry], Target.named(rng.choice(CPUS)), library_builder)
        names = [operator.name for subgraph in model.subgraphs for operator in subgraph.operators]
        may_loop_or_save = any(name.startswith(("WHILE", "FlexSave")) for name in names)
        if is_small and not may_loop_or_save and rng.integers(RUN_ONE_IN) == 0:
            feeds = [_feed(value, rng) for value in entry.graph.inputs]
            data_decides_sizes = any(dims.hint(value.size) is None for value in values)
            with contextlib.suppress(*[MemoryError] * data_decides_sizes):
                Compiled(data, request, reference=rng.integers(4) == 0).run(feeds)


def load_lazy_modules(target: str) -> None:
    """Imports now what the target would import later, so that it is instrumented."""
    if target == "compile":
        converters()
        load_package("tflite_shim.importer.flex")
        load_package("iree_core.compiler.passes")
        load_package("iree_core.compiler.target_rules")
        load_package("iree_core.compiler.lowering")
    load_package("tflite_shim.file.bundles")
    import iree_core.vm.python_emitter
    import iree_core.vm.verifier  # noqa: F401


def _generate_ir(kernels: Sequence[Kernel], target: Target) -> bytes:
    for kernel in kernels:
        kernel_ir(kernel, target)
    return b""


def _request(model: Model, rng: np.random.Generator) -> Request:
    if rng.integers(3):
        return Request()
    subgraph = model.subgraphs[0]
    ranks = [len(subgraph.tensors[index].shape) for index in resizable_tensors(subgraph)]
    return Request(dynamic=tuple(tuple(axis for axis in range(rank) if rng.integers(2)) for rank in ranks))


def _feed(value: Value, rng: np.random.Generator) -> np.ndarray:
    shape = tuple(map(dims.estimate, value.shape))
    if value.type.on_host:
        return np.full(shape, b"some text", object)
    if value.dtype.kind == "b" or rng.integers(2):
        return rng.integers(-1, 5, shape).astype(value.dtype)
    if value.dtype.kind in "iu" and value.dtype.itemsize >= 4:  # These may be sizes, which need not be run to the end.
        return rng.choice([-(2**31), -70, 0, 3, 70], shape).astype(value.dtype)
    return np.frombuffer(rng.bytes(math.prod(shape) * value.dtype.itemsize), value.dtype).reshape(shape)


TARGETS = {
    "file": fuzz_file,
    "flexbuffer": fuzz_flexbuffer,
    "attributes": fuzz_attributes,
    "checkpoint": fuzz_checkpoint,
    "bundle": fuzz_bundle,
    "template": fuzz_template,
    "module": fuzz_module,
    "compile": fuzz_compile,
}
