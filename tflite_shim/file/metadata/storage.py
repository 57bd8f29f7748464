"""Where the metadata lies in a .tflite file and in a module."""

from __future__ import annotations

from typing import IO, Any

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.module import Module
from iree_core.vm.module_format import is_module_file, load_module
from tflite_shim.file.flatbuffer import Flatbuffer
from tflite_shim.file.paths import map_model
from tflite_shim.file.records import Model

_MODEL_ENTRY = "TFLITE_METADATA"
_MODULE_ATTRIBUTE = "tfl.metadata"


def keep_metadata(model: Model, module: Module) -> None:
    if (content := model.metadata.get(_MODEL_ENTRY)) is not None:
        module.attributes = {**module.attributes, _MODULE_ATTRIBUTE: str(len(module.rodata))}
        module.rodata += (VmBuffer(content),)


def stored_metadata(stream: IO[bytes]) -> bytes | None:
    """The file is mapped and its graphs are skipped, since a large model would cost seconds and its size in memory."""
    content: Any = map_model(stream)
    return _in_module(load_module(content)) if is_module_file(content) else _in_model(Flatbuffer(content))


def _in_module(module: Module) -> bytes | None:
    segment = module.attributes.get(_MODULE_ATTRIBUTE)
    return None if segment is None else bytes(module.rodata[int(segment)].data)


def _in_model(file: Flatbuffer) -> bytes | None:
    *_, buffer_list, _, entry_list = file.fields(file.root(), 7)
    entries = (file.fields(table, 2) for table in file.tables(entry_list))
    number = next((file.scalar(index, "I") for name, index in entries if file.string(name) == _MODEL_ENTRY), None)
    if number is None:
        return None
    buffers = file.tables(buffer_list)
    if number >= len(buffers):
        raise ValueError(f"it is said to be in buffer {number} of {len(buffers)}")
    inline, offset, size = file.fields(buffers[number], 3)
    return bytes(file.view(inline) if inline else file.region(file.scalar(offset, "Q"), file.scalar(size, "Q")))
