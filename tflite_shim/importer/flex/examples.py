"""The parsers of `tf.train.Example` messages."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.types import Element
from iree_core.dtypes import F32, I64, STRING
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, concat


@converts("ParseExampleV2", "string string string string string any*")
def parse_examples(op: FlexOp, serialized: Tensor, names: Tensor, *operands: Tensor) -> list[Tensor]:
    return _parsed(op, serialized, operands[:3], op.integer("num_sparse"), operands[3:])


@converts("ParseExample", "string:1 string any*")
def parse_examples_by_scalar_keys(op: FlexOp, serialized: Tensor, names: Tensor, *operands: Tensor) -> list[Tensor]:
    sparse = op.integer("Nsparse")
    count = sparse + op.integer("Ndense")
    return _parsed(op, serialized, operands[:count], sparse, operands[count:])


@converts("ParseSingleExample", "string:0 any*")
def parse_one_example(op: FlexOp, serialized: Tensor, *defaults: Tensor) -> list[Tensor]:
    keys = [op.attribute(f"{kind}_keys", "string", [], is_list=True) for kind in ("sparse", "dense")]
    return _parsed(op, serialized, [op.constant(each, STRING) for each in keys], op.integer("num_sparse"), defaults)


def _parsed(
    op: FlexOp, serialized: Tensor, keys: Sequence[Tensor], sparse: int, defaults: Sequence[Tensor]
) -> list[Tensor]:
    op.require_rank(serialized.type, 0, 1)
    listed = concat([op.constant([], STRING), *(each.flatten() for each in keys)])
    shapes, dense = op.attribute("dense_shapes", "shape", [], is_list=True), len(defaults)
    ragged = op.static(listed.size) - sparse - dense
    op.require(min(sparse, ragged) >= 0 and len(shapes) == dense, "its keys, defaults and shapes differ in number")
    op.expect(len(op.operator.inputs), outputs=3 * sparse + dense + 2 * ragged)

    def values(position: int, shape: Sequence[Dim | str]) -> Promise:
        op.require_dtype(Element(dtype := op.output_dtype(position)), F32, I64, STRING, role="feature")
        return dtype, shape

    results: list[Promise] = [(I64, [f"sparse {n}", serialized.rank + 1]) for n in range(sparse)]
    results += [values(sparse + n, [f"sparse {n}"]) for n in range(sparse)]
    results += [(I64, [serialized.rank + 1])] * sparse
    for n, (shape, default) in enumerate(zip(shapes, defaults, strict=True)):
        op.require(shape is not None and min(shape[1:], default=0) >= 0, "the shape {} of a feature is open", shape)
        op.require_dtype(default.type, op.output_dtype(len(results)), role="default value")
        sizes = [1] if -1 in shape else [0, dims.product(shape)]
        fits = dims.any_of(*(dims.equal(default.size, size) for size in sizes))
        op.require(fits, "the default {} does not suit a feature of the shape {}", default.type, shape)
        results.append(values(len(results), [*serialized.shape, *(f"dense {n}" if e < 0 else e for e in shape)]))
    results += [values(len(results) + n, [f"ragged {n}"]) for n in range(ragged)]
    results += [
        (op.output_dtype(len(results) + n, "index"), [(serialized.size + 1) * serialized.rank]) for n in range(ragged)
    ]
    operands = [serialized, listed, *defaults]
    return op.on_numpy("examples.parse", operands, *results, sparse=sparse, dense_shapes=tuple(shapes))
