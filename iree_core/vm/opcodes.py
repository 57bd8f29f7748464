"""The opcode table: the one definition behind the builder, verifier, disassembler and both emitters.

Opcode numbers are stored in module files, so they never change.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

from iree_core.tuples import NamedTuple
from iree_core.vm.types import F32, I32, I64, REF, Type


class Attribute(Enum):
    """What a number fixed in an instruction stands for."""

    GLOBAL = auto()
    RODATA = auto()
    STRING = auto()
    STATUS = auto()
    FUNCTION = auto()
    IMPORT = auto()
    TARGET = auto()


class Form(Enum):
    """How the emitters complete an opcode's templates."""

    PLAIN = auto()
    """Expressions for the result, or statements if there is none."""
    PREDICATE = auto()
    """Truth values; the result is 1 or 0."""
    WRAPPING = auto()
    """The Python template is exact, and its value is wrapped around to the result type."""
    CHECKED = auto()
    """The Python template is exact, and fails if its value does not fit the result type."""
    CONTROL = auto()
    """Branches, calls, `return` and `fail`, which each emitter spells out itself."""


class Opcode(NamedTuple):
    """One row of the table.

    `inputs` has a calling-convention letter for each input, or `n` for an integer of either width; it is None where
    the callee, the function or the message decides. In templates, `{0}` is the first input and `{a}` the attribute.
    A C template with `{out}` returns a status, and its result through that pointer.
    """

    number: int
    name: str
    inputs: str | None
    result: Type | None
    python: str = ""
    c: str = ""
    form: Form = Form.PLAIN
    attributes: tuple[Attribute, ...] = ()


_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _control() -> Iterator[Opcode]:
    rows = [
        ("br", "", (Attribute.TARGET,)),
        ("br_if", "n", (Attribute.TARGET,)),
        ("br_unless", "n", (Attribute.TARGET,)),
        ("call", None, (Attribute.FUNCTION,)),
        ("call.import", None, (Attribute.IMPORT,)),
        ("return", None, ()),
        ("fail", None, (Attribute.STATUS, Attribute.STRING)),
    ]
    for number, (name, inputs, attributes) in enumerate(rows):
        yield Opcode(number, name, inputs, None, form=Form.CONTROL, attributes=attributes)


def _every_type(base: int, type_: Type) -> Iterator[Opcode]:
    t, is_ref, variable = type_.value, type_ is REF, (Attribute.GLOBAL,)
    store = "vm_ref_assign(&{a}, {0})" if is_ref else "{a} = {0}"
    allocate = f"vm_list_create(VM_{type_.name}, NULL, {{0}}, {{out}})"
    view, store_view = f"{type_}_view", "ref_store_view" if is_ref else f"{type_}_view"
    yield Opcode(base, f"move.{type_}", t, type_, "{0}", "{0}")
    yield Opcode(base + 1, f"select.{type_}", f"n{t}{t}", type_, "{1} if {0} else {2}", "{0} ? {1} : {2}")
    yield Opcode(base + 2, f"global.load.{type_}", "", type_, "{a}", "{a}", attributes=variable)
    yield Opcode(base + 3, f"global.store.{type_}", t, None, "{a} = {0}", store, attributes=variable)
    yield Opcode(base + 4, f"list.alloc.{type_}", "n", REF, f"new_list({type_.name}, {{0}})", allocate)
    get, put = f"vm_list_get_{type_}({{0}}, {{1}}, {{out}})", f"VM_TRY(vm_list_set_{type_}({{0}}, {{1}}, {{2}}))"
    yield Opcode(base + 5, f"list.get.{type_}", "rn", type_, f"{{0}}.{view}[{{1}}]", get)
    yield Opcode(base + 6, f"list.set.{type_}", f"rn{t}", None, f"{{0}}.{store_view}[{{1}}] = {{2}}", put)


def _comparisons(base: int, type_: Type) -> Iterator[Opcode]:
    for number, (name, operator) in enumerate(_COMPARISONS.items(), base):
        template = f"{{0}} {operator} {{1}}"
        yield Opcode(number, f"{name}.{type_}", type_.value * 2, I32, template, template, Form.PREDICATE)
    for number, (name, operator) in enumerate([("min", "<"), ("max", ">")], base + len(_COMPARISONS)):
        python, c = f"{{1}} if {{1}} {operator} {{0}} else {{0}}", f"{{1}} {operator} {{0}} ? {{1}} : {{0}}"
        yield Opcode(number, f"{name}.{type_}", type_.value * 2, type_, python, c)


def _integer_arithmetic(base: int, type_: Type, bits: int) -> Iterator[Opcode]:
    """Arithmetic wraps around, division by zero fails, and shifts take their count modulo the width."""
    signed, unsigned, count = f"(int{bits}_t)", f"(uint{bits}_t)", f"({{1}} & {bits - 1})"
    wrapping, plain = Form.WRAPPING, Form.PLAIN
    rows = [
        ("add", 2, "{0} + {1}", f"{signed}({unsigned}{{0}} + {unsigned}{{1}})", wrapping),
        ("sub", 2, "{0} - {1}", f"{signed}({unsigned}{{0}} - {unsigned}{{1}})", wrapping),
        ("mul", 2, "{0} * {1}", f"{signed}({unsigned}{{0}} * {unsigned}{{1}})", wrapping),
        ("div", 2, "truncating_div({0}, {1})", f"vm_div_{type_}({{0}}, {{1}}, {{out}})", wrapping),
        ("rem", 2, "truncating_rem({0}, {1})", f"vm_rem_{type_}({{0}}, {{1}}, {{out}})", plain),
        ("floor_div", 2, "{0} // {1}", f"vm_floor_div_{type_}({{0}}, {{1}}, {{out}})", wrapping),
        ("floor_mod", 2, "{0} % {1}", f"vm_floor_mod_{type_}({{0}}, {{1}}, {{out}})", plain),
        ("neg", 1, "-{0}", f"{signed}(0 - {unsigned}{{0}})", wrapping),
        ("abs", 1, "abs({0})", f"{{0}} < 0 ? {signed}(0 - {unsigned}{{0}}) : {{0}}", wrapping),
        ("not", 1, "~{0}", "~{0}", plain),
        ("and", 2, "{0} & {1}", "{0} & {1}", plain),
        ("or", 2, "{0} | {1}", "{0} | {1}", plain),
        ("xor", 2, "{0} ^ {1}", "{0} ^ {1}", plain),
        ("shl", 2, f"{{0}} << {count}", f"{signed}({unsigned}{{0}} << {count})", wrapping),
        ("shr", 2, f"{{0}} >> {count}", f"{signed}{{0}} >> {count}", plain),
        ("shr_u", 2, f"({{0}} & {2**bits - 1:#x}) >> {count}", f"{signed}({unsigned}{{0}} >> {count})", wrapping),
    ]
    for number, (name, arity, python, c, form) in enumerate(rows, base):
        yield Opcode(number, f"{name}.{type_}", type_.value * arity, type_, python, c, form)


def _checked_arithmetic(base: int) -> Iterator[Opcode]:
    for number, (name, operator) in enumerate([("add", "+"), ("sub", "-"), ("mul", "*")], base):
        python, c = f"{{0}} {operator} {{1}}", f"vm_checked_{name}_i64({{0}}, {{1}}, {{out}})"
        yield Opcode(number, f"checked_{name}.i64", "II", I64, python, c, Form.CHECKED)


def _float_arithmetic(base: int) -> Iterator[Opcode]:
    rows = [
        ("add", "ff", "round_f32({0} + {1})", "{0} + {1}"),
        ("sub", "ff", "round_f32({0} - {1})", "{0} - {1}"),
        ("mul", "ff", "round_f32({0} * {1})", "vm_mul_f32({0}, {1})"),
        ("div", "ff", "divide_f32({0}, {1})", "{0} / {1}"),
        ("neg", "f", "-{0}", "-{0}"),
        ("abs", "f", "abs({0})", "fabsf({0})"),
        ("floor", "f", "floor_f32({0})", "floorf({0})"),
        ("ceil", "f", "-floor_f32(-{0})", "ceilf({0})"),
    ]
    for number, (name, inputs, python, c) in enumerate(rows, base):
        yield Opcode(number, f"{name}.f32", inputs, F32, python, c)


def _casts(base: int) -> Iterator[Opcode]:
    """Named source first. A float is truncated and saturates, and NaN becomes 0."""
    yield Opcode(base, "cast.i32.i64", "i", I64, "{0}", "{0}")
    yield Opcode(base + 1, "cast.i64.i32", "I", I32, "{0}", "(int32_t){0}", Form.WRAPPING)
    yield Opcode(base + 2, "cast.i32.f32", "i", F32, "integer_to_f32({0})", "(float){0}")
    yield Opcode(base + 3, "cast.i64.f32", "I", F32, "integer_to_f32({0})", "(float){0}")
    yield Opcode(base + 4, "cast.f32.i32", "f", I32, "saturate({0}, I32)", "vm_saturate_i32({0})")
    yield Opcode(base + 5, "cast.f32.i64", "f", I64, "saturate({0}, I64)", "vm_saturate_i64({0})")


def _refs(base: int) -> Iterator[Opcode]:
    yield Opcode(base, "ref.null", "", REF, "None", "NULL")
    yield Opcode(base + 1, "ref.is_null", "r", I32, "{0} is None", "{0} == NULL", Form.PREDICATE)
    yield Opcode(base + 2, "eq.ref", "rr", I32, "{0} is {1}", "{0} == {1}", Form.PREDICATE)
    yield Opcode(base + 3, "ne.ref", "rr", I32, "{0} is not {1}", "{0} != {1}", Form.PREDICATE)
    yield Opcode(base + 4, "rodata", "", REF, "{a}", "{a}", attributes=(Attribute.RODATA,))
    yield Opcode(base + 5, "buffer.length", "r", I64, "buffer_length({0})", "vm_buffer_length({0}, {out})")
    yield Opcode(base + 6, "list.size", "r", I64, "len({0}.items)", "vm_list_size({0}, {out})")
    resize = "if len({0}.items) != {1}: {0}.resize({1})"
    yield Opcode(base + 7, "list.resize", "rn", None, resize, "VM_TRY(vm_list_resize({0}, {1}))")
    variant, typed = "vm_list_create(VM_VARIANT, NULL, {0}, {out})", "vm_list_create(VM_REF, {a}, {0}, {out})"
    yield Opcode(base + 8, "list.alloc.variant", "n", REF, "new_list(None, {0})", variant)
    python = "new_list(ref_type(instance, {a}), {0})"
    yield Opcode(base + 9, "list.alloc.typed", "n", REF, python, typed, attributes=(Attribute.STRING,))


TABLE = (
    *_control(),
    *_every_type(0x100, I32),
    *_comparisons(0x110, I32),
    *_integer_arithmetic(0x120, I32, 32),
    *_every_type(0x200, I64),
    *_comparisons(0x210, I64),
    *_integer_arithmetic(0x220, I64, 64),
    *_checked_arithmetic(0x240),
    *_every_type(0x300, F32),
    *_comparisons(0x310, F32),
    *_float_arithmetic(0x320),
    *_every_type(0x400, REF),
    *_refs(0x410),
    *_casts(0x500),
)
BY_NAME = {opcode.name: opcode for opcode in TABLE}
BY_NUMBER = {opcode.number: opcode for opcode in TABLE}

BRANCH, BRANCH_IF, BRANCH_UNLESS, CALL, CALL_IMPORT, RETURN, FAIL = TABLE[:7]
TERMINATORS = (BRANCH, RETURN, FAIL)
