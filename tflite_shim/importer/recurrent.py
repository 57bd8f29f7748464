"""What the converters of recurrent layers share."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.movement import Concat
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.weights import weights_of


def activation_of(c: Conversion) -> str:
    return str(c.options.fused_activation_function).lower()


def optional_weights(c: Conversion, x: Value, position: int) -> Value | None:
    return c.optional(position) and weights_of(c, x, position)


def state_of(c: Conversion, position: int, shape: Shape) -> Value:
    """A variable tensor, which only has to hold the right number of elements."""
    state = c.input(position)
    fits = dims.equal(state.size, dims.product(shape))
    c.require(fits, "the state in input {} is {}, but the layer needs {}", position, state.type, list(shape))
    return c.builder.reshape(state, shape)


def sources_of_directions(c: Conversion, position: int, has_aux_weights: bool) -> tuple[Value, Value, Value | None]:
    """The forward, backward and auxiliary inputs. One at `position` that has no weights feeds the backward layer."""
    x = c.input(0)
    if has_aux_weights:
        return x, x, c.input(position)
    backward = c.optional(position) or x
    c.same_shape(x.shape[:2], backward.shape[:2], "the inputs {} and {} differ in shape", x.type, backward.type)
    return x, backward, None


def both_directions(c: Conversion, forward: Value, backward: Value) -> Sequence[Value]:
    return [c.builder.add(Concat(2), forward, backward)] if c.options.merge_outputs else [forward, backward]
