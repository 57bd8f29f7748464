"""From the bytes of a .tflite file to a checked Model, in time linear in the file's size."""

import mmap
import struct
from collections.abc import Callable
from typing import TypeVar

from iree_core.tuples import NamedTuple
from tflite_shim.file.flatbuffer import Flatbuffer, MalformedError
from tflite_shim.file.options import read_options
from tflite_shim.file.records import OMITTED, Model, Operator, Options, Signature, Subgraph
from tflite_shim.file.schema import BUILTIN_OPERATORS
from tflite_shim.file.tensors import read_tensor

_IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_NOT_A_FLATBUFFER = "The model is not a valid Flatbuffer buffer"
_UNSET_OFFSET = 1  # Writers leave this placeholder, or 0, where nothing is stored past the FlatBuffer.
_RESULT_TYPE_OPTIONS = {"ARG_MAX": "output_type", "ARG_MIN": "output_type", "SHAPE": "out_type"}

_Record = TypeVar("_Record")


class _OperatorCode(NamedTuple):
    name: str
    is_custom: bool
    version: int


def read_model(data: bytes | mmap.mmap) -> Model:
    """Read and check a whole model, or raise ValueError naming the fault. Constants are views of `data`."""
    if data[4:8] != _IDENTIFIER:
        from tflite_shim.file.lookalikes import describe_content

        raise ValueError(
            f"{_NOT_A_FLATBUFFER}: {describe_content(data[:])}. "
            f"Model provided has model identifier {data[4:8].decode('latin-1')!a}, should be 'TFL3'."
        )
    try:
        return _read_model(Flatbuffer(data))
    except (MalformedError, struct.error) as error:
        fault = error if isinstance(error, MalformedError) else "an offset points past the end of the file"
        raise ValueError(
            f"{_NOT_A_FLATBUFFER}: the file of {len(data)} bytes is truncated or damaged ({fault})."
        ) from None


def _read_model(file: Flatbuffer) -> Model:
    version, code_list, subgraph_list, description, buffer_list, _, metadata, signatures = file.fields(file.root(), 8)
    # Buffer 0 means "no data", whatever it holds.
    buffers = [None, *[_read_buffer(file, table) for table in file.tables(buffer_list)][1:]]
    codes = _read_each("operator code", file.tables(code_list), lambda table: _read_operator_code(file, table))
    subgraph_tables = file.tables(subgraph_list)
    if (schema_version := file.scalar(version, "I")) != _SCHEMA_VERSION:
        raise ValueError(f"Model provided is schema version {schema_version}, not the supported {_SCHEMA_VERSION}.")
    if not subgraph_tables:
        raise ValueError("No subgraph in the model.")
    subgraphs = _read_each("subgraph", subgraph_tables, lambda table: _read_subgraph(file, table, codes, buffers))
    return Model(
        subgraphs,
        _read_each("signature", file.tables(signatures), lambda table: _read_signature(file, table, subgraphs)),
        file.string(description),
        _read_metadata(file, metadata, buffers),
    )


def _read_each(label: str, tables: list[int], read: Callable[[int], _Record]) -> tuple[_Record, ...]:
    """Read a list of tables, saying in any error which of them is at fault."""
    records: list[_Record] = []
    try:
        for table in tables:
            records.append(read(table))
    except MalformedError:
        raise
    except ValueError as error:
        raise ValueError(f"Invalid {label} {len(records)}: {error}") from None
    return tuple(records)


def _read_bytes(file: Flatbuffer, inline: int, offset: int, size: int) -> memoryview:
    """Bytes that are either a vector or a region past the FlatBuffer."""
    if not inline and (start := file.scalar(offset, "Q")) > _UNSET_OFFSET:
        return file.region(start, file.scalar(size, "Q"))
    return file.view(inline)


def _read_buffer(file: Flatbuffer, table: int) -> memoryview | None:
    inline, offset, size = file.fields(table, 3)
    return (_read_bytes(file, inline, offset, size) or None) if inline or offset else None


def _read_operator_code(file: Flatbuffer, table: int) -> _OperatorCode:
    narrow_code, custom_code, version, wide_code = file.fields(table, 4)
    # Old files fill only the one-byte field; newer ones cap it at 127.
    code = max(file.scalar(narrow_code, "b"), file.scalar(wide_code, "i"))
    if not 0 <= code < len(BUILTIN_OPERATORS):
        raise ValueError(f"Op builtin_code out of range: {code}. The model may be newer than this package.")
    is_custom = BUILTIN_OPERATORS[code] == "CUSTOM"
    if is_custom and not custom_code:
        raise ValueError("Operator with CUSTOM builtin_code has no custom_code.")
    name = file.string(custom_code) if is_custom else BUILTIN_OPERATORS[code]
    return _OperatorCode(name, is_custom, file.scalar(version, "i", 1))


def _read_subgraph(
    file: Flatbuffer, table: int, codes: tuple[_OperatorCode, ...], buffers: list[memoryview | None]
) -> Subgraph:
    tensors, inputs, outputs, operators, name = file.fields(table, 5)
    tensor_tables = file.tables(tensors)
    count = len(tensor_tables)
    subgraph = Subgraph(
        file.string(name),
        _read_each("tensor", tensor_tables, lambda tensor: read_tensor(file, tensor, buffers, count)),
        _read_each("operator", file.tables(operators), lambda operator: _read_operator(file, operator, codes, count)),
        _checked_indices(file.numbers(inputs), "inputs", count),
        _checked_indices(file.numbers(outputs), "outputs", count),
    )
    return _typed_by_operators(subgraph)


def _typed_by_operators(subgraph: Subgraph) -> Subgraph:
    """LiteRT gives these results the type that the operator or its options name, whatever the tensor declares."""
    tensors = list(subgraph.tensors)
    for operator in subgraph.operators:
        named = getattr(operator.options, _RESULT_TYPE_OPTIONS.get(operator.name, ""), "")
        for index in operator.outputs if named in ("INT32", "INT64") else ():
            if tensors[index].data is None:
                tensors[index] = tensors[index]._replace(type=named)
        for index in operator.outputs if operator.name == "NumericVerify" else ():
            if tensors[index].data is None:
                tensors[index] = tensors[index]._replace(type="FLOAT32", quantization=None)
    return subgraph._replace(tensors=tuple(tensors))


def _read_operator(file: Flatbuffer, table: int, codes: tuple[_OperatorCode, ...], tensor_count: int) -> Operator:
    fields = file.fields(table, 13)
    code, inputs, outputs, tag, options, custom, _, _, intermediates, custom_offset, custom_size, tag2, options2 = (
        fields
    )
    code_index = file.scalar(code, "I")
    if code_index >= len(codes):
        raise ValueError(f"Missing registration for opcode_index {code_index}")
    name, is_custom, version = codes[code_index]
    return Operator(
        name,
        is_custom,
        version,
        _checked_indices(file.numbers(inputs), "inputs", tensor_count, lowest=OMITTED),
        _checked_indices(file.numbers(outputs), "outputs", tensor_count),
        _checked_indices(file.numbers(intermediates), "intermediates", tensor_count),
        Options(present=False) if is_custom else read_options(file, name, ((tag, options), (tag2, options2))),
        file.copy(_read_bytes(file, custom, custom_offset, custom_size)) if is_custom else b"",
    )


def _checked_indices(indices: tuple[int, ...], label: str, tensor_count: int, lowest: int = 0) -> tuple[int, ...]:
    for index in indices:
        if not lowest <= index < tensor_count:
            raise ValueError(f"Invalid tensor index {index} in {label}. The subgraph has {tensor_count} tensors")
    return indices


def _read_signature(file: Flatbuffer, table: int, subgraphs: tuple[Subgraph, ...]) -> Signature:
    inputs, outputs, key, _, subgraph_field = file.fields(table, 5)
    if not key:
        raise ValueError("Missing exported method name for SignatureDef")
    subgraph = file.scalar(subgraph_field, "I")
    if subgraph >= len(subgraphs):
        raise ValueError(f"it names subgraph {subgraph}, but the model has {len(subgraphs)}")
    signature = Signature(file.string(key), subgraph, _read_names(file, inputs), _read_names(file, outputs))
    tensor_count = len(subgraphs[subgraph].tensors)
    _checked_indices(tuple(signature.inputs.values()), "inputs", tensor_count)
    _checked_indices(tuple(signature.outputs.values()), "outputs", tensor_count)
    return signature


def _read_names(file: Flatbuffer, field: int) -> dict[str, int]:
    """A list of tables that each pair a name with an index. Nameless entries are skipped."""
    entries = (file.fields(table, 2) for table in file.tables(field))
    return {file.string(name): file.scalar(index, "I") for name, index in entries if name}


def _read_metadata(file: Flatbuffer, field: int, buffers: list[memoryview | None]) -> dict[str, memoryview]:
    # Metadata does not affect results, so an entry without a buffer is dropped instead of failing the model.
    entries = _read_names(file, field).items()
    return {name: data for name, index in entries if index < len(buffers) and (data := buffers[index]) is not None}
