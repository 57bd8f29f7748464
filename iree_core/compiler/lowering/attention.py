"""Lowers fused attention."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.attention.base import (
    KEY_BLOCK,
    OPERANDS,
    AttentionKernel,
    Matrices,
    Queries,
    list_words,
    words_of_lists,
)
from iree_core.compiler.kernels.attention.blocks import SLACK_ROWS, BlockAttention
from iree_core.compiler.kernels.attention.few import MOST_QUERIES, FewQueryAttention, scratch_floats
from iree_core.compiler.kernels.attention.narrow import NarrowAttention, NarrowKeys, Record
from iree_core.compiler.kernels.attention.visibility import FAINT, FindVisibleKeys
from iree_core.compiler.kernels.contraction.narrowing import MOST_DEPTH
from iree_core.compiler.kernels.contraction.tuning import work_of
from iree_core.compiler.lowering.site import Bindings, Site, lowering
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.machine.instructions import Instruction, Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import Tile
from iree_core.compiler.ops.attention import Attention, Masking, Stack
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32
from iree_core.tuples import NamedTuple

_SOFTMAX_COST = 4  # In plain results.
_LEAST_HIDING_BETA = 1e-20
# What narrowing takes, in float32 products: for a score, for an element of a key or a value, and of a query.
_NARROW_SCORE, _NARROW_KEY, _NARROW_QUERY = 12, 15, 10
_NARROWING = 24  # Operations for each word of a record.


@lowering(Attention)
def lower_attention(site: Site, node: Node, op: Attention) -> bool:
    given, op = op, _with_heads_as_queries(op)
    depth, value_depth, lanes = site.static(op.depth), site.static(op.value_depth), site.target.lanes(F32)
    queries, keys, values, *mask, _ = op.stacks
    if depth == 0 or op.keys == 0 or not _has_whole_rows(site, queries, depth):
        return False
    if mask and not _has_whole_rows(site, mask[0], op.keys):
        return False
    # A last block with very few queries would leave most lanes idle. Where their number is symbolic, both kernels are
    # dispatched, and one that is not needed has no workgroups.
    rest = op.queries % (2 * lanes)
    has_dense_axes = all(1 in (*stack[2:], count) for stack, count in ((keys, depth), (values, value_depth)))
    in_blocks = op.queries - (rest * dims.at_most(rest, lanes // 2) if has_dense_axes else 0)
    narrow = _narrow_instruction(site.target, op, depth) if op is given else None
    narrowed = in_blocks * _gains_by_narrowing(narrow, op, depth, value_depth) if narrow else 0
    for kind, instruction, count in (NarrowAttention, narrow, narrowed), (BlockAttention, None, in_blocks - narrowed):
        if count != 0:
            key_tile, value_tile = _tiles(site.target, op.queries, value_depth, instruction)
            scratch = (max(depth, value_depth) + op.keys + 2 * SLACK_ROWS) * key_tile.columns
            make = functools.partial(kind, key_tile=key_tile, value_tile=value_tile)
            _dispatch(site, node, op, make, _Share(0, count, key_tile.columns, scratch))
    if (few := op.queries - in_blocks) != 0:
        width = math.ceil(few / math.ceil(few / MOST_QUERIES)) if isinstance(few, int) else 1
        share = _Share(in_blocks, op.queries, width, scratch_floats(width, op.keys, depth))
        _dispatch(site, node, op, FewQueryAttention, share)
    return True


class _Share(NamedTuple):
    """The queries of one dispatch, how many a workgroup takes, and the floats of scratch memory that it needs."""

    first: Dim
    end: Dim
    width: int
    scratch: Dim


def _dispatch(site: Site, node: Node, op: Attention, make: Callable[..., AttentionKernel], share: _Share) -> None:
    queries, stacks = Queries(Pushed(share.first), Pushed(share.end), share.width), tuple(map(_matrices, op.stacks))
    workgroups = dims.ceil_div(share.end - share.first, share.width), op.heads
    reads = dict[str, Value | View](zip(OPERANDS, node.operands, strict=False))
    words = None
    if op.masking and _may_hide_blocks(op, op.masking):
        words = Pushed(list_words(op.keys))
        finder = FindVisibleKeys(queries, Pushed(op.keys), stacks[3], op.masking, words)

        def find() -> tuple[View, ...]:
            found = site.temporary(dims.product(workgroups) * words_of_lists(op.keys) * WORD_BYTES)
            site.dispatch(
                finder,
                workgroups,
                reads={"mask": node.operands[3]},
                writes={"visible": found},
                scratch=(op.keys + KEY_BLOCK) * WORD_BYTES,
            )
            return (found,)

        (reads["visible"],) = site.derived(node.operands[3], (finder, op.heads), find)
    kernel = make(
        queries,
        Pushed(op.keys),
        site.static(op.depth),
        site.static(op.value_depth),
        stacks,
        scale=op.scale,
        beta=op.beta,
        value_scale=op.value_scale,
        masking=op.masking,
        cap=op.cap,
        list_words=words,
    )
    if isinstance(kernel, NarrowAttention):
        reads["records"] = _narrow_keys(site, op, kernel, reads, lists=workgroups[0])
    scores = op.heads * (share.end - share.first) * op.keys
    work = scores * (kernel.depth + kernel.value_depth)
    site.dispatch(
        kernel,
        workgroups,
        reads=reads,
        writes={"result": node.output},
        scratch=share.scratch * WORD_BYTES,
        multiply_adds=work,
        cost=work_of(Product.FLOAT, work, scores * _SOFTMAX_COST, work if share.width <= MOST_QUERIES else 0),
    )


def _narrow_instruction(target: Target, op: Attention, depth: int) -> Instruction | None:
    instruction = instructions.choose_for_half(target)
    is_dense = all(1 in (stack.row_stride, stack.column_stride) for stack in op.stacks[1:3])
    suits = is_dense and depth <= MOST_DEPTH
    return instruction if instruction and instruction.product is Product.PAIRS and suits else None


def _gains_by_narrowing(instruction: Instruction, op: Attention, depth: int, value_depth: int) -> Dim:
    """A condition on the present sizes of one head, so that neither earlier sizes nor the batch have a say."""
    saved = int((depth + value_depth) * (1 - instruction.issues / 2)) - _NARROW_SCORE
    keys = dims.round_up(op.keys, KEY_BLOCK) * (depth + value_depth) * _NARROW_KEY
    return dims.less(keys + op.queries * depth * _NARROW_QUERY, op.queries * op.keys * saved) if saved > 0 else 0


def _narrow_keys(site: Site, op: Attention, kernel: AttentionKernel, reads: Bindings, lists: Dim) -> View:
    """Gives the records. There are so many `lists` of visible keys for each head, and without any nothing is done."""
    record, blocks = (
        Record(kernel.depth, kernel.value_depth),
        dims.ceil_div(op.keys, KEY_BLOCK) * dims.minimum(lists, 1),
    )
    each = Work(_NARROWING * record.words, bytes=3 * WORD_BYTES * record.words)
    share = site.costs.share(blocks, each)
    keys, values = kernel.stack("keys"), kernel.stack("values")
    narrower = NarrowKeys(
        record, kernel.keys, Pushed(share * KEY_BLOCK), keys, values, Pushed(lists), kernel.list_words
    )
    records = site.temporary(op.heads * blocks * record.words * WORD_BYTES)
    site.dispatch(
        narrower,
        (dims.ceil_div(blocks, share), op.heads),
        reads={name: view for name, view in reads.items() if name in ("keys", "values", "visible")},
        writes={"result": records},
        scratch=(max(record) + SLACK_ROWS) * KEY_BLOCK * WORD_BYTES,
        cost=Work(*(amount * op.heads * blocks for amount in each)),
    )
    return records


def _may_hide_blocks(op: Attention, masking: Masking) -> bool:
    is_low = masking.mode == "add" or masking.fill <= FAINT
    return is_low and op.beta >= _LEAST_HIDING_BETA and dims.at_most(op.keys, 2 * KEY_BLOCK) != 1


def _with_heads_as_queries(op: Attention) -> Attention:
    """Heads that have one query each and share their keys and values are queries of one head, which reads them once."""
    shared = [stack.batch[-1] if stack.batch else (1, 1) for stack in op.stacks[1:3]]
    (group, stride), is_common = shared[0], shared[0] == shared[1]
    if op.queries != 1 or not is_common or stride != 0 or not isinstance(group, int):
        return op
    stacks = [stack.with_matrices_as_rows(group) for stack in op.stacks]
    if None in stacks:
        return op
    queries, _, _, *others = filter(None, stacks)
    keys, values = (stack._replace(batch=stack.batch[:-1]) for stack in op.stacks[1:3])
    return dataclasses.replace(op, heads=op.heads // group, queries=group, stacks=(queries, keys, values, *others))


def _has_whole_rows(site: Site, stack: Stack, columns: Dim) -> bool:
    return site.guard(dims.any_of(dims.equal(stack.column_stride, 1), dims.at_most(columns, 1)))


def _matrices(stack: Stack) -> Matrices:
    def stride(dim: Dim) -> Extent:
        return dim if dim in (0, 1) else Pushed(dim)

    batch = tuple((Pushed(extent), Pushed(step)) for extent, step in stack.batch)
    return Matrices(Pushed(stack.offset), batch, stride(stack.row_stride), stride(stack.column_stride))


def _tiles(target: Target, queries: Dim, value_depth: int, narrow: Instruction | None) -> tuple[Tile, Tile]:
    """For the products with the keys and with the values."""
    lanes = target.lanes(F32)
    widths = (lanes,) * (1 if isinstance(queries, int) and queries <= lanes else 2)
    rows = 8 if target.registers > 16 or len(widths) == 1 else 6 if target.has_fma else 5
    even_rows = math.ceil(value_depth / math.ceil(value_depth / rows))
    instruction = narrow or instructions.choose(target, Use.FLOATS)
    if narrow and KEY_BLOCK % rows:  # A tile stays within one block of keys.
        rows = 4
    return instruction.tile(rows, widths), instruction.tile(even_rows, widths)
