import random
import struct

import pytest

from iree_core.vm.context import Context
from iree_core.vm.instance import Instance
from iree_core.vm.module import Function, Global, Import, Module
from iree_core.vm.opcodes import BY_NAME
from iree_core.vm.python_emitter import compile_function
from iree_core.vm.types import I32
from iree_core.vm.verifier import verify_module
from tests.support.vm_cases import module_and_cases

RETURN = ["return", 0, 0]


def module_of(words, registers="Iir", convention="I_v", imports=()):
    bytecode = b"".join(struct.pack("<i", BY_NAME[word].number if word in BY_NAME else word) for word in words)
    function = Function("f", convention, True, {}, registers, bytecode)
    tables = {"imports": imports, "globals": (Global("g", I32, 0),), "rodata": (), "strings": ("{}",)}
    return Module("m", attributes={}, functions=(function,), initializer=None, **tables)


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "run off the end"),
        (["br_if", 0, 0], "run off the end"),
        ([0x7777], "unknown opcode 0x7777"),
        (["add.i64", 0, 0], "ends inside an instruction"),
        (["return", 0, 2**31 - 1], "ends inside an instruction"),
        (["neg.i64", 3, 0, *RETURN], "register 3 does not exist"),
        (["neg.i64", 0, -9, *RETURN], "register -9 does not exist"),
        (["neg.i64", 0, 1, *RETURN], r"at 0 \(neg.i64\): expected i64 among the inputs, got i32"),
        (["neg.i64", 2, 0, *RETURN], "expected i64 among the results, got ref"),
        (["br_if", 1, 2, *RETURN], "expected i32 or i64"),
        (["br", 1], "target 1 does not exist"),
        (["br", -1], "target -1 does not exist"),
        (["rodata", 0, 2, *RETURN], "rodata 0 does not exist"),
        (["global.load.i64", 0, 0, *RETURN], "global 'g' has type i32"),
        (["return", 0, 1, 0], "expected 0 inputs, got 1"),
        (["fail", 3, 0, 0, 0], "expected 1 inputs, got 0"),
        (["fail", 0, 0, 0, 1, 0], "status OK"),
        (["fail", 99, 0, 0, 1, 0], "status 99 does not exist"),
        (["call.import", 0, 2, 0, 0, 0, *RETURN], "two results share a register"),
        (["call", 0, 0, 1, 0, *RETURN], "recursive"),
    ],
)
def test_faults_are_named(words, message):
    with pytest.raises(ValueError, match=f"invalid bytecode in 'f'.*{message}"):
        verify_module(module_of(words, imports=(Import("host.two", "v_II"),)))


def test_parameters_must_be_the_first_registers():
    with pytest.raises(ValueError, match="not the parameters"):
        verify_module(module_of(RETURN, registers="r"))


def test_a_context_runs_nothing_unverified():
    with pytest.raises(ValueError, match="target 5 does not exist"):
        Context(Instance(), [module_of(["br", 5])]).function("f")


def test_damaged_bytecode_is_refused_or_translates():
    original, rng, refused = module_and_cases()[0], random.Random(0), 0
    tables = {name: getattr(original, name) for name in ("attributes", "imports", "globals", "rodata", "strings")}
    for _ in range(600):
        functions, index = list(original.functions), rng.randrange(len(original.functions))
        bytecode = bytearray(functions[index].bytecode)
        struct.pack_into("<i", bytecode, rng.randrange(0, len(bytecode), 4), rng.randint(-5, 12))
        functions[index] = functions[index]._replace(bytecode=bytes(bytecode))
        try:
            compile_function(Module("m", functions=tuple(functions), initializer=None, **tables), index)
        except ValueError as error:
            assert "invalid bytecode" in str(error)
            refused += 1
    assert 0 < refused < 600
