"""Random numbers. Given a seed, they are TensorFlow's own."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.core import Resource
from iree_core.dtypes import F16, F32, F64, I32, I64, U64, DType
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.tensor import Tensor

_PHILOX, _AUTOMATIC = 1, 3  # TensorFlow's numbers for algorithms.
_BLOCKS_RESERVED_PER_NUMBER = 256
_DISTRIBUTIONS = {
    "Normal": "normal",
    "StandardNormal": "normal",
    "TruncatedNormal": "truncated_normal",
    "Uniform": "uniform",
    "UniformFullInt": "bits",
    "UniformInt": "integers",
}


def _advance(op: FlexOp, blocks: dims.Dim) -> list[Tensor]:
    """The key and the counter of the operator's own generator, which then moves on."""
    name = f"flex generator:{op.scope.index}:{op.operator.outputs[:1]}"
    generator = Tensor(op.builder, op.builder.add(Resource(name)))
    seeds = tuple(op.attribute(name, "integer", 0) for name in ("seed", "seed2"))
    return op.on_numpy("philox.advance", [generator], (U64, [1]), (U64, [2]), effects=True, seeds=seeds, blocks=blocks)


@converts("StatelessRandomGetKeyCounter", "index:1")
def key_and_counter(op: FlexOp, seed: Tensor) -> list[Tensor]:
    op.require(dims.equal(seed.size, 2), "the seed {} does not have 2 elements", seed.type)
    return op.on_numpy("philox.key_and_counter", [seed], (U64, [1]), (U64, [2]))


@converts("StatelessRandomGetAlg", "")
def algorithm(op: FlexOp) -> Tensor:
    return op.constant(_PHILOX, I32)


@converts("StatelessRandomGetKeyCounterAlg", "index:1")
def key_counter_and_algorithm(op: FlexOp, seed: Tensor) -> list[Tensor]:
    return [*key_and_counter(op, seed), algorithm(op)]


def _draw(op: FlexOp, shape: Tensor, state: list[Tensor], limits: tuple[Tensor, ...]) -> list[Tensor]:
    distribution = _DISTRIBUTIONS[op.name.removeprefix("Stateless").removeprefix("Random").removesuffix("V2")]
    dtype = op.output_dtype()
    allowed: tuple[DType, ...] = (I32, I64) if distribution == "integers" else (F16, F32, F64)
    if distribution == "bits":
        op.require(dtype.kind in "iu" and dtype.itemsize >= 4, "the output is no integer of 32 or 64 bits")
    else:
        op.require_dtype(Element(dtype), *allowed, role="output")
    return op.on_numpy(f"philox.{distribution}", [*state, *limits], (dtype, op.extents(shape)))


@converts("RandomStandardNormal RandomUniform TruncatedNormal", "index:1", widens=False)
@converts("RandomUniformInt", "index:1 index:0 index:0")
def stateful(op: FlexOp, shape: Tensor, *limits: Tensor) -> list[Tensor]:
    return _draw(op, shape, _advance(op, dims.product(op.extents(shape)) * _BLOCKS_RESERVED_PER_NUMBER), limits)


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
    (batch, classes), (samples,) = logits.shape, op.extents(count)
    op.require(dims.less(0, classes), "the logits {} have no classes", logits.type)
    reserved = batch * dims.round_up(samples, 4) * 2 * _BLOCKS_RESERVED_PER_NUMBER
    state = _advance(op, reserved) if seed is None else key_and_counter(op, seed)
    return op.on_numpy("philox.classes", [*state, logits], (op.output_dtype(role="index"), [batch, samples]))


@converts("RandomShuffle", "any", widens=False)
def shuffle(op: FlexOp, x: Tensor) -> Tensor:
    state = _advance(op, dims.ceil_div(dims.maximum(dims.product(x.shape[:1]) - 1, 0), 4))
    return x.take(op.on_numpy("philox.permutation", state, (I64, x.shape[:1]))[0]) if x.rank else x
