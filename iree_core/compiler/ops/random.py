"""Random numbers. A generator is a resource, which starts from `seeds`, or from entropy if both are zero."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I32, I64, U32, U64


@frozen
class RandomFloats(Op):
    """Standard normal numbers, or uniform ones in [0, 1)."""

    kernel = "random.random_floats"
    has_effects = True
    seeds: tuple[int, int]
    shape: Shape
    normal: bool

    def infer(self, s: Inference, generator: TensorType) -> TensorType:
        return TensorType(F32, self.shape)


@frozen
class Multinomial(Op):
    """Draws classes by each row of logits."""

    kernel = "random.multinomial"
    has_effects = True
    seeds: tuple[int, int]
    samples: Dim

    def infer(self, s: Inference, generator: TensorType, logits: TensorType) -> TensorType:
        s.require_dtype(logits, F32)
        s.require_rank(logits, 2)
        s.require(dims.at_most(1, logits.shape[1]), "the logits {} have no classes", logits)
        result = s.result((logits.shape[0], self.samples))
        s.require_dtype(result, I32, I64, role="output")
        return result


@frozen
class RandomBits(Op):
    """From a key and a counter to their successors and random bits, by Threefry or else Philox."""

    kernel = "random.random_bits"
    shape: Shape
    threefry: bool

    def infer(self, s: Inference, state: TensorType) -> Sequence[TensorType]:
        s.require_dtype(state, U64, role="state")
        s.require_rank(state, 1, role="state")
        lengths = (2,) if self.threefry else (2, 3)
        s.require(s.static(state.size) in lengths, "the state is {}, expected a length in {}", state, lengths)
        bits = s.result(self.shape, 1)
        s.require_dtype(bits, I32, I64, U32, U64, role="output")
        return state, bits
