"""Regenerate tflite_shim/file/schema.py from the schema bindings of the installed ai-edge-litert."""

import inspect
import re
import textwrap
from pathlib import Path

from ai_edge_litert import schema_py_generated as bindings

TARGET = Path(__file__).resolve().parents[1] / "tflite_shim" / "file" / "schema.py"

HEADER = '''\
"""Facts of the .tflite schema. Written by tools/generate_schema.py: do not edit."""

# Name, vtable slot, kind, default. A kind is a `struct` code, "string" or a key of ENUMS; "[kind" is a vector.
Field = tuple[str, int, str, float]

# fmt: off'''

STRUCT_CODES = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Int64": "q", "Float32": "f"}

# The bindings erase enum types and do not say which table an operator takes, so both are listed here.
ENUM_FIELDS = {
    "ActivationFunctionType": "fused_activation_function",
    "CombinerType": "combiner",
    "CustomOptionsFormat": "composite_attributes_format",
    "FullyConnectedOptionsWeightsFormat": "weights_format",
    "LSHProjectionType": "type",
    "LSTMKernelType": "kernel_type",
    "MirrorPadMode": "mode",
    "Padding": "padding",
    "ReduceWindowFunction": "reduce_function",
    "RngAlgorithm": "algorithm",
    "StablehloComparisonDirection": "comparison_direction",
    "StablehloComparisonType": "compare_type",
    "StablehloPrecisionConfig": "precision_config",
    "TensorType": "quantized_bias_type in_data_type out_data_type output_type out_type idx_out_type key_dtype "
    "value_dtype",
}
IRREGULAR_TABLES = {
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "Pool2DOptions": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "RandomOptions": "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "ReducerOptions": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}

Field = tuple[str, int, str, float]


def invert(groups: dict[str, str]) -> dict[str, str]:
    return {member: group for group, members in groups.items() for member in members.split()}


def enum_names(enum: str) -> tuple[str, ...]:
    names = {value: name for name, value in vars(getattr(bindings, enum)).items() if not name.startswith("_")}
    return tuple(names[value] for value in range(len(names)))


def table_fields(table: str, enum_codes: dict[str, str]) -> list[Field]:
    """Describe a table from the source of its accessors, and note the storage of each enum it uses."""
    fields = []
    for attribute, default in vars(getattr(bindings, table + "T")()).items():
        source = inspect.getsource(getattr(getattr(bindings, table), attribute[0].upper() + attribute[1:]))
        name = re.sub(r"([A-Z])", r"_\1", attribute).lower()
        (vtable_offset,) = re.findall(r"_tab\.Offset\((\d+)\)", source)
        scalar = re.search(r"_tab\.Get\(flatbuffers\.number_types\.(\w+)Flags", source)
        kind = STRUCT_CODES[scalar[1]] if scalar else "string"
        enum = invert(ENUM_FIELDS).get(name)
        if enum and kind != "q":  # StableHLO's `padding` is a list of amounts.
            enum_codes[enum] = kind
            kind = enum
        if "_tab.Vector(" in source:
            kind = "[" + kind
        fields.append((name, (int(vtable_offset) - 4) // 2, kind, default or 0))
    return fields


def wrap(items: object, indent: int = 4) -> str:
    """Lay out the items of a list or dict in full lines."""
    text = repr(items)[1:-1].replace("'", '"').replace(": ", ":\0") + ","
    text = re.sub(r"\([^()]*\)", lambda match: match[0].replace(" ", "\0"), text)
    return textwrap.indent(textwrap.fill(text, 120 - indent), " " * indent).replace("\0", " ")


def generate() -> str:
    enum_codes: dict[str, str] = {}
    tables = {
        table: (union, tag, fields)
        for union, enum in enumerate(["BuiltinOptions", "BuiltinOptions2"])
        for tag, table in enumerate(enum_names(enum))
        if tag and (fields := table_fields(table, enum_codes))
    }
    operators = enum_names("BuiltinOperator")
    by_spelling = {table.removesuffix("Options").upper(): table for table in tables}
    operator_tables = {name: by_spelling[key] for name in operators if (key := name.replace("_", "")) in by_spelling}
    operator_tables |= invert(IRREGULAR_TABLES)
    if unused := tables.keys() - operator_tables.values():
        raise SystemExit(f"No operator takes {sorted(unused)}: extend IRREGULAR_TABLES")

    lines = [HEADER, "BUILTIN_OPERATORS: tuple[str, ...] = (", wrap(list(operators)), ")", ""]
    lines += ["# Enum -> `struct` code, names by value.", "ENUMS: dict[str, tuple[str, tuple[str, ...]]] = {"]
    for enum, code in sorted(enum_codes.items()):
        lines += [f'    "{enum}": ("{code}", (', wrap(list(enum_names(enum)), 8), "    )),"]
    lines += ["}", "", "# Operator -> its options table. Tables without fields are left out."]
    lines += ["OPERATOR_TABLES: dict[str, str] = {", wrap(operator_tables), "}", ""]
    lines += ["# Table -> which of the two options unions holds it, its tag there, its fields."]
    lines += ["OPTION_TABLES: dict[str, tuple[int, int, tuple[Field, ...]]] = {"]
    for table, (union, tag, fields) in tables.items():
        lines += [f'    "{table}": ({union}, {tag}, (', wrap(fields, 8), "    )),"]
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    TARGET.write_text(generate())
