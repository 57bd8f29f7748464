"""Builds the shared VM cases into one program, under ASan, LeakSanitizer and UBSan."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from iree_core.compiler.emit.c import write_c_module, write_c_runtime
from iree_core.compiler.emit.c.syntax import C_TYPES
from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.errors import Status
from iree_core.vm.types import F32, I32, I64, REF, parse_convention
from tests.support.systems import LINUX
from tests.support.vm_cases import module_and_cases, same_outcome
from tests.support.vm_programs import AWKWARD_TEXT, Failure

FLAGS = "-std=c11 -Wall -Wextra -Wpedantic -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
SLOT_FORMATS = {I32: "<i4x", I64: "<q", F32: "<f4x"}


def store_module():
    """Hands out its second rodata segment, once."""
    module = ModuleBuilder("store")
    module.attributes["note"] = AWKWARD_TEXT
    taken = module.add_global("taken", I32)
    _, second = module.add_rodata(b"first"), module.add_rodata(b"second")
    for clashing_name in ("module", "create", "_create"):
        module.add_function(clashing_name, "v_v", exported=True)
    f = module.add_function("take", "v_r", exported=True)
    f.attributes["role"] = "giver"
    f.fail_if(f.load(taken), Status.ALREADY_EXISTS, "already taken")
    f.store(taken, 1)
    f.return_(f.rodata(second))
    return module.build()


def client_module():
    module = ModuleBuilder("a client")
    kept, initializer = module.add_global("kept", REF), module.initializer()
    initializer.store(kept, initializer.new_list(I64, 1))  # Must be released if the next call fails.
    initializer.store(kept, initializer.call(module.import_function("store.take", "v_r")))
    f = module.add_function("fetch", "v_r", exported=True)
    f.return_(f.load(kept))
    return module.build()


def call_function(module):
    lines = ["static vm_status_t call(const vm_export_t* entry, void* state, slot_t* in, slot_t* out) {"]
    for convention in sorted({function.convention for function in module.functions if function.exported}):
        parameters, results = parse_convention(convention)
        types = ["void*", *(C_TYPES[each] for each in parameters), *(f"{C_TYPES[each]}*" for each in results)]
        arguments = ["state", *(f"in[{index}].{each.value}" for index, each in enumerate(parameters))]
        arguments += [f"&out[{index}].{each.value}" for index, each in enumerate(results)]
        call = f"((vm_status_t (*)({', '.join(types)}))entry->function)({', '.join(arguments)})"
        lines.append(f'if (strcmp(entry->convention, "{convention}") == 0) return {call};')
    return "\n".join([*lines, 'return vm_status_make(VM_NOT_FOUND, "unknown convention");', "}", ""])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not LINUX:
        pytest.skip("exported libraries are built and run on Linux")
    directory = tmp_path_factory.mktemp("c")
    modules = {"cases": module_and_cases()[0], "store": store_module(), "client": client_module()}
    sources = [write_c_module(module, prefix, directory) for prefix, module in modules.items()]
    sources += [*write_c_runtime(directory), Path(__file__).with_name("driver.c")]
    (directory / "call.inc").write_text(call_function(modules["cases"]))
    command = [os.environ.get("CC", "cc"), *FLAGS.split(), "-I", directory, *sources, "-lm", "-o", directory / "driver"]
    subprocess.run(command, check=True)
    return directory / "driver"


def run(program, *arguments, lines=()):
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=1"}
    output = subprocess.check_output([program, *arguments], input="\n".join(lines), encoding="utf-8", env=environment)
    return output.splitlines()


def request(case, parameter_types):
    pairs = zip(parameter_types, case.arguments, strict=True)
    slots = b"".join(struct.pack(SLOT_FORMATS[type_], value) for type_, value in pairs).ljust(32, b"\0")
    return " ".join(map(str, [case.function, *struct.unpack("<4q", slots)]))


def outcome(reply, result_types):
    if reply.startswith("failure"):
        _, code, message = reply.split(" ", 2)
        return Failure(Status(int(code)), message)
    pairs = zip(result_types, reply.split(), strict=False)
    return tuple(struct.unpack(SLOT_FORMATS[type_], struct.pack("<q", int(slot)))[0] for type_, slot in pairs)


def test_shared_cases(program):
    module, cases = module_and_cases()
    types = {function.name: parse_convention(function.convention) for function in module.functions}
    replies = run(program, lines=[request(case, types[case.function][0]) for case in cases])
    outcomes = [(case, outcome(reply, types[case.function][1])) for case, reply in zip(cases, replies, strict=True)]
    assert [(case, actual) for case, actual in outcomes if not same_outcome(actual, case.expected)] == []


def test_modules_link_to_each_other_and_carry_rodata_and_reflection(program):
    assert run(program, "linked") == [
        "second at 0",
        f"failure {Status.OUT_OF_RANGE.value} 6 bytes at 1 are outside a buffer of 6 bytes",
        "a client needs store",
        AWKWARD_TEXT,
        "giver",
        f"failure {Status.ALREADY_EXISTS.value} already taken",
    ]


@pytest.mark.parametrize(
    "prefix, imports, message",
    [
        ("../up", [], "cannot be the prefix"),
        ("vm", [], "cannot be the prefix"),
        ("fine", ["hal.a();"], "has no C name"),
        ("fine", ["hal.a.b", "hal.a_b"], "same C name"),
    ],
)
def test_names_that_c_cannot_have_are_refused(tmp_path, prefix, imports, message):
    module = ModuleBuilder("m")
    for name in imports:
        module.import_function(name, "v_v")
    with pytest.raises(ValueError, match=message):
        write_c_module(module.build(), prefix, tmp_path)
