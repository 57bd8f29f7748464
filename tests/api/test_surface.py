"""Every name that LiteRT offers a program is here too, or says what to use instead."""

import dataclasses
import importlib.util
import inspect

import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

from tests.support import api_models as models
from tflite_shim import Interpreter
from tflite_shim.api.aliases import MODULES
from tflite_shim.compiled_model import CompiledModel
from tflite_shim.environment import Environment, LogSeverity

ALIASES = [name for name in MODULES if name.startswith("ai_edge_litert") and "pywrap" not in name]


def public(holder):
    return [name for name in dir(holder) if not name.startswith("_")]


def classes(alias):
    theirs, ours = importlib.import_module(alias), importlib.import_module(MODULES[alias])
    found = {name: getattr(theirs, name) for name in public(theirs)}
    offered = [name for name, each in found.items() if getattr(each, "__module__", "").startswith("ai_edge_litert")]
    return [(found[name], getattr(ours, name)) for name in offered]


def parameters(function):
    """But for the one that only the build for Windows has."""
    found = [each for each in inspect.signature(function).parameters.values() if each.name != "min_logger_severity"]
    return [(each.name, each.kind, each.default is each.empty) for each in found]


@pytest.mark.parametrize("alias", ALIASES)
def test_classes_have_the_same_members_and_parameters(alias):
    for theirs, ours in classes(alias):
        if dataclasses.is_dataclass(theirs):
            theirs, ours = theirs(), ours()
            assert dataclasses.replace(ours) == ours
            assert parameters(type(ours)) == parameters(type(theirs))
        for name in public(theirs):
            wanted, got = getattr(theirs, name), getattr(ours, name)
            if inspect.isfunction(wanted) or inspect.ismethod(wanted):
                assert parameters(got) == parameters(wanted), name
            elif isinstance(wanted, int | str | dict | None):
                assert got == wanted, name


def test_what_the_build_for_windows_adds():
    with Environment.create(min_logger_severity=LogSeverity.ERROR) as environment:
        assert environment.options.min_logger_severity == 3
        model = CompiledModel.from_buffer(models.dense(), environment=environment)
    assert not model.is_non_cpu_fully_accelerated()
    assert model.get_delegation_metrics() == {"total_node_count": 3, "accelerators": []}


def test_what_the_inner_wrapper_lacks_says_what_to_use():
    theirs, ours = (kind(model_content=models.dense()) for kind in (LiteRT, Interpreter))
    wanted = [(ours._interpreter, name) for name in public(theirs._interpreter)]
    for holder, name in [*wanted, (ours, "_signature_defs"), (ours, "_delegates")]:
        if not hasattr(holder, name):
            with pytest.raises(AttributeError, match=rf"tflite-shim does not have .*`{name}`\. \w"):
                getattr(holder, name)


@pytest.mark.parametrize(
    "statement, advice",
    [
        ("from tflite_shim import schema_py_generated", "install ai-edge-litert"),
        ("import tflite_shim.aot.vendors", "install ai-edge-litert"),
        ("from tflite_shim.gpu_options import GpuOptions", "names are in tflite_shim.options"),
    ],
)
def test_a_module_that_we_lack_says_where_to_get_it(statement, advice):
    with pytest.raises(ModuleNotFoundError, match=advice):
        exec(statement)
    assert importlib.util.find_spec("tflite_shim.aot") is None
