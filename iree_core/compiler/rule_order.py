"""Every rewrite rule, in the order in which they are tried."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Graph
from iree_core.compiler.machine.instructions import keeps_halves
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv, TransposedConv
from iree_core.compiler.passes import (
    attention,
    audio,
    contraction,
    fuse_copies,
    loop_invariants,
    movement,
    resize,
    search,
    sequence_products,
    subsampling,
    transposes,
    windows,
)
from iree_core.compiler.passes.rewrite import Rule
from iree_core.compiler.target_rules import fuse_elementwise, fuse_rows, fuse_views, pooling


def stages(target: Target, graph: Graph) -> list[list[Rule]]:
    """Each stage runs until none of its rules applies, before the next begins."""
    simplify = [
        contraction.lay_frames_out_as_lines,
        contraction.add_frames_after_convolving,
        contraction.stack_frames_as_channels,
        audio.transform_by_a_matrix,
        audio.multiply_complex_parts,
        audio.pair_reals_with_zeros,
        # Ahead of the rules that look at an operand's producer, which a leftover reshape would hide.
        movement.bypass_identities,
        movement.merge_reshapes,
        movement.drop_idle_movement,
        movement.merge_slices,
        movement.merge_pads,
        movement.flatten_concat,
        movement.broadcast_implicitly,
        movement.slice_instead_of_gather,
        movement.gather_halves,
        movement.read_starts_in_kernel,
        resize.drop_resize_to_the_same_size,
        resize.convolve_before_enlarging,
        resize.split_off_enlarged_channels,
        search.compact_then_trim,
        search.find_distinct_then_trim,
        transposes.merge_transposes,
        transposes.sink_transpose,
        windows.fold_pad,
        windows.dilate_instead_of_batching,
        windows.fold_crop,
    ]
    # Idioms are found before fusion hides them.
    recognize = [
        attention.fuse_attention,
        attention.store_attention_transposed,
        contraction.transpose_left_operand,
        fuse_rows.fuse_rows,
        loop_invariants.hoist_invariants,
        movement.broadcast_explicitly,
        sequence_products.join_unrolled_products,
        sequence_products.hoist_products_of_steps,
        windows.drop_taps_in_padding,
        windows.repeat_multiplied_channels,
        pooling.pool_one_axis_at_a_time.given(target),
    ]
    # Chains are complete before a producer takes one as its epilogue, and producers are joined with theirs in place.
    chain = [contraction.read_weights_untransposed, fuse_elementwise.extend_chain]
    fuse = [fuse_elementwise.fold_into_producer]
    combine = [fuse_copies.read_through_views, fuse_copies.crop_while_weaving, fuse_copies.pad_while_unweaving]
    # A concatenation takes its chains first, so that it also gets the views that they share.
    join = [fuse_views.compute_into_concat]
    view = [fuse_views.compute_through_views]
    halve: list[Rule] = []
    ops = [node.op for region in graph.walk() for node in region.nodes]
    if any(isinstance(op, Conv | DepthwiseConv | TransposedConv) for op in ops):
        # These rules import the kernels that they choose among.
        from iree_core.compiler.target_rules import convolution, winograd

        simplify = [convolution.compute_phases_as_channels.given(target), *simplify]
        simplify += [
            convolution.choose_kind_of_convolution,
            subsampling.subsample_ahead_of_convolution,
            subsampling.subsample_ahead_of_producer,
        ]
        recognize += [
            convolution.join_narrow_groups.given(target),
            convolution.compute_neighbours_as_channels.given(target),
            winograd.keep_sums_direct.given(winograd.amplify_rounding(ops)),
            winograd.fold_wide_filters_into_channels.given(target),
            winograd.stack_bands_of_tall_filters.given(target),
        ]
        combine.append(winograd.convolve_operands_of_concat.given(target))
        if keeps_halves(target):
            from iree_core.compiler.target_rules import half_images

            halve.append(half_images.rule_for(target))
    return [simplify, recognize, chain, fuse, combine, join, view, halve]
