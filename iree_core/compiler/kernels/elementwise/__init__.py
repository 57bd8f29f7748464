"""Fused elementwise programs, and the kernel that maps one over tensors."""
