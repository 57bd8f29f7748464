import numpy as np
import pytest

from iree_core.vm.builder import Label, ModuleBuilder
from iree_core.vm.disassembler import disassemble
from iree_core.vm.errors import Status
from iree_core.vm.types import I32, I64, REF


@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda m, f: f.emit("add.i32", f.parameters[0], 1), "expects i32, got %I0"),
        (lambda m, f: f.emit("add.i32", 2**31, 1), "expects i32, got 2147483648"),
        (lambda m, f: f.emit("add", 1), "takes 2 inputs"),
        (lambda m, f: f.emit("add", 1, 2, into=f.register(I32)), "expects i64"),
        (lambda m, f: f.emit("frobnicate", 1), "no opcode 'frobnicate'"),
        (lambda m, f: f.emit("global.load.i64"), "no opcode"),
        (lambda m, f: f.variable(REF, "text"), "expects ref"),
        (lambda m, f: f.return_(1), "takes 0 inputs"),
        (lambda m, f: f.fail(Status.INTERNAL, "{} and {}", 1), "takes 2 inputs"),
        (lambda m, f: f.emit("neg", m.add_function("g", "I_v").parameters[0]), "of another function"),
        (lambda m, f: f.else_().__enter__(), "must directly follow"),
        (lambda m, f: (f.branch(Label()), m.build()), "never placed"),
        (lambda m, f: m.add_function("f", "v_v"), "already is a function"),
        (lambda m, f: m.add_function("g", "vI_v"), "no calling convention"),
        (lambda m, f: [m.add_global("g", I64) for _ in range(2)], "already is a global"),
        (lambda m, f: [m.import_function("a.b", each) for each in ("v_v", "i_v")], "both v_v and i_v"),
    ],
)
def test_mistakes_are_refused_where_they_are_made(misuse, message):
    module = ModuleBuilder("m")
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(module, module.add_function("f", "I_v"))


def test_rodata_is_aligned_and_copied_only_for_that():
    storage = np.arange(256, dtype=np.uint8)
    aligned = storage[-storage.ctypes.data % 64 :]
    module = ModuleBuilder("m")
    module.add_rodata(aligned)
    module.add_rodata(aligned[1:])
    kept, copied = (np.frombuffer(each.data, np.uint8) for each in module.build().rodata)
    assert kept.ctypes.data == aligned.ctypes.data
    assert copied.ctypes.data % 64 == 0
    assert copied.tolist() == aligned[1:].tolist()


def test_disassembly():
    module = ModuleBuilder("m")
    module.attributes["key"] = "value"
    limit, data = module.add_global("a limit", I64, 3), module.add_rodata(b"abc")
    f = module.add_function("check", "I_r", exported=True)
    f.fail_if(f.emit("gt", f.parameters[0], f.load(limit)), Status.OUT_OF_RANGE, "{} is too much", f.parameters[0])
    f.return_(f.call(module.import_function("hal.wrap", "rrf_r"), f.rodata(data), None, 0.5))
    assert disassemble(module.build()).splitlines() == [
        "module @m",
        "  attribute 'key' = 'value'",
        "import @hal.wrap rrf_r",
        "global @'a limit' i64 = 3",
        "rodata #0, 3 bytes",
        "",
        "export @check I_r",
        "  %I1 = global.load.i64 @'a limit'",
        "  %i2 = gt.i64 %I0, %I1",
        "  br_unless ^4, %i2",
        "  fail OUT_OF_RANGE, '{} is too much', %I0",
        "^4:",
        "  %r3 = rodata #0",
        "  %r4 = call.import @hal.wrap, %r3, null, 0.5",
        "  return %r4",
    ]
