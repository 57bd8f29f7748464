"""The module file: one self-contained, versioned, checksummed container. See docs/module-format.md."""

from __future__ import annotations

import marshal
import struct
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import IO, Any, TypeVar

import xxhash

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.context import translated
from iree_core.vm.module import RODATA_ALIGNMENT, Function, Global, Import, Module
from iree_core.vm.types import F32, INTEGER_RANGES, REF, Type

MAGIC = b"\x89TFSM\r\n\x1a"
VERSION = 1

_HEADER = struct.Struct("<8sIIQQ")  # Magic, version, words in the index, start of the data, size of the file.
_CHECKSUM = struct.Struct("<Q")
_PAGE_SIZE = 4096
_LARGE_SEGMENT = 16 * _PAGE_SIZE
_NO_INITIALIZER = -1
_PYTHON_TAG = f"{sys.implementation.name}-{sys.hexversion:x}"

_T = TypeVar("_T")
Trailer = Callable[[int, int], bytes]
"""Gives bytes that end the data, from their position in the file and the number of bytes that will follow them."""


def is_module_file(content: Any) -> bool:
    return VmBuffer(content).data[: len(MAGIC)] == MAGIC


def write_module(
    module: Module, stream: IO[bytes], *, python_code: bool = False, trailer: Trailer | None = None
) -> None:
    """Write `module` to a buffered stream, without copying its rodata.

    With `python_code`, every function is also stored translated for this Python, for `load_module(trusted=True)`.
    The checksum covers the `trailer`, which the loader otherwise ignores.
    """
    checksum = xxhash.xxh3_64()
    for chunk in _Writer(module, python_code).chunks(trailer):
        checksum.update(chunk)
        stream.write(chunk)
    stream.write(_CHECKSUM.pack(checksum.intdigest()))


def load_module(content: Any, *, trusted: bool = False) -> Module:
    """Load a module from bytes or an mmap. Raises ValueError if it is no module file, too new or damaged.

    Bytecode and rodata stay views of `content`, so rodata is aligned in memory if `content` is, as an mmap always is.
    `trusted` uses stored Python code, which nothing can verify: it is for a private cache written by this same
    version of the package.
    """
    file = VmBuffer(content).data.toreadonly()
    word_count, data_start = _check_container(file)
    try:
        words = struct.unpack_from(f"<{word_count}q", file, _HEADER.size)
        return _Reader(iter(words), file[data_start : -_CHECKSUM.size]).module(trusted)
    except (StopIteration, struct.error):
        raise ValueError("the module file is damaged: its index is cut short") from None
    except ValueError as error:
        raise ValueError(f"the module file is damaged: {error}") from None


def _check_container(file: memoryview) -> tuple[int, int]:
    if not is_module_file(file):
        raise ValueError(f"not a module file: it starts with {bytes(file[: len(MAGIC)])!r}")
    if len(file) < _HEADER.size + _CHECKSUM.size:
        raise ValueError(f"the module file is truncated: it has only {len(file)} bytes")
    _, version, word_count, data_start, size = _HEADER.unpack_from(file)
    if version > VERSION:
        raise ValueError(f"the module file has format version {version}, newer than version {VERSION} that this reads")
    if len(file) != size:
        fault = "truncated" if len(file) < size else "damaged"
        raise ValueError(f"the module file is {fault}: it has {len(file)} bytes instead of {size}")
    if _CHECKSUM.pack(xxhash.xxh3_64_intdigest(file[: -_CHECKSUM.size])) != file[-_CHECKSUM.size :]:
        raise ValueError("the module file is damaged: its checksum does not match")
    if version != VERSION:
        raise ValueError(f"the module file has the unknown format version {version}")
    return word_count, data_start


class _Writer:
    """Lays out the index, and the spans of data that it points to."""

    def __init__(self, module: Module, python_code: bool) -> None:
        self._words: list[int] = []
        self._data: list[bytes | memoryview] = []
        self._data_size = 0
        self._data_alignment = RODATA_ALIGNMENT
        self._text(module.name)
        self._attributes(module.attributes)
        self._table(module.strings, self._text)
        self._table(module.imports, lambda each: self._text(each.name, each.convention))
        self._table(module.globals, self._global)
        self._table(module.functions, self._function)
        self._words.append(_NO_INITIALIZER if module.initializer is None else module.initializer)
        self._text(_PYTHON_TAG if python_code else "")
        code = {index: translated(module, index) for index in range(len(module.functions)) if python_code}
        self._span(marshal.dumps(code) if python_code else b"")
        self._table(module.rodata, self._rodata)

    def chunks(self, trailer: Trailer | None) -> Iterator[bytes | memoryview]:
        index = struct.pack(f"<{len(self._words)}q", *self._words)
        padding = bytes(-(_HEADER.size + len(index)) % self._data_alignment)
        data_start = _HEADER.size + len(index) + len(padding)
        data_end = data_start + self._data_size
        last = trailer(data_end, _CHECKSUM.size) if trailer else b""
        yield _HEADER.pack(MAGIC, VERSION, len(self._words), data_start, data_end + len(last) + _CHECKSUM.size)
        yield index + padding
        yield from self._data
        yield last

    def _span(self, content: bytes | memoryview, alignment: int = 1) -> None:
        padding = bytes(-self._data_size % alignment)
        self._words += self._data_size + len(padding), len(content)
        self._data += filter(len, (padding, content))
        self._data_size += len(padding) + len(content)
        self._data_alignment = max(self._data_alignment, alignment)

    def _text(self, *texts: str) -> None:
        for text in texts:
            self._span(text.encode("utf-8", "surrogatepass"))

    def _table(self, rows: Collection[_T], write_row: Callable[[_T], None]) -> None:
        self._words.append(len(rows))
        for row in rows:
            write_row(row)

    def _attributes(self, attributes: Mapping[str, str]) -> None:
        self._table(attributes.items(), lambda pair: self._text(*pair))

    def _global(self, variable: Global) -> None:
        self._text(variable.name, variable.type.value)
        self._words += struct.unpack("<q", struct.pack("<d" if variable.type is F32 else "<q", _number(variable)))

    def _function(self, function: Function) -> None:
        self._text(function.name, function.convention)
        self._words.append(function.exported)
        self._attributes(function.attributes)
        self._text(function.registers)
        self._span(function.bytecode, alignment=4)

    def _rodata(self, segment: VmBuffer) -> None:
        self._span(segment.data, _PAGE_SIZE if len(segment) >= _LARGE_SEGMENT else RODATA_ALIGNMENT)


def _number(variable: Global) -> float:
    return 0 if variable.initial is None else variable.initial


class _Reader:
    """Reads the index in the order that `_Writer` wrote it."""

    def __init__(self, words: Iterator[int], data: memoryview) -> None:
        self._words = words
        self._data = data

    def module(self, trusted: bool) -> Module:
        name, attributes, strings = self._text(), self._attributes(), self._table(self._text)
        imports = self._table(lambda: Import(self._text(), self._text()))
        variables, functions = self._table(self._global), self._table(self._function)
        initializer, python_tag, python_code = self._initializer(functions), self._text(), self._span()
        return Module(
            name,
            attributes=attributes,
            imports=imports,
            globals=variables,
            rodata=self._table(lambda: VmBuffer(self._span())),
            strings=strings,
            functions=functions,
            initializer=initializer,
            python_code=marshal.loads(python_code) if trusted and python_tag == _PYTHON_TAG else None,
        )

    def _span(self) -> memoryview:
        offset, length = next(self._words), next(self._words)
        if not 0 <= offset <= offset + length <= len(self._data):
            raise ValueError(f"{length} bytes at {offset} are outside its data")
        return self._data[offset : offset + length]

    def _text(self) -> str:
        return str(self._span(), "utf-8", "surrogatepass")

    def _table(self, read_row: Callable[[], _T]) -> tuple[_T, ...]:
        return tuple([read_row() for _ in range(next(self._words))])

    def _attributes(self) -> dict[str, str]:
        return dict(self._table(lambda: (self._text(), self._text())))

    def _global(self) -> Global:
        name, type_, word = self._text(), Type(self._text()), next(self._words)
        if type_ is REF:
            return Global(name, type_, None)
        if type_ is F32:
            return Global(name, type_, *struct.unpack("<d", struct.pack("<q", word)))
        if word not in INTEGER_RANGES[type_]:
            raise ValueError(f"global {name!r} starts outside the range of {type_}")
        return Global(name, type_, word)

    def _function(self) -> Function:
        name, convention, exported = self._text(), self._text(), bool(next(self._words))
        return Function(name, convention, exported, self._attributes(), self._text(), self._span())

    def _initializer(self, functions: tuple[Function, ...]) -> int | None:
        index = next(self._words)
        if index == _NO_INITIALIZER:
            return None
        if not 0 <= index < len(functions) or functions[index].convention != "v_v":
            raise ValueError(f"function {index} cannot be its initializer")
        return index
