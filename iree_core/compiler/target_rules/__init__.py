"""Rewrite rules that depend on the target, or on what its kernels can do."""
