"""`install` changes `sys.modules`, so each case has a process of its own."""

import pytest

HIDE_TFLITE = """
    import sys
    class Hide:
        def find_spec(self, name, path=None, target=None):
            if name.partition(".")[0] in ("ai_edge_litert", "tflite_runtime", "tensorflow"):
                raise ModuleNotFoundError(name)
    sys.meta_path.insert(0, Hide())
"""


@pytest.mark.parametrize("preamble", ["", HIDE_TFLITE], ids=["beside LiteRT", "alone"])
def test_every_way_of_importing_finds_us(python, preamble):
    source = """
    import importlib.util, sys, tflite_shim
    tflite_shim.install()
    assert "tensorflow" not in sys.modules
    import tflite_runtime.interpreter as tflite
    from ai_edge_litert import interpreter
    from ai_edge_litert.interpreter import Interpreter
    assert tflite is interpreter is tflite_shim.interpreter and Interpreter is tflite_shim.Interpreter
    assert importlib.util.find_spec("tflite_runtime") and importlib.util.find_spec("ai_edge_litert.interpreter")
    tflite_shim.install(as_tensorflow=True)
    import tensorflow as tf
    import tensorflow.lite
    from tensorflow.lite.python.interpreter import Interpreter as Nested
    assert tf.lite.Interpreter is Nested is Interpreter
    assert tf.lite.experimental.load_delegate is tflite.load_delegate
    print(tf.lite.experimental.OpResolverType.AUTO.name)
    """
    assert python(preamble + source) == "AUTO"


def test_the_rest_of_an_installed_package_stays(python):
    source = """
        import tflite_shim
        tflite_shim.install()
        from ai_edge_litert import schema_py_generated
        print(schema_py_generated.Model.__name__)
    """
    assert python(source) == "Model"


@pytest.mark.parametrize("target, is_module", [("app/program.py", False), ("app.program", True)])
def test_a_program_runs_unmodified(python, tmp_path, target, is_module):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").write_text("STATUS = 3")
    (tmp_path / "app/program.py").write_text(
        "import sys\n"
        "from tflite_runtime.interpreter import Interpreter\n"
        f"from {'.' if is_module else ''}neighbour import STATUS\n"
        "print(__name__, Interpreter.__module__, *sys.argv[1:])\n"
        "sys.exit(STATUS)\n"
    )
    source = f"from tflite_shim.aliases import run_program; run_program({target!r}, ['-x', 'y'], is_module={is_module})"
    assert python(source, status=3) == "__main__ tflite_shim.interpreter -x y"
