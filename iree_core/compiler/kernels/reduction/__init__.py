"""Kernels that work along one axis: reductions, softmax, norms and selection."""
