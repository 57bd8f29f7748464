"""Sums of products: convolutions, fully connected layers and matrix products.

A kernel (`kernel`) joins three independent choices:

- `rows`: where the operands of each output row lie, after `staging` has padded and converted them;
- `tile`: how a few rows meet one panel of packed weights in registers, with which instruction (`compact` halves
  the weights);
- `numerics`: what the sums start from, and how they become results.

`tuning` picks the sizes, and `packing` lays the weights out to match.
"""
