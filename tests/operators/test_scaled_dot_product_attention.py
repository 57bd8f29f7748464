"""`odml.scaled_dot_product_attention`, as a custom operator and as a composite."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, LiteRT, assert_outputs, check
from tests.support.modules import Compiled

NAME = "odml.scaled_dot_product_attention"
KEYS, DEPTH = 21, 8


def operands(heads=4, key_heads=2, queries=5, mask=(1, 1, 5, KEYS), batch=1, keys=KEYS, value_depth=DEPTH):
    rng = np.random.default_rng(0)
    shapes = [(batch, queries, heads, DEPTH), (batch, keys, key_heads, DEPTH), (batch, keys, key_heads, value_depth)]
    arrays = [rng.normal(size=shape) for shape in shapes]
    if mask is not None:
        is_hidden = (rng.random(mask) < 0.4) & (np.arange(mask[-1]) > 0)
        arrays.append(np.where(is_hidden, -np.inf, rng.normal(size=mask)))
    return [array.astype(np.float32) for array in arrays]


def custom(feeds, **options):
    return single_op(NAME, feeds, Out("float32", None, (*feeds[0].shape[:3], feeds[2].shape[-1])), **options)[0]


def composite(feeds, attributes):
    """Its decomposition negates the queries, which tells the two ways to run it apart."""
    b = ModelBuilder()
    body, shape = b.subgraph(), feeds[0].shape
    queries, *_ = (body.input(feed.shape, feed.dtype) for feed in list(feeds))
    body.output(body.op("NEG", [queries], body.tensor(shape)))
    encoded = attributes if isinstance(attributes, bytes) else bytes(flexbuffers.Dumps(attributes))
    options = {"name": NAME, "decomposition_subgraph_index": body.index, "composite_attributes": encoded}
    inputs = [b.input(feed.shape, feed.dtype) for feed in feeds]
    b.output(b.op("STABLEHLO_COMPOSITE", inputs, b.tensor(shape), **options))
    return b.build()


def expected(queries, keys, values, mask, scale, cap=None):
    keys, values = (np.repeat(x.astype(np.float64), queries.shape[2] // x.shape[2], axis=2) for x in (keys, values))
    scores = np.einsum("btnh,bsnh->bnts", queries, keys) * scale
    weights = np.exp((np.tanh(scores / cap) * cap if cap else scores) + mask)
    return np.einsum("bnts,bsnh->btnh", weights / weights.sum(-1, keepdims=True), values).astype(np.float32)


@pytest.mark.parametrize("form", ["custom", "composite"])
@pytest.mark.parametrize("heads, key_heads", [(1, 1), (3, 3), (6, 2), (4, 1)])
@pytest.mark.parametrize("queries, options", [(1, {"scale": 0.25, "logit_cap": 1.5}), (19, {})])
def test_heads_and_options_become_one_kernel(form, heads, key_heads, queries, options):
    feeds = operands(heads, key_heads, queries, (1, 1, queries, KEYS))
    data = custom(feeds, **options) if form == "custom" else composite(feeds, options)
    assert set(check(data, feeds, reference_oracle="AUTO").ops) - {"Reshape"} == {"Attention"}


@pytest.mark.parametrize("mask", [None, (KEYS,), (5, KEYS), (4, 1, KEYS), (2, 1, 1, KEYS), (2, 4, 5, KEYS)], ids=str)
def test_masks_broadcast(mask):
    feeds = operands(mask=mask, batch=2)
    check(custom(feeds, scale=0.5), feeds, reference_oracle="AUTO")


@pytest.mark.parametrize("scale", [0.0, -0.5, 2.0**-20])
def test_any_scale_is_taken_as_it_is(scale):
    check(custom(operands(), scale=scale), operands(), reference_oracle="AUTO")


@pytest.mark.parametrize("changes", [{"value_depth": 3}, {"mask": (1, 1, 5, 1)}], ids=str)
def test_forms_that_only_the_genai_kernel_takes(changes):
    """With several queries, that kernel is right for one key head only."""
    feeds = operands(key_heads=1, **changes)
    check(custom(feeds, scale=0.5), feeds, reference_oracle=None, oracle=BUILTIN)


def test_one_module_serves_all_lengths():
    rounds = [
        operands(queries=count, keys=keys, mask=(1, 1, count, keys)) for count, keys in [(5, 9), (2, 30), (20, 7)]
    ]
    for data in custom(rounds[0], scale=0.5), composite(rounds[0], {"scale": 0.5}):
        ours = check(data, *rounds, reference_oracle=None, oracle="vmla")
        assert_outputs(ours.run(rounds[1]), [expected(*rounds[1], 0.5)])


@pytest.mark.parametrize("scale, cap", [(0.3, 1.1), (1, 2)])
def test_numbers_that_xnnpack_misreads(scale, cap):
    """It takes half of a float64 for a float32, and ignores integers. Nor has it batches with one key head."""
    feeds = operands(key_heads=1, batch=3)
    for data in custom(feeds, scale=scale, logit_cap=cap), composite(feeds, {"scale": scale, "logit_cap": cap}):
        assert_outputs(Compiled(data).run(feeds), [expected(*feeds, scale, cap)])


@pytest.mark.parametrize(
    "feeds, attributes",
    [
        (operands(mask=None), {"scale": 0.5}),
        ([*operands(mask=None), np.ones((1, 1, 5, KEYS), bool)], {"scale": 0.5}),
        (operands(heads=3), {"scale": 0.5}),
        (operands(), {"scale": "large"}),
        (operands(), {"scale": 0.5, "is_causal": True}),
        (operands(), b"\x07"),
    ],
)
def test_a_composite_in_another_form_runs_its_decomposition(feeds, attributes):
    data = composite(feeds, attributes)
    assert_outputs(Compiled(data).run(feeds), LiteRT(data, BUILTIN).run(feeds))


@pytest.mark.parametrize(
    "feeds, options, message",
    [
        (operands(), {"scale": "large"}, "scale is no number"),
        (operands(), {"scale": np.inf}, "scale is inf"),
        (operands(), {"logit_cap": 0.0}, "logit_cap is 0"),
        (operands(heads=3), {}, "heads of the key .* do not divide"),
        (operands(mask=(1, 2, 5, KEYS)), {}, "mask .* does not fit"),
        (operands(mask=(1, 1, 5, KEYS - 1)), {}, "mask .* does not fit"),
        ([*operands(mask=None), np.ones((5, KEYS), bool)], {}, "mask .*bool"),
        ([*operands()[:2], operands(keys=3)[2]], {}, "may only differ in depth"),
        ([operands()[0][..., :4], *operands()[1:]], {}, "differ in depth"),
        ([operands(batch=2)[0], *operands(batch=3)[1:]], {}, "differ in batch"),
        ([operands()[0][0], *operands()[1:]], {}, "query .* expected rank 4"),
    ],
)
def test_malformed_operators_are_refused(feeds, options, message):
    with pytest.raises(CompileError, match=message):
        Compiled(custom(feeds, **options))
