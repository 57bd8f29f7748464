import os
import re
import subprocess
import sys

from tests.support.operator_examples import Example
from tflite_shim.file.versions import OPERATOR_VERSIONS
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


def test_other_models_do_not_import_the_operators_of_language_models(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(Example("FULLY_CONNECTED", "float32").build()[0])
    program = "import sys, tflite_shim; tflite_shim.Interpreter(sys.argv[1]).allocate_tensors(); print(*sys.modules)"
    environment = os.environ | {"TFLITE_SHIM_CACHE": str(tmp_path / "cache")}
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True, env=environment).split()
    assert "iree_core.compiler.pipeline" in modules
    assert not [name for name in modules if re.search(r"importer\.genai|on_demand|experts|hadamard|key_value", name)]
