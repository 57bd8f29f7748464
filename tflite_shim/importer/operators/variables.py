"""Resource variables."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops import core
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.resources import resource_key


@converter("VAR_HANDLE")
def var_handle(c: Conversion) -> Value:
    c.expect(0)
    key = resource_key(c.operator)
    handle = c.builder.add(core.Resource(key))
    c.scope.session.resource_keys[handle] = key
    return handle


@converter("READ_VARIABLE")
def read_variable(c: Conversion) -> Sequence[Value]:
    (handle,) = c.inputs(1)
    variable = _fixed_variable(c, handle)
    if variable is None:
        return c.finish(core.ReadResource(len(c.output_tensor().shape)), handle)
    return c.finish(core.ReadVariable(variable))


@converter("ASSIGN_VARIABLE")
def assign_variable(c: Conversion) -> Sequence[Value]:
    handle, value = c.inputs(2, outputs=0)
    variable = _fixed_variable(c, handle)
    if variable is None:
        return c.finish(core.AssignResource(), handle, value)
    return c.finish(core.AssignVariable(variable), value)


def _fixed_variable(c: Conversion, handle: Value) -> core.Variable | None:
    session = c.scope.session
    c.require(handle in session.resource_keys, "input 0 is {}, and no handle of a variable", handle.type)
    key = session.resource_keys[handle]
    if key not in session.resource_types:
        return None
    c.builder.check_size(session.resource_types[key])
    return core.Variable(key, session.resource_types[key])
