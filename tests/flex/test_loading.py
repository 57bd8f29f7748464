"""How Flex operators are found, read and refused."""

import importlib
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import ModelT, TensorType
from flatbuffers import Builder, flexbuffers
from hypothesis import given
from hypothesis import strategies as st

from iree_core.protobuf import TENSORFLOW_TYPES
from tests.flex.examples import EXAMPLES, load_answers
from tests.support.builder import ModelBuilder
from tests.support.export_models import DIGITS, run
from tests.support.flex import assert_close, example_model, flex, flex_options, options_of_node
from tests.support.modules import Compiled
from tflite_shim import Interpreter, register_operator, unregister_operator
from tflite_shim.file.dependencies import state_dependent, stateful
from tflite_shim.file.flex_attributes import read_node_def
from tflite_shim.file.reader import read_model
from tflite_shim.importer import flex as package
from tflite_shim.importer.registry import FLEX_CONVERTERS

ANSWERS = load_answers()
POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
TESTED_ELSEWHERE = """
    HashTableV2 InitializeTableV2 MutableHashTableV2 OptionalFromValue OptionalGetValue OptionalNone
    RaggedTensorFromVariant RaggedTensorToVariant Restore RestoreSlice RestoreV2 Save SaveSlices SaveV2
    TensorListElementShape VarHandleOp
"""


def single(name, options=b"", shape=(1, 2, 2, 1), dtype="float32"):
    b = ModelBuilder()
    b.output(b.custom_op(f"Flex{name}", [b.input(shape, dtype)], b.tensor(shape, dtype), options))
    return b.build()


def test_the_table_names_each_converter_s_module():
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    homes = {name: each.convert.args[0].__module__.rpartition(".")[2] for name, each in FLEX_CONVERTERS.items()}
    assert homes == package.MODULES


def test_every_operator_has_an_example():
    names = {name.removeprefix("Flex") for name in package.MODULES if name.startswith("Flex")}
    assert names - {example.name for example in EXAMPLES.values()} == set(TESTED_ELSEWHERE.split())


def imported_by(path):
    program = f"import sys, tflite_shim; tflite_shim.Interpreter({str(path)!r}).allocate_tensors(); print(*sys.modules)"
    environment = {"TFLITE_SHIM_CACHE": str(path.with_suffix(".cache")), "PYTHONPATH": ":".join(sys.path)}
    return set(subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split())


def test_a_model_imports_only_what_its_operators_need(tmp_path):
    (tmp_path / "plain.tflite").write_bytes(DIGITS.read_bytes())
    (tmp_path / "erf.tflite").write_bytes(single("Erf"))
    plain, erf = imported_by(tmp_path / "plain.tflite"), imported_by(tmp_path / "erf.tflite")
    assert [
        name for name in plain if ".flex." in name or name.endswith((".flex", "flex_attributes", ".protobuf"))
    ] == []
    assert f"{package.__name__}.elementwise" in erf
    assert erf.isdisjoint(["re2", "google_crc32c", f"{package.__name__}.text"])


def test_an_operator_that_the_user_registers_wins():
    data, x = single("Erf"), np.ones((1, 2, 2, 1), np.float32)
    assert run(Interpreter(model_content=data), x)[0].flat[0] == pytest.approx(0.8427008)
    register_operator("FlexErf", lambda shapes, options: shapes, lambda inputs, options: inputs[0] * 5)
    try:
        assert run(Interpreter(model_content=data), x)[0].flat[0] == 5
    finally:
        unregister_operator("FlexErf")


@pytest.mark.parametrize(
    "options, message",
    [
        (b"\1\2", "its attributes cannot be read: Invalid FlexBuffer"),
        (options_of_node("MaxPool", b"\x2a\x7f"), "its attributes cannot be read: a field is malformed"),
        (options_of_node("MaxPool", b"\x28\x01"), "its attributes cannot be read: field 5 has the wrong type"),
        (flex_options("MaxPool", padding="SAME"), "the attribute ksize is missing"),
        (flex_options("MaxPool", **{**POOL, "ksize": 2}), "the attribute ksize is no list of integers"),
        (flex_options("MaxPool", **{**POOL, "ksize": [1.0]}), "the attribute ksize is no list of integers"),
        (flex_options("MaxPool", **{**POOL, "ksize": [2, 2]}), r"the ksize are \[2, 2\], expected 4 numbers"),
        (flex_options("MaxPool", **{**POOL, "ksize": [1, 2**40, 1, 1]}), "the attribute ksize is out of range"),
        (flex_options("MaxPool", **{**POOL, "strides": [1, 0, 1, 1]}), "the stride must be positive"),
        (flex_options("MaxPool", **POOL, ceil_mode=True), "the attribute 'ceil_mode', which is True, is not supported"),
        (flex_options("MaxPool", **POOL, sums=np.dtype("f2")), "the attribute 'sums', which is 19, is not supported"),
        (flex_options("MaxPool", **POOL, use_locking=True), "the attribute 'use_locking', which is True, is not"),
        (flex_options("MaxPool", **{**POOL, "padding": 1}), "the attribute padding is no string"),
        (flex_options("MaxPool", **{**POOL, "padding": "{}"}), "the attribute padding is '{}', expected one of"),
    ],
)
def test_damaged_attributes_are_named(options, message):
    with pytest.raises(RuntimeError, match=rf"{message}.*Node number 0 \(FlexMaxPool\) failed to prepare"):
        Interpreter(model_content=single("MaxPool", options)).allocate_tensors()


def test_an_identity_that_was_a_cast_runs():
    data, x = single("Identity", flex_options("Identity", Truncate=False)), np.ones((1, 2, 2, 1), np.float32)
    np.testing.assert_array_equal(run(Interpreter(model_content=data), x)[0], x)


@given(st.binary(min_size=1, max_size=24))
def test_any_node_is_read_or_refused(node):
    try:
        attributes = read_node_def(options_of_node("Any", b"\x2a" + bytes([len(node)]) + node)).attributes
    except ValueError as error:
        assert str(error)
    else:
        assert len(attributes) == 1


@pytest.mark.parametrize("key", ["Erf-0", "Dilation2D-0", "Cast-0", "RandomUniform-0", "RaggedTensorToTensor-0"])
def test_an_operator_without_the_prefix_has_its_attributes_in_a_map(key):
    def in_map(kind, value):
        if kind == "type":
            return getattr(TensorType, TENSORFLOW_TYPES[value].upper())
        return [in_map(kind, item) for item in value] if isinstance(value, list) else value

    data, feeds = example_model(EXAMPLES[key], ANSWERS[key])
    model = ModelT.InitFromPackedBuf(data)
    ((code,), (operator,)) = model.operatorCodes, model.subgraphs[0].operators
    stored = read_node_def(bytes(operator.customOptions)).attributes
    options = flexbuffers.Dumps({name: in_map(kind, value) for name, (kind, value, _) in stored.items() if value != []})
    code.customCode, operator.customOptions = code.customCode.removeprefix(b"Flex"), np.frombuffer(options, np.uint8)
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    assert_close(Compiled(bytes(builder.Output())).run(feeds)[0], ANSWERS[key].outputs[0])
    assert bool(stateful(read_model(bytes(builder.Output())), [0])) == key.startswith("Random")


def test_a_custom_operator_that_only_shares_a_name_is_not_taken_for_tensorflow_s():
    b = ModelBuilder()
    b.output(b.custom_op("Sinh", [b.input((2,))], b.tensor((2,))))
    with pytest.raises(RuntimeError, match="unresolved custom op: Sinh"):
        Compiled(b.build())


def test_an_operand_of_the_wrong_kind_is_named():
    with pytest.raises(RuntimeError, match=r"input 0 is int32\[2\], expected the kind float"):
        Interpreter(model_content=single("Erf", shape=(2,), dtype="int32")).allocate_tensors()


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    data = single("StaticRegexReplace", flex_options("", pattern="(a+)+$", rewrite="x"), (1,), "string")
    text = np.array([b"a" * 100_000 + b"!"], object)
    assert run(Interpreter(model_content=data), text)[0].tolist() == text.tolist()


def test_the_operators_with_state_are_known_to_have_it():
    stateless = ("Stateless", "TensorList", "TensorScatter", "TensorStrided")
    for key, example in EXAMPLES.items():
        model = read_model(example_model(example, ANSWERS[key])[0])
        has_state = any(
            word in example.name for word in ("Resource", "Variable", "Table", "Random", "Multinomial", "TruncatedN")
        )
        has_state &= not example.name.startswith(stateless)
        assert bool(stateful(model, [0])) == has_state, key
        assert not has_state or state_dependent(model, 0) >= set(model.subgraphs[0].outputs), key


def test_a_generator_moves_on_and_has_entropy_without_a_seed():
    def draws(**seeds):
        b = ModelBuilder()
        b.output(flex(b, "RandomUniform", [b.constant([4])], **seeds))
        interpreter = Interpreter(model_content=b.build())
        return [tuple(run(interpreter)[0]) for _ in range(2)]

    assert draws(seed=1) == draws(seed=1)
    assert len({*draws(seed=1), *draws(), *draws()}) == 6


def test_a_table_is_initialised_and_a_list_tells_its_shape():
    b = ModelBuilder()
    table = flex(b, "HashTableV2", [], "resource", shared_name="t")
    flex(b, "InitializeTableV2", [table, b.constant([4, 9]), b.constant([0.5, 2.0])], [])
    same = flex(b, "HashTableV2", [], "resource", shared_name="t")
    held = flex(b, "TensorListReserve", [b.constant([-1, 3]), b.constant(2)], "variant", element_dtype=np.dtype("f4"))
    b.output(flex(b, "LookupTableFindV2", [same, b.constant([9, 1]), b.constant(7.0)]))
    b.output(flex(b, "TensorListElementShape", [held], "int32"))
    assert [each.tolist() for each in run(Interpreter(model_content=b.build()))] == [[2, 7], [-1, 3]]


def test_a_size_that_data_decides_is_held_to_the_limit():
    b = ModelBuilder()
    b.output(flex(b, "RandomUniform", [b.input((3,), "int32")]))
    with pytest.raises(RuntimeError, match="limit"):
        Compiled(b.build()).run([np.full(3, 2**16, np.int32)])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_table_of_constant_numbers_needs_no_python(dtype):
    b = ModelBuilder()
    start = b.subgraph()
    b.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    filled, table = (flex(g, "HashTableV2", [], "resource", shared_name="t") for g in (start, b))
    flex(start, "LookupTableImportV2", [filled, start.constant([9, -4, 2], dtype), start.constant([0.5, 2, 3.0])], [])
    b.output(flex(b, "LookupTableFindV2", [table, b.input((2, 2), dtype), b.constant(7.0)]))
    b.output(flex(b, "LookupTableSizeV2", [table], "int64"))
    model = Compiled(b.build())
    assert [each.tolist() for each in model.run([np.array([[2, 10], [-4, 9]], dtype)])] == [[[3, 7], [2, 0.5]], 3]
    assert not model.numpy_operators
