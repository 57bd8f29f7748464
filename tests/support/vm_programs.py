"""VM functions with lists, refs, globals, calls and branches. Each generator yields (function, arguments, outcome)."""

from typing import NamedTuple

from iree_core.vm.builder import Label
from iree_core.vm.errors import Status, escape
from iree_core.vm.types import F32, I32, I64, REF

AWKWARD_TEXT = "a \"quote\" \\ %s %n {0.x} {} ??/ */ é ''' $"
SAMPLES = {I32: -7, I64: 2**40, F32: 2.5}


class Failure(NamedTuple):
    status: Status
    text: str = ""
    """Part of the message."""


OUT_OF_RANGE, INVALID = Failure(Status.OUT_OF_RANGE), Failure(Status.INVALID_ARGUMENT)


def add_programs(module):
    for add in (value_lists, list_misuse, variant_lists, refs, global_variables, calls, failures, loops):
        yield from add(module)


def value_lists(module):
    for type_, sample in SAMPLES.items():
        f = module.add_function(f"list.{type_}", f"IIII_I{type_.value}", exported=True)
        size, store_at, new_size, load_from = f.parameters
        items = f.new_list(type_, size)
        f.list_set(items, store_at, sample, type_)
        f.list_resize(items, new_size)
        f.return_(f.list_size(items), f.list_get(items, load_from, type_))
        yield f.name, (3, 2, 100, 2), (100, sample)
        yield f.name, (3, 2, 100, 99), (100, type(sample)(0))
        yield f.name, (3, 0, 1, 0), (1, sample)
        for arguments in [(3, 3, 3, 0), (3, -1, 3, 0), (3, 2, 2, 2), (3, 2, 3, -1), (3, 2**62, 3, 0)]:
            yield f.name, arguments, OUT_OF_RANGE
        yield f.name, (-1, 0, 1, 0), Failure(Status.OUT_OF_RANGE, "cannot have -1 elements")
        yield f.name, (1, 0, 2**40, 0), Failure(Status.OUT_OF_RANGE, f"cannot have {2**40} elements")


def list_misuse(module):
    data = module.add_rodata(b"abc")
    misuses = {
        "null_size": lambda f: f.list_size(f.emit("ref.null")),
        "null_resize": lambda f: f.list_resize(f.register(REF), 1),
        "buffer_as_list": lambda f: f.list_get(f.rodata(data), 0, I64),
        "list_as_buffer": lambda f: f.emit("buffer.length", f.new_list(I32)),
        "wrong_load": lambda f: f.list_get(f.new_list(I32, 1), 0, I64),
        "wrong_store": lambda f: f.list_set(f.new_list(REF, 1), 0, 1.0),
        "wrong_ref_type": lambda f: f.list_set(f.new_list("vm.list", 1), 0, f.rodata(data)),
    }
    for name, misuse in misuses.items():
        misuse(module.add_function(name, "v_v", exported=True))
        yield name, (), INVALID
    f = module.add_function("negative_constant_index", "v_v", exported=True)
    f.list_get(f.new_list(I64, 2), -1, I64)
    yield f.name, (), OUT_OF_RANGE


def variant_lists(module):
    for type_, readable in [(I32, {0: -7}), (I64, {0: -7, 1: 2**40}), (F32, {2: 2.5}), (REF, {3: 0, 4: 1})]:
        f = module.add_function(f"variant.{type_}", f"I_{'i' if type_ is REF else type_.value}", exported=True)
        items = f.new_list(None, 5)
        for index, (stored_type, sample) in enumerate(SAMPLES.items()):
            f.list_set(items, index, f.new_list(I32, 1))  # Overwriting this must release it.
            f.list_set(items, index, sample, stored_type)
        f.list_set(items, 3, f.new_list(I32, 1))
        value = f.list_get(items, f.parameters[0], type_)
        f.return_(f.emit("ref.is_null", value) if type_ is REF else value)
        for index in range(5):
            yield f.name, (index,), (readable[index],) if index in readable else INVALID
        yield f.name, (5,), OUT_OF_RANGE


def refs(module):
    segments = [module.add_rodata(bytes(length)) for length in (0, 5, 70_000)]
    f = module.add_function("rodata_length", "i_I", exported=True)
    buffers = f.new_list("vm.buffer", len(segments))
    for index, segment in enumerate(segments):
        f.list_set(buffers, index, f.rodata(segment))
    f.return_(f.emit("buffer.length", f.list_get(buffers, f.parameters[0], REF)))
    yield from [(f.name, (0,), (0,)), (f.name, (1,), (5,)), (f.name, (2,), (70_000,))]

    f = module.add_function("identity", "i_ii", exported=True)
    first, second = f.new_list(I64), f.new_list(I64)
    chosen = f.variable(REF, f.emit("select", f.parameters[0], first, second))
    f.return_(f.emit("eq", chosen, first), f.emit("ne", chosen, first))
    yield from [(f.name, (1,), (1, 0)), (f.name, (0,), (0, 1))]

    f = module.add_function("child_replaces_parent", "v_Ii", exported=True)
    node = f.new_list(REF, 2)
    f.list_set(node, 0, f.new_list(I64, 9))
    f.list_set(node, 1, f.new_list(I64, 1))
    f.list_resize(node, 1)
    f.list_resize(node, 2)
    dropped = f.list_get(node, 1, REF)
    f.emit("list.get.ref", node, 0, into=node)
    f.return_(f.list_size(node), f.emit("ref.is_null", dropped))
    yield f.name, (), (9, 1)


def global_variables(module):
    for type_, sample in SAMPLES.items():
        variable = module.add_global(f"{type_} {AWKWARD_TEXT}", type_, sample)
        f = module.add_function(f"global.{type_}", f"{type_.value}_{type_.value * 2}", exported=True)
        before = f.load(variable)
        f.store(variable, f.parameters[0])
        after = f.load(variable)
        f.store(variable, before)
        f.return_(before, after)
        yield f.name, (sample * 2,), (sample, sample * 2)
    kept, initializer = module.add_global("kept", REF), module.initializer()
    initializer.store(kept, initializer.list_of(I64, [4, 5]))
    f = module.add_function("global.ref", "v_I", exported=True)
    f.return_(f.list_get(f.load(kept), 1, I64))
    yield f.name, (), (5,)


def calls(module):
    divide, pair = module.import_function("host.divide", "II_II"), module.import_function("host.pair", "r_r")
    f = module.add_function("calls", "II_III", exported=True)
    helper = module.add_function(AWKWARD_TEXT, "rII_rII")
    items, quotient, remainder = f.call(helper, f.new_list(F32, 6), *f.parameters)
    f.return_(f.list_size(f.list_get(items, 1, REF)), quotient, remainder)
    items, a, b = helper.parameters
    helper.assign(items, helper.call(pair, items))
    helper.return_(items, *helper.call(divide, a, b))
    yield f.name, (17, 5), (6, 3, 2)
    yield f.name, (17, 0), Failure(Status.ABORTED, "host refuses")


def failures(module):
    f = module.add_function("fails", "iI_I", exported=True)
    f.new_list(I64, 3)  # Held while failing.
    f.fail_if(f.parameters[0], Status.FAILED_PRECONDITION, escape(AWKWARD_TEXT) + "{{{}}} {} {}", *f.parameters, 3)
    yield f.name, (-1, -(2**63)), Failure(Status.FAILED_PRECONDITION, f"{AWKWARD_TEXT}{{-1}} {-(2**63)} 3")
    yield f.name, (0, 0), Failure(Status.INTERNAL, "without a result")


def loops(module):
    f = module.add_function("collatz_steps", "I_I", exported=True)
    (n,), steps = f.parameters, f.register(I64)
    with f.loop() as loop:
        with f.if_(f.emit("eq", n, 1)):
            f.branch(loop.exit)
        f.emit("add", steps, 1, into=steps)
        with f.if_(f.emit("and", n, 1)):
            f.emit("add", f.emit("mul", n, 3), 1, into=n)
        with f.else_():
            f.emit("shr", n, 1, into=n)
    f.return_(steps)
    yield from [(f.name, (1,), (0,)), (f.name, (27,), (111,))]

    f = module.add_function("triangle", "I_I", exported=True)
    total = f.variable(I64, 0)
    with f.for_range(f.parameters[0]) as row, f.for_range(row):
        f.emit("add", total, f.list_size(f.new_list(I32, 1)), into=total)
    f.return_(total)
    yield from [(f.name, (0,), (0,)), (f.name, (10,), (45,))]


def add_random_branches(module, rng, count):
    """Blocks that each stir a value and branch anywhere, until the fuel is spent. Some nest and some do not."""
    for number in range(count):
        size = rng.randint(1, 7)
        blocks = [(rng.choice(["always", "if", "unless", "if", "never"]), rng.randint(0, size)) for _ in range(size)]
        f = module.add_function(f"branches.{number}", "I_I", exported=True)
        (value,), spent, labels = f.parameters, f.register(I64), [Label() for _ in range(size + 1)]
        for index, (kind, target) in enumerate(blocks):
            f.place(labels[index])
            f.branch_if(f.emit("gt", f.emit("add", spent, 1, into=spent), 30), labels[-1])
            f.emit("floor_mod", f.emit("add", f.emit("mul", value, 31), index + 1), 1009, into=value)
            if kind == "always":
                f.branch(labels[target])
            elif kind != "never":
                (f.branch_if if kind == "if" else f.branch_unless)(f.emit("lt", value, 500), labels[target])
        f.place(labels[-1])
        f.return_(value)
        yield from ((f.name, (seed,), (walk_blocks(blocks, seed),)) for seed in range(0, 100, 13))


def walk_blocks(blocks, value):
    index = 0
    for _ in range(30):
        if index == len(blocks):
            break
        kind, target = blocks[index]
        value = (value * 31 + index + 1) % 1009
        taken = {"always": True, "never": False, "if": value < 500, "unless": value >= 500}[kind]
        index = target if taken else index + 1
    return value
