"""A compile spares the garbage collector, and leaves it as the program had it."""

import gc

from tests.support import api_models as models
from tflite_shim import Interpreter


def test_a_compile_leaves_no_graph_and_no_kernel_to_the_collector(cache_folder):
    """A process's first compile makes all objects old, so these would hold their weights for long."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        interpreter = Interpreter(model_content=models.dense(models.sample(37, 4)))
        interpreter.allocate_tensors()
        gc.collect()
        left = {type(each).__name__ for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not left & {"Model", "Node", "Value", "LlvmValue", "Block"}


def test_a_first_compile_keeps_the_thresholds_and_what_is_frozen(cache_folder, tmp_path, python):
    (tmp_path / "model.tflite").write_bytes(models.dense())
    source = """
        import gc, sys
        from tflite_shim import Interpreter
        kept = []
        gc.set_threshold(500, 9, 8)
        gc.freeze()
        Interpreter(sys.argv[1]).allocate_tensors()
        print(gc.get_threshold()[:2], any(each is kept for each in gc.get_objects()))
    """
    assert python(source, tmp_path / "model.tflite") == "(500, 9) False"
