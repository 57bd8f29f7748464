"""Random numbers. Given a seed, they are TensorFlow's own."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.dtypes import I32, I64, U64
from iree_core.vmla.kernels.philox import SCRAMBLING_KEY
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.generators import BLOCKS_RESERVED_PER_NUMBER, advance, blocks_for_classes, draw
from tflite_shim.importer.notation import Tensor

_PHILOX, _AUTOMATIC = 1, 3  # TensorFlow's numbers for algorithms.
_DISTRIBUTIONS = {
    "Normal": "normal",
    "StandardNormal": "normal",
    "TruncatedNormal": "truncated_normal",
    "Uniform": "uniform",
    "UniformFullInt": "bits",
    "UniformInt": "integers",
}


def _advance(op: FlexOp, blocks: dims.Dim) -> list[Tensor]:
    seeds = [op.attribute(name, "integer", 0) for name in ("seed", "seed2")]
    return advance(op.builder, f"flex generator:{op.scope.index}:{op.operator.outputs[:1]}", seeds, blocks)


@converts("StatelessRandomGetKeyCounter", "index:1")
def key_and_counter(op: FlexOp, seed: Tensor) -> list[Tensor]:
    op.require(dims.equal(seed.size, 2), "the seed {} does not have 2 elements", seed.type)
    scrambled = draw("bits", [2], U64, op.constant([SCRAMBLING_KEY], U64), seed.astype(I64).view(U64, [2]))
    return [scrambled.part(0, 0, 1), scrambled.part(0, 1, 1).pad({0: (1, 0)})]


@converts("StatelessRandomGetAlg", "")
def algorithm(op: FlexOp) -> Tensor:
    return op.constant(_PHILOX, I32)


@converts("StatelessRandomGetKeyCounterAlg", "index:1")
def key_counter_and_algorithm(op: FlexOp, seed: Tensor) -> list[Tensor]:
    return [*key_and_counter(op, seed), algorithm(op)]


def _draw(op: FlexOp, shape: Tensor, state: list[Tensor], limits: tuple[Tensor, ...]) -> list[Tensor]:
    distribution = _DISTRIBUTIONS[op.name.removeprefix("Stateless").removeprefix("Random").removesuffix("V2")]
    return [draw(distribution, op.extents(shape), op.output_dtype(), *state, *limits)]


@converts("RandomStandardNormal RandomUniform TruncatedNormal", "index:1", widens=False)
@converts("RandomUniformInt", "index:1 index:0 index:0")
def stateful(op: FlexOp, shape: Tensor, *limits: Tensor) -> list[Tensor]:
    return _draw(op, shape, _advance(op, dims.product(op.extents(shape)) * BLOCKS_RESERVED_PER_NUMBER), limits)


@converts(
    "StatelessRandomNormal StatelessRandomUniform StatelessRandomUniformFullInt StatelessTruncatedNormal",
    "index:1 index:1",
    widens=False,
)
@converts("StatelessRandomUniformInt", "index:1 index:1 index:0 index:0")
def by_seed(op: FlexOp, shape: Tensor, seed: Tensor, *limits: Tensor) -> list[Tensor]:
    return _draw(op, shape, key_and_counter(op, seed), limits)


@converts(
    "StatelessRandomNormalV2 StatelessRandomUniformFullIntV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2",
    "index:1 integer:1 integer:1 index:0",
    widens=False,
)
@converts("StatelessRandomUniformIntV2", "index:1 integer:1 integer:1 index:0 index:0 index:0")
def by_key(op: FlexOp, shape: Tensor, key: Tensor, counter: Tensor, listed: Tensor, *limits: Tensor) -> list[Tensor]:
    chosen = op.number(listed)
    is_philox = dims.any_of(dims.equal(chosen, _PHILOX), dims.equal(chosen, _AUTOMATIC))
    op.require(is_philox, "the algorithm {} is not Philox", chosen)
    return _draw(op, shape, [key.astype(U64).reshape(1), counter.astype(U64).part(0, 0, 2)], limits)


@converts("Multinomial", "float:2 index:0")
@converts("StatelessMultinomial", "float:2 index:0 index:1")
def multinomial(op: FlexOp, logits: Tensor, count: Tensor, seed: Tensor | None = None) -> list[Tensor]:
    shape = logits.shape[0], op.extents(count)[0]
    state = _advance(op, blocks_for_classes(*shape)) if seed is None else key_and_counter(op, seed)
    return [draw("classes", shape, op.output_dtype(role="index"), *state, logits)]


@converts("RandomShuffle", "any", widens=False)
def shuffle(op: FlexOp, x: Tensor) -> Tensor:
    state = _advance(op, dims.ceil_div(dims.maximum(dims.product(x.shape[:1]) - 1, 0), 4))
    return x.take(draw("permutation", x.shape[:1], I64, *state)) if x.rank else x
