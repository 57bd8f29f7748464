"""Resource variables."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops import core
from iree_core.compiler.ops.reduction import Reduce
from iree_core.dtypes import U8
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.resources import VariableIsResized, resource_key, variable_name

_NEVER_ASSIGNED = (
    "the model reads the variable {}, which nothing in the file ever assigns, so its value was lost in conversion. "
    "That happens to the weights of a Keras 3 model that is converted from a tf.function or a tf.saved_model.save: "
    "convert it again with TFLiteConverter.from_keras_model, or from the folder that model.export writes"
)
_NOT_YET_ASSIGNED = "the variable {} is read before it is assigned: the file gives it no first value"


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
    key = entry_scope.resource_keys[handle]
    if not entry_scope.resources.may_be_assigned(key):
        c.reject(_NEVER_ASSIGNED, repr(variable_name(key)))
    ranks = sorted(entry_scope.resources.assigned_ranks[key]) or [len(c.output_tensor().shape)]
    if variable is not None:
        _require_assignment(c, variable)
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
    _unless_assigned(c, variable, Graph())
    if variable.key in c.scope.entry_scope.resized_variables:
        c.builder.add_many(core.AssignResource(), _whole_value(c, variable), value)
        value = c.builder.add(core.Mirror(variable.type.static_shape), value)
    elif dims.hint(fits := dims.equal(value.size, variable.type.size)) is not None and not c.guard(fits):
        raise VariableIsResized(variable.key)
    return c.finish(core.AssignVariable(variable), value)


def _require_assignment(c: Conversion, variable: core.Variable) -> None:
    """A buffer cannot tell that it has no value. One that is not all zeros has, as in a pickle without the flag."""
    builder = c.builder
    if c.scope.entry_scope.resources.has_initializer(variable.key) or variable.type.size == 0:
        return
    with builder.region() as region:
        value = builder.add(core.ReadVariable(variable))
        bits = builder.add(core.Reshape((variable.type.nbytes,)), value, element=Element(U8))
        has_value = dims.less(0, builder.kept_dim(builder.add(Reduce("max", (0,)), bits)))
        builder.checker.require(has_value, _NOT_YET_ASSIGNED, repr(variable_name(variable.key)))
    _unless_assigned(c, variable, region)


def _unless_assigned(c: Conversion, variable: core.Variable, region: Graph) -> None:
    """From then on, the variable counts as assigned."""
    if not c.scope.entry_scope.resources.has_initializer(variable.key):
        c.builder.append(Node(core.Once(f"{variable.key}:assigned"), (), (), regions=(region,)))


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
