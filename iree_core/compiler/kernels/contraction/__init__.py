"""Sums of products: convolutions, fully connected layers and matrix products.

A kernel (`kernel`) joins three independent choices:

- `rows`: where the operands of each output row lie, after `staging` has padded and converted them;
- `tile`: how a few rows meet panels of packed weights in registers. `instructions` picks the target's way to multiply,
  and `formats` widens the stored weights. `matrix_unit` replaces the tile on Intel's AMX;
- `numerics`: what the sums start from, and how they become results.

`neon_tiles` holds Arm's ways to multiply, and `sparse` is a kernel of its own for pruned weights.

`tuning` picks the sizes, and `packing` lays the weights out to match.
"""
