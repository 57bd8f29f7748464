"""Turns a graph into a VM module with generated kernels."""
