"""Winograd's minimal filtering, for dense float convolutions with small filters and no strides.

`transforms` is the mathematics, `kernel` the code of one workgroup, and `packing` its weights. `tuning` decides when
and how to use it.
"""
