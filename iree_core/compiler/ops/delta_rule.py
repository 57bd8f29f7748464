"""Linear attention, which keeps a matrix for each head in place of a cache."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32


@frozen
class GatedDeltaRule(Op):
    """For each token the state decays, learns at some rate to map the key to the value, and then maps the query.

    Queries, keys and values are [batch, head, token, channel], rates and decays [batch, head, token], and the state
    [batch, head, key channel, value channel]. Consecutive heads may share queries and keys. It gives the mapped
    queries and the last state.
    """

    kernel = "delta_rule.scan"

    def infer(
        self,
        s: Inference,
        queries: TensorType,
        keys: TensorType,
        values: TensorType,
        rates: TensorType,
        decays: TensorType,
        state: TensorType,
    ) -> tuple[TensorType, TensorType]:
        for tensor in queries, keys, values, rates, decays, state:
            s.require_dtype(tensor, F32)
        s.require_rank(keys, 4, role="tensor of keys")
        s.require_rank(values, 4, role="tensor of values")
        (batch, heads, tokens, width), (_, key_heads, _, depth) = values.shape, keys.shape
        s.same_shape(queries.shape, keys.shape, "the queries {} and the keys {} differ in shape", queries, keys)
        for tensor, shape in (
            (keys, (batch, key_heads, tokens, depth)),
            (rates, (batch, heads, tokens)),
            (decays, (batch, heads, tokens)),
            (state, (batch, heads, depth, width)),
        ):
            s.same_shape(tensor.shape, shape, "the input {} does not fit the values {}", tensor, values)
        groups = s.static(key_heads)
        s.require(groups > 0 and dims.equal(heads % groups, 0), "{} key heads do not divide {} heads", groups, heads)
        return values, state
