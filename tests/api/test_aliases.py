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


def test_what_we_lack_says_what_to_do_and_still_counts_as_missing(python):
    source = """
    import importlib.util, tflite_shim
    tflite_shim.install(as_tensorflow=True)
    import ai_edge_litert, tflite_runtime, tensorflow as tf
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, Hide)]
    for kind, statement in [
        (ModuleNotFoundError, "import ai_edge_litert.schema_py_generated"),
        (ModuleNotFoundError, "from ai_edge_litert import schema_py_generated"),
        (ModuleNotFoundError, "from ai_edge_litert.aot.vendors import qualcomm"),
        (ModuleNotFoundError, "importlib.import_module('tflite_runtime.metrics_portable')"),
        (ModuleNotFoundError, "from tensorflow.lite import TFLiteConverter"),
        (AttributeError, "ai_edge_litert.aot"),
        (AttributeError, "tf.lite.experimental.Analyzer"),
        (AttributeError, "tf.keras"),
    ]:
        try:
            exec(statement)
        except kind as error:
            print("install the real" in str(error))
    print(importlib.util.find_spec("ai_edge_litert.aot"), hasattr(tf.lite, "TFLiteConverter"))
    """
    assert python(HIDE_TFLITE + source).split() == [*["True"] * 8, "None", "False"]


def test_the_rest_of_an_installed_package_stays(python):
    source = """
        import tflite_shim
        tflite_shim.install()
        from ai_edge_litert import schema_py_generated
        print(schema_py_generated.Model.__name__)
    """
    assert python(source) == "Model"


def test_nothing_loads_until_it_is_asked_for(python):
    source = """
        import sys, tflite_shim
        assert "tflite_shim.api.aliases" not in sys.modules
        before = set(sys.modules)
        tflite_shim.install(as_tensorflow=True)
        print(*(name for name in set(sys.modules) - before if not name.startswith(("importlib", "__future__"))))
    """
    assert python(source) == "tflite_shim.api.aliases"


def test_a_module_that_was_already_imported_is_replaced(python):
    source = """
        import ai_edge_litert.interpreter, tflite_shim
        tflite_shim.install()
        from ai_edge_litert.interpreter import Interpreter
        print(ai_edge_litert.interpreter.__name__, Interpreter is tflite_shim.Interpreter)
    """
    assert python(source) == "tflite_shim.interpreter True"


@pytest.mark.parametrize("preamble", ["", "import tensorflow"], ids=["imported later", "imported before"])
def test_an_installed_tensorflow_keeps_all_but_its_interpreter(python, tmp_path, preamble):
    files = {
        "__init__.py": "from tensorflow import lite",
        "lite/__init__.py": "from .python.interpreter import Interpreter\nfrom . import experimental\nKEPT = 1",
        "lite/experimental.py": "from .python.interpreter import OpResolverType, load_delegate",
        "lite/python/interpreter.py": "Interpreter = OpResolverType = load_delegate = None",
    }
    (tmp_path / "tensorflow/lite/python").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "tensorflow" / name).write_text(text)
    source = f"""
        {preamble}
        import tflite_shim
        tflite_shim.install(as_tensorflow=True)
        import tensorflow as tf
        assert tf.lite.Interpreter is tflite_shim.Interpreter
        print(tf.lite.KEPT, tf.lite.experimental.load_delegate is tflite_shim.load_delegate)
    """
    assert python(source) == "1 True"


def test_metadata_lists_each_package_once(python):
    source = """
        import importlib.metadata as metadata, sysconfig, tflite_shim
        real = metadata.metadata("ai-edge-litert")["Summary"]
        tflite_shim.install(), tflite_shim.install()
        import tflite_runtime
        assert metadata.version("tflite-runtime") == metadata.version("TFLite_Runtime") == tflite_runtime.__version__
        assert metadata.metadata("ai_edge_litert")["Summary"] == real
        assert metadata.packages_distributions()["tflite_runtime"] == ["tflite-runtime"]
        assert not list(metadata.distributions(name="tflite-runtime", path=[sysconfig.get_path("purelib")]))
        names = [each.name for each in metadata.distributions()]
        print(*(names.count(name) for name in ("tflite-runtime", "ai-edge-litert", "tensorflow")))
    """
    assert python(source) == "1 1 0"
