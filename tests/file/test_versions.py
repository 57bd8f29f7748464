import pytest
from ai_edge_litert import schema_py_generated as fb
from ai_edge_litert.interpreter import Interpreter

from tests.support.builder import ModelBuilder
from tflite_shim.file.reader import read_model
from tflite_shim.file.schema import BUILTIN_OPERATORS
from tflite_shim.file.versions import OPERATOR_VERSIONS, check_operator_versions


def litert_registers(name, version):
    b = ModelBuilder()
    b.output(b.input((1,)))
    b.model.operatorCodes.append(fb.OperatorCodeT(version=version, builtinCode=getattr(fb.BuiltinOperator, name)))
    try:
        Interpreter(model_content=b.build())
    except ValueError:
        return False
    return True


def test_ranges_are_those_of_litert():
    for name in sorted(set(BUILTIN_OPERATORS) - {"CUSTOM"}):
        versions = OPERATOR_VERSIONS.get(name, range(1, 1))
        for version in {versions.start - 1, versions.start, versions.stop - 1, versions.stop}:
            assert litert_registers(name, version) == (version in versions), (name, version)


@pytest.mark.parametrize("name, version", [("ADD", 99), ("BROADCAST_TO", 1), ("STABLEHLO_ABS", 1)])
def test_unknown_versions_are_refused_in_any_subgraph(name, version):
    b = ModelBuilder()
    b.custom_op("Mine", [], [], version=99)
    b.op("ADD", [], [], version=6)
    check_operator_versions(read_model(b.build()))
    b.subgraph().op(name, [], [], version=version)
    model = read_model(b.build())
    with pytest.raises(ValueError, match=f"Didn't find op for builtin opcode '{name}' version '{version}'"):
        check_operator_versions(model)
