"""Operators that the builder and the scheduler themselves know: views, dims, state and control flow."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import I32, RESOURCE, Array


@frozen
class Reshape(Op):
    """The same bytes under another shape or element type. It costs nothing at run time."""

    kernel = "core.reshape"
    shape: Shape

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(self.shape)
        s.require(x.dtype == result.dtype or not (x.on_host or result.on_host), "cannot view {} as {}", x, result)
        s.require(
            dims.equal(x.nbytes, result.nbytes),
            "cannot reshape {} to {}: num_input_elements != num_output_elements ({} != {})",
            *(x, result, x.size, result.size),
        )
        return result

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array] | None:
        return [x.reshape(results[0].static_shape)] if x.size == results[0].size else None


@frozen
class FromDims(Op):
    """An integer tensor that holds dims."""

    kernel = "core.from_dims"
    values: tuple[Dim, ...]


@frozen
class UnpackStrings(Op):
    """Makes a string constant from its bytes and their boundaries."""

    kernel = "core.unpack_strings"


@frozen
class ReadBack(Op):
    """Binds the node's symbols to the elements of a small integer tensor, which ends a segment."""


@frozen
class ReadBackForCheck(ReadBack):
    """Stays in the graph although no node uses its symbols."""

    has_effects = True


@frozen
class Variable:
    """State of a fixed shape. `key` names it in every variant and entry point; it starts as `fill` bytes,
    which may be the HAL's `RANDOM_BYTES`.

    With an `input`, it lives in the buffer of the input at that position instead, which the caller fills.
    """

    key: str
    type: TensorType
    fill: int = 0
    input: int | None = None


@frozen
class ReadVariable(Op):
    has_effects = True
    variable: Variable

    def infer(self, s: Inference) -> TensorType:
        return self.variable.type


@frozen
class AssignVariable(Op):
    has_effects = True
    variable: Variable

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        held = self.variable.type
        problem = ("cannot assign {} to a variable of {}", x, held)
        s.require(x.dtype == held.dtype, *problem)
        s.require(dims.equal(x.size, held.size), *problem)
        return ()


@frozen
class Resource(Op):
    """The `HostValue` that holds the state named `key`: None at first and after a reset."""

    key: str

    def infer(self, s: Inference) -> TensorType:
        return TensorType(RESOURCE, ())


@frozen
class ReadResource(Op):
    """Reads a variable whose shape can change."""

    kernel = "core.read_resource"
    has_effects = True
    rank: int

    def infer(self, s: Inference, resource: TensorType) -> TensorType:
        return s.result([s.data_dependent() for _ in range(self.rank)])


@frozen
class ReadResourceOfAnyRank(Op):
    """Gives the value, with extents of 1 appended up to the highest of `ranks`, and its own rank."""

    kernel = "core.read_resource_of_any_rank"
    has_effects = True
    ranks: tuple[int, ...]

    def infer(self, s: Inference, resource: TensorType) -> Sequence[TensorType]:
        return s.result([s.data_dependent() for _ in range(max(self.ranks))]), TensorType(I32, ())


@frozen
class AssignResource(Op):
    kernel = "core.assign_resource"
    has_effects = True

    def infer(self, s: Inference, resource: TensorType, x: TensorType) -> Sequence[TensorType]:
        return ()


@frozen
class AssignIfUnset(AssignResource):
    kernel = "core.assign_if_unset"


@frozen
class Mirror(Op):
    """As many leading elements as fit `shape`, and zeros for any that are missing."""

    kernel = "core.mirror"
    shape: tuple[int, ...]

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        return s.result(self.shape)


@frozen
class AssignUnlessMirrored(AssignResource):
    """Does nothing if the operand is the `Mirror` of the present value."""

    kernel = "core.assign_unless_mirrored"


@frozen
class While(Op):
    """Regions: the condition and the body, which share their inputs. Its symbols are the dims that change."""


@frozen
class Switch(Op):
    """Runs the region that its scalar operand numbers, or the last. Its symbols are the dims that differ."""


@frozen
class Once(Op):
    """Runs its region unless that has been done since the state named `key` was made or reset."""

    has_effects = True
    key: str
