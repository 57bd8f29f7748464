import pytest
from ai_edge_litert import schema_py_generated as fb

from tests.support.builder import ModelBuilder
from tests.support.model_contents import assert_matches_bindings
from tflite_shim.file.reader import read_model
from tflite_shim.file.schema import ENUMS, OPERATOR_TABLES, OPTION_TABLES
from tools import generate_schema


def read_back(b):
    return read_model(b.build()).subgraphs[0].operators[0].options


def unusual_value(kind, slot, default):
    if kind.startswith("["):
        return b"\0\xff" if kind == "[B" else (unusual_value(kind[1:], slot, default),) * 2
    if kind in ENUMS:
        return ENUMS[kind][1][-1]
    return {"?": not default, "f": slot + 0.5, "string": f"text{slot}", "q": -(2**40) - slot}.get(kind, slot + 2)


def test_schema_table_is_up_to_date():
    assert generate_schema.TARGET.read_text() == generate_schema.generate()


def test_every_field_of_every_operator_reads_as_written_or_as_its_default():
    b = ModelBuilder()
    written = []
    for name, table in OPERATOR_TABLES.items():
        values = {field: unusual_value(kind, slot, default) for field, slot, kind, default in OPTION_TABLES[table][2]}
        b.op(name, [], [])
        b.op(name, [], [], **values)
        # The builder takes `version` for the operator's own.
        written.append(values | {"present": True} | ({"version": 0} if "version" in values else {}))
    data = b.build()
    model = read_model(data)
    assert_matches_bindings(model, data)
    assert [vars(operator.options) for operator in model.subgraphs[0].operators[1::2]] == written


@pytest.mark.parametrize(
    "name, field, default, zeroed",
    [
        ("CONV_2D", "dilation_w_factor", 1, 0),
        ("CONV_2D", "padding", "SAME", "UNKNOWN"),
        ("CONV_2D", "fused_activation_function", "NONE", "NONE"),
        ("ADD", "pot_scale_int16", True, False),
        ("UNIQUE", "idx_out_type", "INT32", "UNKNOWN"),
        ("RESHAPE", "new_shape", (), ()),
    ],
)
@pytest.mark.parametrize("present", [True, False])
def test_a_missing_field_has_its_default_and_a_missing_table_is_zero(name, field, default, zeroed, present):
    b = ModelBuilder()
    b.op(name, [], [], present=present)
    options = read_back(b)
    assert options.present == present
    assert getattr(options, field) == (default if present else zeroed)


def test_another_operators_table_counts_as_missing():
    b = ModelBuilder()
    b.op("MUL", [], [], fused_activation_function="RELU")
    b.model.operatorCodes[0] = fb.OperatorCodeT(fb.BuiltinOperator.DIV)
    assert vars(read_back(b)) == {"present": False, "fused_activation_function": "NONE"}
