import os
import re
import subprocess
import sys
from pathlib import Path

from iree_core.compiler import lowering
from tests.support.operator_examples import Example
from tflite_shim.file.versions import OPERATOR_VERSIONS
from tflite_shim.importer import operators
from tflite_shim.importer.registry import converters
from tools import generate_operator_docs


def test_no_builtin_that_litert_registers_is_missing():
    """`test_versions.py` holds the list itself against LiteRT."""
    builtins = {name for name, converter in converters().items() if not converter.is_custom}
    assert sorted(OPERATOR_VERSIONS.keys() - builtins) == []
    assert sorted(builtins - OPERATOR_VERSIONS.keys()) == []


def test_the_page_of_operators_is_current():
    current = generate_operator_docs.TARGET.read_text()
    assert current == generate_operator_docs.generate(), "run `python -m tools.generate_operator_docs`"


def test_the_tables_say_where_each_converter_and_lowering_is():
    assert {name: each.convert.__module__.split(".")[-1] for name, each in converters().items()} == operators.MODULES
    folder, found = Path(lowering.__file__).parent, {}
    for path in folder.rglob("*.py"):
        if arguments := re.findall(r"^@lowering\w*\((.*)\)", path.read_text(), re.MULTILINE):
            module = ".".join(path.relative_to(folder).with_suffix("").parts)
            found[module] = set(re.findall(r"\b[A-Z]\w+", " ".join(arguments)))
    assert found == {module: set(names.split()) for module, names in lowering.OPS_BY_MODULE.items()}


def test_a_model_imports_only_what_its_operators_need(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(Example("FULLY_CONNECTED", "float32").build()[0])
    program = "import sys, tflite_shim; tflite_shim.Interpreter(sys.argv[1]).allocate_tensors(); print(*sys.modules)"
    environment = os.environ | {"TFLITE_SHIM_CACHE": str(tmp_path / "cache")}
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True, env=environment).split()
    assert "iree_core.compiler.pipeline" in modules
    assert [name for name in modules if ".importer.operators." in name] == ["tflite_shim.importer.operators.matmul"]
    others = "genai|flex\\.|experts|hadamard|key_value|recurrent|detection|winograd|depthwise|kernels.attention"
    assert not [name for name in modules if re.search(others, name)]
