import contextlib
import random

import pytest

from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.bytecode import decode
from iree_core.vm.context import Context
from iree_core.vm.errors import Status, VmError
from iree_core.vm.instance import Instance
from iree_core.vm.lists import VmList
from iree_core.vm.module import NativeModule
from iree_core.vm.opcodes import BY_NAME, BY_NUMBER, TABLE
from iree_core.vm.python_emitter import emit_function
from iree_core.vm.types import I64, REF
from tests.support.vm_cases import module_and_cases, same_outcome
from tests.support.vm_programs import Failure, add_random_branches


def divide(a, b):
    if b == 0:
        raise VmError(Status.ABORTED, "host refuses")
    return divmod(a, b)


HOST = NativeModule("host", {"divide": ("II_II", divide), "pair": ("r_r", lambda ref: VmList(REF, [ref, ref]))})


def outcome(function, arguments):
    try:
        result = function(*arguments)
    except VmError as error:
        return Failure(error.status, str(error))
    return result if isinstance(result, tuple) else () if result is None else (result,)


def mismatches(module, cases):
    context = Context(Instance(), [HOST, module])
    outcomes = [(name, values, outcome(context.function(name), values), want) for name, values, want in cases]
    return [each for each in outcomes if not same_outcome(*each[2:])]


def source_of(name):
    module, _ = module_and_cases()
    return emit_function(module, module.exports[name])


def test_shared_cases():
    assert mismatches(*module_and_cases()) == []


def test_shared_cases_use_every_opcode():
    module, _ = module_and_cases()
    assert {each.opcode.name for function in module.functions for each in decode(function)} == set(BY_NAME)
    assert len(BY_NAME) == len(BY_NUMBER) == len(TABLE)


def test_random_branches_agree_with_a_direct_walk_in_both_translations():
    builder = ModuleBuilder("branches")
    cases = list(add_random_branches(builder, random.Random(1), count=400))
    module = builder.build()
    assert mismatches(module, cases) == []
    assert {"pc = 0" in emit_function(module, index) for index in range(400)} == {True, False}


@pytest.mark.parametrize("name", ["collatz_steps", "triangle", "fails"])
def test_structured_code_needs_no_dispatch_loop(name):
    assert "pc" not in source_of(name)


def test_text_never_reaches_the_source():
    module, _ = module_and_cases()
    assert not any("quote" in emit_function(module, index) for index in range(len(module.functions)))


@pytest.mark.parametrize("kind, depth", [("if", 79), ("if", 150), ("loop", 16), ("loop", 25)])
def test_nesting_may_be_deeper_than_python_allows(kind, depth):
    builder = ModuleBuilder("deep")
    f = builder.add_function("f", "I_I", exported=True)
    count = f.register(I64)
    with contextlib.ExitStack() as stack:
        for _ in range(depth):
            stack.enter_context(f.if_(f.parameters[0]) if kind == "if" else f.for_range(f.parameters[0]))
            f.emit("add", count, 1, into=count)
    f.return_(count)
    assert mismatches(builder.build(), [("f", (1,), (depth,)), ("f", (0,), (0,))]) == []


def test_a_long_function_with_many_guards():
    builder = ModuleBuilder("long")
    f = builder.add_function("f", "I_I", exported=True)
    (value,) = f.parameters
    for _ in range(3000):
        value = f.emit("checked_add", value, 1)
        f.fail_if(f.emit("eq", value, 0), Status.OUT_OF_RANGE, "reached {}", value)
    f.return_(value)
    cases = [("f", (5,), (3005,)), ("f", (-2500,), Failure(Status.OUT_OF_RANGE, "reached 0"))]
    assert mismatches(builder.build(), cases) == []


def test_a_comparison_that_is_read_again_keeps_its_register():
    builder = ModuleBuilder("m")
    f = builder.add_function("f", "I_i", exported=True)
    is_small = f.emit("lt", f.parameters[0], 5)
    with f.if_(is_small):
        f.return_(is_small)
    f.return_(7)
    assert mismatches(builder.build(), [("f", (1,), (1,)), ("f", (9,), (7,))]) == []
