"""Builds models with Flex operators."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from iree_core.protobuf import TENSORFLOW_TYPES, delimited_field, fixed_field, shape_field, varint
from tests.flex.examples import Fixed, Items, Shape, Table, Variable
from tests.support.builder import ModelBuilder, type_name
from tests.support.modules import Compiled
from tflite_shim.importer.bundles import VARIANT
from tflite_shim.importer.entry import Request

_TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}
_TYPE_NUMBERS = {name: number for number, name in TENSORFLOW_TYPES.items()}


def _value(value):
    """The fields of an AttrValue."""
    match value:
        case Shape():
            return shape_field(7, value)
        case list():
            return delimited_field(1, *map(_value, value))
        case str() | bytes():
            return delimited_field(2, value.encode() if isinstance(value, str) else value)
        case bool():
            return b"\x28" + varint(value)
        case int():
            return b"\x18" + varint(value)
        case float():
            return fixed_field(4, struct.pack("<f", value))
    return b"\x30" + varint(_TYPE_NUMBERS["variant" if value == VARIANT else type_name(value).lower()])


def flex_options(name, /, **attributes):
    entries = (
        delimited_field(5, delimited_field(1, key.encode()), delimited_field(2, _value(value)))
        for key, value in attributes.items()
    )
    return options_of_node(name, delimited_field(2, name.encode()) + b"".join(entries))


def options_of_node(name, node):
    stand_in = "\1" * len(node)  # The library only writes text as a string.
    options = bytes(flexbuffers.Dumps([name, stand_in]))
    start = options.index(stand_in.encode() + b"\0", len(name) + 2)
    return options[:start] + node + options[start + len(node) :]


def flex(b, name, inputs, outputs="float32", /, **attributes):
    """Adds an operator. `outputs` is a type or a list of types, and the result likewise a tensor or a list."""
    results = [b.tensor((), dtype) for dtype in (outputs if isinstance(outputs, list) else [outputs])]
    b.custom_op(f"Flex{name}", inputs, results, flex_options(name, **attributes))
    return results if isinstance(outputs, list) else results[0]


def flex_variable(b, name, shape, dtype="float32"):
    return flex(b, "VarHandleOp", [], "resource", shared_name=name, dtype=np.dtype(dtype), shape=Shape(shape))


def compiled(data, feeds, how):
    """`how` is "reference", "static" or "symbolic"."""
    if how != "symbolic":
        return Compiled(data, reference=how == "reference")
    shapes = tuple(feed.shape for feed in feeds)
    return Compiled(data, Request(shapes=shapes, dynamic=tuple(tuple(range(len(shape))) for shape in shapes)))


def assert_close(actual, expected, is_elementwise=False):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        assert actual.tolist() == expected.tolist()
        return
    tolerance = _TOLERANCES[expected.real.dtype.name]
    largest = 0 if is_elementwise else np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * largest + 1e-37)


def example_model(example, answer):
    """The file and its feeds. The types of the outputs are those of the `answer`; a list is stacked."""
    b, feeds, variables = ModelBuilder(), [], []

    def fed(array):
        feeds.append(array)
        return b.input(array.shape, array.dtype)

    def operand(given):
        match given:
            case Fixed(value):
                return b.constant(value)
            case Items(rows):
                return flex(b, "TensorListFromTensor", [fed(rows), b.constant(-1)], "variant")
            case Table(keys, values):
                table = flex(
                    b, "MutableHashTableV2" if example.name.startswith("Lookup") else "HashTableV2", [], "resource"
                )
                flex(b, "LookupTableImportV2", [table, fed(keys), fed(values)], [])
                variables.append(lambda: flex(b, "LookupTableSizeV2", [table], "int64"))
                return table
            case Variable(value):
                handle = flex_variable(b, f"v{len(variables)}", value.shape, value.dtype)
                flex(b, "AssignVariableOp", [handle, fed(value)], [])
                variables.append(lambda: flex(b, "ReadVariableOp", [handle], value.dtype))
                return handle
        return fed(given)

    inputs = list(map(operand, example.flat_inputs))
    types = [output.dtype for output in answer.outputs[: len(answer.outputs) - len(variables)]]
    results = [b.tensor((), "variant" if number < example.lists else dtype) for number, dtype in enumerate(types)]
    stated = flex_options(example.name, **example.attributes)
    options = stated if answer.node is None else options_of_node(example.name, answer.node)
    b.custom_op(f"Flex{example.name}", inputs, results, options)
    for number in range(example.lists):
        results[number] = flex(b, "TensorListStack", [results[number], b.constant(-1)], types[number])
    b.output(*results, *(read() for read in variables))
    return b.build(), feeds
