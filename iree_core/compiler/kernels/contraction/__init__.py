"""Sums of products: convolutions, fully connected layers and matrix products.

A kernel (`kernel`) joins three independent choices:

- `rows`: where the operands of each output row lie, after `staging` has padded and converted them;
- a tile of `compiler/machine`: how a few rows meet panels of packed weights in registers;
- `numerics`: what the sums start from, and how they become results.

`taps` is the layout of windows that leave their padding out.
`gathering` is the kernel for tiles that multiply whole blocks, and `sparse` one for pruned weights.
`tuning` picks the sizes, and `packing` lays the weights out to match.
"""
