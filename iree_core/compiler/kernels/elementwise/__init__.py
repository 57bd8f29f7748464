"""Fused elementwise recipes, and the kernel that maps one over tensors."""
