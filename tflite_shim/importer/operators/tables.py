"""Hash tables, sparse embeddings and text features."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops import tables
from iree_core.compiler.ops.core import Resource
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import vector
from tflite_shim.importer.registry import converter


@converter("HASHTABLE")
def hashtable(c: Conversion) -> Value:
    c.expect(0)
    types = (c.options.key_dtype, c.options.value_dtype)
    c.require(set(types) == {"INT64", "STRING"}, "a table maps strings to int64 or the reverse, not {} to {}", *types)
    return c.builder.add(Resource(f"table:{c.options.table_id}"))


@converter("HASHTABLE_IMPORT", types="int64 string", typed_input=1)
def hashtable_import(c: Conversion) -> Sequence[Value]:
    return c.finish(tables.ImportTable(), *c.inputs(3, outputs=0))


@converter("HASHTABLE_FIND", types="int64 string", typed_input=1)
def hashtable_find(c: Conversion) -> Sequence[Value]:
    return c.finish(tables.FindInTable(), *c.inputs(3))


@converter("HASHTABLE_SIZE")
def hashtable_size(c: Conversion) -> Sequence[Value]:
    return c.finish(tables.TableSize(), *c.inputs(1))


@converter("HASHTABLE_LOOKUP")
def hashtable_lookup(c: Conversion) -> Sequence[Value]:
    return c.finish(tables.SortedLookup(), *c.inputs(3, outputs=2))


@converter("EMBEDDING_LOOKUP_SPARSE", types="float32", typed_input=4)
def embedding_lookup_sparse(c: Conversion) -> Sequence[Value]:
    ids, indices, shape, weights, table = c.inputs(5)
    op = tables.SparseEmbedding(tuple(vector(c, shape, "dense shape")[:-1]), c.options.combiner.lower())
    return c.finish(op, ids, indices, weights, table)


@converter("LSH_PROJECTION")
def lsh_projection(c: Conversion) -> Sequence[Value]:
    c.expect((2, 3))
    c.require(c.options.type != "UNKNOWN", "the projection type is neither SPARSE nor DENSE")
    return c.finish(tables.HashProjection(c.options.type == "SPARSE"), c.input(0), c.input(1), c.optional(2))


@converter("SKIP_GRAM", types="string")
def skip_gram(c: Conversion) -> Sequence[Value]:
    op = tables.SkipGrams(c.options.ngram_size, c.options.max_skip_size, c.options.include_all_ngrams)
    return c.finish(op, *c.inputs(1))
