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
