"""The custom operators of language models. Their converters are imported only for a model that has them."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions
from tflite_shim.importer.registry import converter


@converter("odml.scaled_dot_product_attention", types="float32", custom=True)
def scaled_dot_product_attention(c: Conversion) -> Value:
    from tflite_shim.importer.genai import attention

    return attention.custom_operator(c)


@converter("odml.update_external_kv_cache", types="float32", custom=True)
def update_external_kv_cache(c: Conversion) -> Sequence[Value]:
    from tflite_shim.importer.genai import caches

    return caches.update_external(c)


@converter("odml.update_kv_cache", types="float32", typed_input=1, custom=True)
def update_kv_cache(c: Conversion) -> Sequence[Value]:
    from tflite_shim.importer.genai import caches

    return caches.update_internal(c)


@converter("moe", types="float32", custom=True)
def moe(c: Conversion) -> Value:
    from tflite_shim.importer.genai import experts

    return experts.mixture(c)


@converter("gated_delta_update", types="float32", custom=True)
def gated_delta_update(c: Conversion) -> Sequence[Value]:
    """The option `mode` only chooses among litert-lm's ways to compute it."""
    from iree_core.compiler.ops.delta_rule import GatedDeltaRule
    from iree_core.compiler.ops.elementwise import Unary

    queries, keys, values, rates, gates, state = c.inputs(6, outputs=2)
    return c.finish(GatedDeltaRule(), queries, keys, values, rates, c.builder.add(Unary("exp"), gates), state)


@converter("aeq.hadamard_rotation", types="float32", custom=True)
def hadamard_rotation(c: Conversion) -> Sequence[Value]:
    """LiteRT does not apply the option `random_binary_vector`, which the quantiser fills with ones."""
    from iree_core.compiler.ops.hadamard import Hadamard

    return c.finish(Hadamard(CustomOptions(c).positive("hadamard_size")), *c.inputs(1))
