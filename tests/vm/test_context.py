import subprocess
import sys
import weakref

import numpy as np
import pytest

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.builder import ModuleBuilder
from iree_core.vm.context import Context
from iree_core.vm.errors import Status, VmError
from iree_core.vm.instance import Instance
from iree_core.vm.module import NativeModule
from iree_core.vm.module_format import write_module
from iree_core.vm.types import I64, REF


def counter_module():
    module = ModuleBuilder("counter")
    count = module.add_global("count", I64, 10)
    step = module.add_function("step", "I_I", exported=True)
    total = step.emit("add", step.load(count), step.parameters[0])
    step.store(count, total)
    step.return_(total)
    module.add_function("hidden", "v_v")
    module.initializer().call(step, 5)
    return module.build()


def forwarding_module(target, convention):
    module = ModuleBuilder("client")
    f = module.add_function("forward", convention, exported=True)
    f.return_(f.call(module.import_function(target, convention), *f.parameters))
    return module.build()


def test_contexts_share_a_module_but_not_its_globals():
    module = counter_module()
    first, second = Context(Instance(), [module]), Context(Instance(), [module])
    assert first.function("step")(1) == 16
    assert (first.read_global("count"), second.read_global("count")) == (16, 15)


@pytest.mark.parametrize("provider", [counter_module(), NativeModule("counter", {"step": ("I_I", lambda n: 15 + n)})])
def test_native_and_bytecode_modules_look_alike(provider):
    context = Context(Instance(), [provider, forwarding_module("counter.step", "I_I")])
    assert context.function("counter.step")(0) == 15
    assert context.function("forward")(2) == 17


def test_a_resolver_is_asked_only_for_what_is_imported():
    asked = []
    lazy = NativeModule("lazy", lambda name: asked.append(name) or ("I_I", abs))
    assert Context(Instance(), [lazy, forwarding_module("lazy.math.abs", "I_I")]).function("forward")(-3) == 3
    assert asked == ["math.abs"]


@pytest.mark.parametrize(
    "target, convention, message",
    [
        ("counter.step", "i_i", "imported as i_i but defined as I_I"),
        ("counter.hidden", "I_I", "provides the import 'counter.hidden'"),
        ("other.step", "I_I", "provides the import 'other.step'"),
    ],
)
def test_linking_errors(target, convention, message):
    with pytest.raises(VmError, match=message):
        Context(Instance(), [counter_module(), forwarding_module(target, convention)])


def test_unknown_and_repeated_names():
    context = Context(Instance(), [counter_module()])
    with pytest.raises(VmError, match="exports a function 'hidden'"):
        context.function("hidden")
    with pytest.raises(VmError, match="has a global 'step'"):
        context.read_global("step")
    with pytest.raises(VmError, match="two modules"):
        Context(Instance(), [counter_module(), counter_module()])


@pytest.mark.parametrize("letter, value", [("i", 2**31), ("I", 2**63), ("I", 1.0), ("I", None), ("f", "1"), ("r", 1)])
def test_arguments_are_checked(letter, value):
    convention = f"{letter}_{letter}"
    host = NativeModule("host", {"echo": (convention, lambda each: each)})
    with pytest.raises(VmError, match="expected a value of type") as caught:
        Context(Instance(), [host, forwarding_module("host.echo", convention)]).function("forward")(value)
    assert caught.value.status == Status.INVALID_ARGUMENT


def test_numpy_integers_become_exact_python_integers():
    result = Context(Instance(), [counter_module()]).function("step")(np.int8(127))
    assert (type(result), result) == (int, 142)


def test_an_exception_of_a_native_function_passes_through_unchanged():
    host = NativeModule("host", {"invert": ("I_I", lambda n: 1 // n)})
    with pytest.raises(ZeroDivisionError):
        Context(Instance(), [host, forwarding_module("host.invert", "I_I")]).function("forward")(0)


def test_close_releases_ref_globals_at_once():
    module = ModuleBuilder("m")
    keep = module.add_function("keep", "r_v", exported=True)
    keep.store(module.add_global("kept", REF), keep.parameters[0])
    context, buffer = Context(Instance(), [module.build()]), VmBuffer(b"x")
    context.function("keep")(buffer)
    watcher = weakref.ref(buffer)
    del buffer
    assert watcher() is not None
    context.close()
    assert watcher() is None


def test_a_warm_start_imports_no_tools(tmp_path, pytestconfig):
    with (tmp_path / "module").open("wb") as stream:
        write_module(counter_module(), stream, python_code=True)
    script = """
import sys
from iree_core.vm.context import Context, Instance
from iree_core.vm.module_format import load_module
module = load_module(open(sys.argv[1], "rb").read(), trusted=True)
print(Context(Instance(), [module]).function("step")(1), *sys.modules)
"""
    command = [sys.executable, "-c", script, tmp_path / "module"]
    result, *imported = subprocess.check_output(command, text=True, cwd=pytestconfig.rootpath).split()
    assert result == "16"
    assert not {f"iree_core.vm.{name}" for name in ("opcodes", "verifier", "python_emitter")} & set(imported)
