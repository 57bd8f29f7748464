"""Resource variables."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops import core
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.resources import VariableIsResized, resource_key


@converter("VAR_HANDLE")
def var_handle(c: Conversion) -> Value:
    c.expect(0)
    key = resource_key(c.operator)
    handle = c.builder.add(core.Resource(key))
    c.scope.entry_scope.resource_keys[handle] = key
    return handle


@converter("READ_VARIABLE")
def read_variable(c: Conversion) -> Sequence[Value]:
    (handle,) = c.inputs(1)
    variable = _fixed_variable(c, handle)
    entry_scope = c.scope.entry_scope
    ranks = sorted(entry_scope.resources.assigned_ranks[entry_scope.resource_keys[handle]]) or [
        len(c.output_tensor().shape)
    ]
    if variable is not None:
        if variable.key not in entry_scope.resized_variables:
            return c.finish(core.ReadVariable(variable))
        handle = _whole_value(c, variable)
        c.builder.add_many(core.AssignUnlessMirrored(), handle, c.builder.add(core.ReadVariable(variable)))
    if len(ranks) == 1:
        return c.finish(core.ReadResource(*ranks), handle)
    parts = c.finish(core.ReadResourceOfAnyRank(tuple(ranks)), handle)
    return [entry_scope.ranks.joined(iter(parts), {rank: (None,) * rank for rank in ranks})]


@converter("ASSIGN_VARIABLE")
def assign_variable(c: Conversion) -> Sequence[Value]:
    handle, value = c.inputs(2, outputs=0)
    variable = _fixed_variable(c, handle)
    if variable is None:
        return c.finish(core.AssignResource(), handle, value)
    if variable.key in c.scope.entry_scope.resized_variables:
        c.builder.add_many(core.AssignResource(), _whole_value(c, variable), value)
        value = c.builder.add(core.Mirror(variable.type.static_shape), value)
    elif dims.hint(fits := dims.equal(value.size, variable.type.size)) is not None and not c.guard(fits):
        raise VariableIsResized(variable.key)
    return c.finish(core.AssignVariable(variable), value)


def _whole_value(c: Conversion, variable: core.Variable) -> Value:
    """Variants for the file's own shapes know only the buffer. So that mirrors this value, and wins if they differ."""
    return c.builder.add(core.Resource(f"{variable.key}:resized"))


def _fixed_variable(c: Conversion, handle: Value) -> core.Variable | None:
    entry_scope = c.scope.entry_scope
    c.require(handle in entry_scope.resource_keys, "input 0 is {}, and no handle of a variable", handle.type)
    key = entry_scope.resource_keys[handle]
    if key not in entry_scope.resources.fixed_types:
        return None
    c.builder.check_size(entry_scope.resources.fixed_types[key])
    return core.Variable(key, entry_scope.resources.fixed_types[key])
