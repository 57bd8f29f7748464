"""Kernels that pick the best of overlapping boxes."""
