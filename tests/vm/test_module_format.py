import io
import mmap
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xxhash

from iree_core.vm import module_format, python_emitter
from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.context import Context
from iree_core.vm.disassembler import disassemble
from iree_core.vm.instance import Instance
from iree_core.vm.module_format import is_module_file, load_module, write_module
from iree_core.vm.opcodes import TABLE
from iree_core.vm.types import F32, I64
from tests.support.vm_cases import module_and_cases


def serialized(module, **options):
    stream = io.BytesIO()
    write_module(module, stream, **options)
    return stream.getvalue()


def small_module(*segments):
    module = ModuleBuilder("small")
    module.attributes["naïve"] = "a\0b\udc80"
    module.add_global("scale", F32, 0.1)
    for segment in segments:
        module.add_rodata(segment)
    f = module.add_function("answer", "I_I", exported=True)
    f.attributes["role"] = "test"
    f.return_(f.emit("add", f.parameters[0], f.load(module.add_global("offset", I64, -(2**40)))))
    return module.build()


def answer(module):
    return Context(Instance(), [module]).function("answer")(2**40 + 42)


def resealed(content):
    return bytes(content[:-8]) + struct.pack("<Q", xxhash.xxh3_64_intdigest(content[:-8]))


@pytest.mark.parametrize("make", [small_module, lambda: module_and_cases()[0]])
def test_round_trip(make):
    content = serialized(make())
    assert is_module_file(content)
    assert disassemble(load_module(content)) == disassemble(make())
    assert serialized(load_module(content)) == content


def test_version_1_stays_readable():
    module = load_module((Path(__file__).parent / "version_1.vmmodule").read_bytes())
    assert disassemble(module) == disassemble(small_module(b"abc"))
    assert answer(module) == 42


def test_version_1_opcodes_keep_their_numbers():
    rows = [f"{each.number} {each.name} {each.inputs} {each.result} {len(each.attributes)}" for each in TABLE]
    assert xxhash.xxh3_64_hexdigest("\n".join(rows).encode()) == "6e36044e2337c387"


def test_rodata_is_aligned_and_never_copied(tmp_path):
    segments = [b"a", b"", b"bc" * 50, np.arange(2**20, dtype=np.int32), b"d"]
    module = small_module(*segments)
    tracemalloc.start()
    with (tmp_path / "module").open("w+b") as stream:
        write_module(module, stream)
        stream.flush()
        loaded = load_module(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20
    assert [bytes(each.data) for each in loaded.rodata] == [bytes(each) for each in segments]
    addresses = [np.frombuffer(each.data, np.uint8).ctypes.data for each in loaded.rodata if len(each)]
    assert [address % 64 for address in addresses] == [0] * 4
    assert addresses[2] % 4096 == 0


@pytest.mark.parametrize("trusted, same_python, translations", [(True, True, 0), (False, True, 1), (True, False, 1)])
def test_stored_python_is_used_only_if_trusted_and_of_this_python(monkeypatch, trusted, same_python, translations):
    content, calls, translate = serialized(small_module(), python_code=True), [], python_emitter.compile_function
    monkeypatch.setattr(python_emitter, "compile_function", lambda *given: calls.append(given) or translate(*given))
    if not same_python:
        monkeypatch.setattr(module_format, "_PYTHON_TAG", "another")
    assert answer(load_module(content, trusted=trusted)) == 42
    assert len(calls) == translations


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda content: b"", "not a module file"),
        (lambda content: b"<html>" + content, "not a module file: it starts with b'<html>"),
        (lambda content: content[:20], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content + b"\0", "damaged"),
        (lambda content: content[:8] + b"\2" + content[9:], "version 2, newer than version 1"),
        (lambda content: resealed(content[:8] + b"\0" + content[9:]), "unknown format version 0"),
        (lambda content: content.replace(b"abc", b"abd"), "checksum does not match"),
    ],
)
def test_bad_files_get_clear_errors(spoil, message):
    with pytest.raises(ValueError, match=message):
        load_module(spoil(serialized(small_module(b"abc"))))


def test_any_changed_byte_is_noticed():
    content = serialized(small_module(b"abc"))
    for index in range(len(content)):
        with pytest.raises(ValueError, match="module file"):
            load_module(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])


def test_an_inconsistent_file_with_a_right_checksum_raises_only_value_error():
    original, rng, refused = serialized(small_module(b"abc")), random.Random(0), 0
    for _ in range(2000):
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            disassemble(load_module(resealed(content)))
        except ValueError:
            refused += 1
    assert 0 < refused < 2000
